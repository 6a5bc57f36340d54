"""A folder given for annotation: every picture in it, once, with whatever text the folder holds for it."""

import json
import tempfile
import warnings
from collections import defaultdict
from itertools import count
from pathlib import Path

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.outputs import copies_in, finish
from ctrlcic_lib.data.corpus import Corpus, read_corpus
from ctrlcic_lib.data.images import IMAGE_SUFFIXES
from ctrlcic_lib.data.rows import Skipped, Unread
from ctrlcic_lib.study.earlier_exports import coco_folder_of
from ctrlcic_lib.study.identity import identities


def read_for_annotation(source: str | Path) -> Corpus:
    """As `read_corpus`, which of a folder takes only the pictures that a table in it names."""
    folder = Path(source).expanduser()
    if source in ("sample", "sample-zh") or not folder.is_dir():
        return read_corpus(source)
    finish(folder, below=True)  # Half an export cannot be read.
    pictures = _read(folder, "images")
    if not pictures:
        return read_corpus(source)
    corpus = _read(folder)
    tables = [corpus] if corpus and corpus.fingerprint != pictures.fingerprint else []
    # An export or a stray file may hide the corpus.
    if not any(_describes_pictures(table) for table in tables):
        files = (
            path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")
        )
        tables += filter(
            None, (_read(path) for path in files if not _is_picture(path) and path.suffix != ".txt")
        )
    describing = [table for table in tables if _describes_pictures(table)]
    exported = [example for table in tables for example in table if _is_exported(example)]
    unread = [record for record in pictures.skipped if _is_picture(record.file) or Path(record.file).is_dir()]
    unread += [record for table in describing for record in table.skipped if not isinstance(record, Unread)]
    if unread:
        warnings.warn(f"Skipped {len(unread):,}. The first is {unread[0]}", stacklevel=2)
    records = [example for table in describing for example in table if not _is_exported(example)]
    examples = _each_once(records, _without_copies(list(pictures), folder), exported)
    if not examples:
        raise InputError(
            f"{folder} holds only an export's copies of photos that were deleted. Add some photos."
        )
    return _corpus(examples, unread)


def _without_copies(pictures: list[Example], folder: Path) -> list[Example]:
    """An export's copy of one of this folder's photos is never offered, so deleting the photo is enough."""
    copies = {
        copy for copy, original in copies_in(folder).items() if original.is_relative_to(folder.resolve())
    }
    twins = defaultdict(list)
    for example, identity in zip(pictures, identities(pictures), strict=True):
        if Path(identity.path) not in copies:
            twins[identity.picture].append((example, Path(identity.path)))
    # An export from before there were records is known only by what its COCO file names.
    return [
        group[0][0] if len(group) == 1 else min(group, key=lambda twin: bool(coco_folder_of(twin[1])))[0]
        for group in twins.values()
    ]


def _read(source: Path, format: str | None = None) -> Corpus | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return read_corpus(source, format=format)
        except InputError:
            return None


def _is_picture(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (*IMAGE_SUFFIXES, ".svg")


def _is_exported(example: Example) -> bool:
    return bool(example.extra.keys() & {"annotator", "annotators"})


def _describes_pictures(table: Corpus) -> bool:
    return any(example.image and not _is_exported(example) for example in table)


def _each_once(records: list[Example], pictures: list[Example], exported: list[Example]) -> list[Example]:
    """Exports leave copies of pictures. Their records count only for the text of a picture that has no other."""
    chosen: dict[tuple[str, ...], Example] = {}
    texts: dict[str, Example] = {}
    for example, identity in zip(records, identities(records), strict=True):
        chosen.setdefault((identity.picture or identity.id, identity.text), example)
    for example, identity in zip(exported, identities(exported), strict=True):
        if example.context.strip():
            texts.setdefault(identity.picture, example)
    named = {picture for picture, _ in chosen}
    for example, identity in zip(pictures, identities(pictures), strict=True):
        if identity.picture not in named:
            chosen.setdefault((identity.picture,), texts.get(identity.picture, example))
    return list(chosen.values())


def _corpus(examples: list[Example], skipped: list[Skipped]) -> Corpus:
    ids = set()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "examples.jsonl")
        with path.open("w", encoding="utf-8") as file:
            for example in examples:
                names = (example.id if number == 1 else f"{example.id}-{number}" for number in count(1))
                id_ = next(name for name in names if name not in ids)
                ids.add(id_)
                fields = {name: value for name, value in vars(example).items() if name != "extra"}
                print(json.dumps(example.extra | fields | {"id": id_}), file=file)
        corpus = read_corpus(path)
    corpus.skipped = skipped
    return corpus
