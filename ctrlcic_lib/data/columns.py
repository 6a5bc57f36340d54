"""Which column of a table is which field of the record format."""

import re
from collections.abc import Mapping
from functools import lru_cache

from ctrlcic_lib.core.errors import InputError

# For each field: the usual names, then vaguer ones that count only where there is nothing better.
_NAMES: dict[str, tuple[str, str]] = {
    "id": ("", "image_id img_id"),
    "split": ("", ""),
    "image": (
        "file_name filename image_path image_file image_name img img_path",
        "filepath file path photo jpg",
    ),
    "image_url": ("img_url", "coco_url url"),
    "page_title": ("", "title"),
    "section_title": ("", "section heading"),
    "section_text": ("context", ""),
    "other_captions": ("", ""),
    "captions": ("caption", "text sentences sentence description comment txt"),
    "highlight_sets": ("", "highlights"),
}
FIELDS = tuple(_NAMES)
_KNOWN = {*FIELDS, *(name for names in _NAMES.values() for name in " ".join(names).split())}
_NUMBERED_CAPTION = re.compile(r"captions?_?\d+")


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Page Title`, `pageTitle` and `page-title` are all `page_title`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def is_known(name: str, columns: Mapping[str, str | int]) -> bool:
    name = plain_name(name)
    given = (plain_name(str(column)) for column in columns.values())
    return name in _KNOWN or name in given or bool(_NUMBERED_CAPTION.fullmatch(name))


@lru_cache(maxsize=256)
def fields_of(names: tuple[str, ...], columns: tuple[tuple[str, str | int], ...]) -> dict[str, list[str]]:
    """For each field that is present, the columns that hold it. Only `captions` may have several."""
    chosen = {
        field: [name for name in names if plain_name(name) == plain_name(str(column))]
        for field, column in columns
    }
    free = [name for name in names if not any(name in taken for taken in chosen.values())]
    for field, (usual, vague) in _NAMES.items():
        if field not in chosen:
            chosen[field] = _best_columns(
                field, free, [[field], usual.split(), *([name] for name in vague.split())]
            )
    if chosen["image"] and "image_url" not in dict(columns):  # Beside an image, `url` is likelier its page's.
        chosen["image_url"] = [name for name in chosen["image_url"] if plain_name(name) != "url"]
    return {field: holders for field, holders in chosen.items() if holders}


def _best_columns(field: str, names: list[str], ranks: list[list[str]]) -> list[str]:
    numbered = [name for name in names if _NUMBERED_CAPTION.fullmatch(plain_name(name))]
    if field == "captions" and numbered:
        return [name for name in names if name in numbered or plain_name(name) in ("caption", "captions")]
    for rank in ranks:
        matching = [name for name in names if plain_name(name) in rank]
        if len(matching) > 1 and field != "captions":
            raise InputError(
                f"The columns {matching} could each be the {field}. "
                f"Choose with columns={{{field!r}: {matching[0]!r}}}."
            )
        if matching:
            return matching
    return []
