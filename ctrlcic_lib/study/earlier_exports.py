"""Telling a log's own earlier exports from other files."""

import csv
import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from ctrlcic_lib.data.cells import as_list
from ctrlcic_lib.study.store import StudyLog, caption_hash

_NO_EXPORT = (ValueError, LookupError, TypeError, AttributeError, EOFError, OSError, csv.Error)


class EarlierExports:
    def __init__(self, log: StudyLog) -> None:
        self._log = log
        self._submitted = log.caption_hashes()

    def include(self, path: Path, format: str) -> bool:
        """Whether each record of the file has captions, and all are from this log."""
        try:
            records = list(_captions_in(path, format))
            unknown = {
                caption_hash(caption) for captions in records for caption in captions
            } - self._submitted
        except _NO_EXPORT:
            return False
        return all(records) and (not unknown or unknown <= self._typed)

    @cached_property
    def _typed(self) -> set[str]:
        """Version 0.1 kept a replaced caption only among the keystrokes."""
        return {caption_hash(row["text"]) for row in self._log.rows("SELECT DISTINCT text FROM states")}


def coco_pictures(path: Path) -> frozenset[Path]:
    """Those that a COCO export names in the `images` folder beside it. Any other file names none."""
    with suppress(*_NO_EXPORT):
        return _coco_pictures(path, path.stat().st_mtime_ns)
    return frozenset()


@lru_cache(maxsize=16)
def _coco_pictures(path: Path, modified: int) -> frozenset[Path]:
    with suppress(*_NO_EXPORT):
        images = json.loads(path.read_bytes())["images"]
        return frozenset(
            path.parent / "images" / image["file_name"] for image in images if "annotators" in image
        )
    return frozenset()


def coco_folder_of(picture: Path) -> Path | None:
    """The folder of a COCO export that names `picture`, if there is one."""
    for images in picture.parents[:2]:
        documents = images.parent.glob("*.json") if images.name == "images" else []
        if any(picture in coco_pictures(document) for document in documents):
            return images.parent
    return None


def _captions_in(path: Path, format: str) -> Iterator[list[str]]:
    """Those of each record in a file, if it is as an export writes it."""
    opener: Callable = gzip.open if (format, path.suffix) == ("jsonl", ".gz") else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        if format == "txt":
            yield from ([line] for line in file if line.strip())
        elif format == "csv":
            rows = csv.DictReader(file)
            is_ours = rows.fieldnames in (None, ["id", "image", "split", "caption", "annotator"])
            yield from (as_list(row["caption"]) if is_ours else [] for row in rows)
        elif format == "jsonl":
            yield from (record["annotators"] and record["captions"] for record in map(json.loads, file))
        elif text := file.read():
            document = json.loads(text)
            captions: dict[int, list[str]] = {image["id"]: [] for image in document["images"]}
            for annotation in document["annotations"]:
                captions[annotation["image_id"]].append(annotation["caption"])
            yield from captions.values()
