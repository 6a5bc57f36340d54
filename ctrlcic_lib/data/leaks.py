"""What the splits of a corpus have in common."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.grouping import grouped
from ctrlcic_lib.data.image_hashes import ImageHashes
from ctrlcic_lib.data.splits import SPLITS, page_key

_KINDS = ("page", "image", "section", "caption")
_IDS_SHOWN = 5


def find_leaks(corpus: Iterable[Example]) -> pd.DataFrame:
    """One row for each page, image, section or caption that is in more than one split.

    `train`, `val` and `test` count the examples that have it, and `ids` names a few from each split.
    """
    leaks = []
    with ImageHashes() as hashes:
        uses = (
            ((kind, key), (kind, shown[:200], example.split, example.id))
            for example in corpus
            for kind, key, shown in _shareable(example, hashes)
        )
        for group in grouped(uses):
            ids = [list(dict.fromkeys(use[3] for use in group if use[2] == split)) for split in SPLITS]
            if sum(map(bool, ids)) > 1:
                kind, value = group[0][:2]
                shown_ids = [id_ for split_ids in ids for id_ in split_ids[:_IDS_SHOWN]]
                leaks.append((kind, value, *map(len, ids), shown_ids))
    leaks.sort(key=lambda leak: _KINDS.index(leak[0]))
    return pd.DataFrame(leaks, columns=["kind", "value", *SPLITS, "ids"])


def _shareable(example: Example, hashes: ImageHashes) -> Iterator[tuple[str, str, str]]:
    """Kind, what is compared and what is shown."""
    if example.page_title:
        yield "page", page_key(example.page_title), example.page_title
    if isinstance(example.image, str | Path):
        yield "image", hashes.of(str(example.image)), Path(example.image).name
    elif name := example.extra.get("image_url") or example.extra.get("image_name"):
        yield "image", name, name
    if example.section_text:
        yield "section", one_line(example.section_text).casefold(), example.section_text
    for caption in example.captions:
        yield "caption", one_line(caption).casefold(), caption
