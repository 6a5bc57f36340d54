"""Submitted captions in the formats that `read_corpus` and other trainers take."""

import csv
import gzip
import json
import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import regex
from PIL import Image

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import replacing, write_text
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.export import relative_image, write_corpus, write_csv
from ctrlcic_lib.data.image_hashes import ImageHashes
from ctrlcic_lib.data.images import IMAGE_SUFFIXES, load_image
from ctrlcic_lib.study.catalogue import listed
from ctrlcic_lib.study.identity import picture_of
from ctrlcic_lib.study.store import StudyLog

FORMATS = ("jsonl", "coco", "csv", "txt")
WITH_PICTURES = ("coco", "txt")
_BY_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv", "": "txt"}


def export(log: StudyLog, path: str | Path, format: str | None = None) -> Path:
    """With no `format`, the path's suffix decides, and a path with none is a folder of text files."""
    captions = Export(log)
    path = captions.write(Path(path).expanduser(), format)
    for note in captions.notes:
        warnings.warn(note, stacklevel=3)
    return path


class _Picture(NamedTuple):
    file: Path
    hash: str
    name: Path  # Where it was when it was captioned.


class Export:
    """Each example with the captions written for it, in place of any that it came with."""

    def __init__(self, log: StudyLog) -> None:
        self.log, work = log, dict[str, list[dict]]()
        for row in (submitted := log.submitted()):
            work.setdefault(row["example"], []).append(row)
        entries = {id_: entry for id_, entry in log.entries().items() if id_ in work}
        found, self.examples = log.examples(entries), list[Example]()
        for id_, rows in work.items():
            extra = found[id_].extra | {"annotators": [row["annotator"] for row in rows]}
            self.examples.append(replace(found[id_], captions=[row["caption"] for row in rows], extra=extra))
        self._paths = {id_: entry.identity.path for id_, entry in entries.items()}
        changed = [id_ for id_, path in self._paths.items() if path and found[id_].image != path]
        bare = [self._paths[id_] or id_ for id_ in work if not found[id_].image]
        self._left_out = listed(
            "Captions with no picture are left out of coco and txt, and kept in jsonl and csv", bare
        )
        self.notes = [
            *listed(
                "Moved, replaced or deleted since they were captioned, so exported from the log's copies",
                [self._paths[id_] for id_ in changed if found[id_].image],
            ),
            *(self._left_out if any(not found[id_].image for id_ in changed) else []),
            *listed(
                "Edited but not submitted again, so exported as submitted",
                [
                    self._paths[row["example"]] or row["example"]
                    for row in submitted
                    if row["draft"] is not None
                ],
            ),
        ]

    @property
    def has_pictures(self) -> bool:
        return any(example.image for example in self.examples)

    def write(self, path: Path, format: str | None = None) -> Path:
        format = format or _BY_SUFFIX.get(Path(path.name.removesuffix(".gz")).suffix.lower(), path.suffix)
        if format not in FORMATS:
            raise InputError(
                f"Cannot export as {format!r}. Use one of {list(FORMATS)}. {did_you_mean(format, FORMATS)}"
            )
        if path.resolve() == self.log.path.resolve():
            raise InputError(f"{path} is the log itself. Export to another path.")
        if not self.examples:
            raise InputError(f"{self.log.path} holds no submitted caption yet.")
        if format in WITH_PICTURES and not self.has_pictures:
            raise InputError(
                "This format needs images, and every caption's is missing. Export as jsonl or csv."
            )
        try:
            if format != "txt":
                self._check_replaceable([path], format)
            {"jsonl": self._jsonl, "coco": self._coco, "csv": self._csv, "txt": self._txt}[format](path)
        except OSError as error:
            raise InputError(
                f"Cannot export to {path}: {error}. Choose a path that you may write to."
            ) from error
        if format in WITH_PICTURES:
            self.notes += [note for note in self._left_out if note not in self.notes]
        return path

    def _check_replaceable(self, paths: Iterable[Path], format: str) -> None:
        """Only an earlier export may be written over: a file whose every record has captions, all from this log."""
        query = "SELECT caption FROM work WHERE caption IS NOT NULL UNION SELECT caption FROM replaced"
        known = {_plain(row["caption"]) for row in self.log.rows(query)}
        for path in filter(Path.exists, paths):
            try:
                records = list(_captions_in(path, format))
                unknown = {_plain(caption) for captions in records for caption in captions} - known
            except (ValueError, LookupError, TypeError, AttributeError, EOFError, OSError, csv.Error):
                records, unknown = [[]], set()
            if unknown:  # Version 0.1 kept a replaced caption only among the keystrokes.
                unknown -= {_plain(row["text"]) for row in self.log.rows("SELECT DISTINCT text FROM states")}
            if unknown or not all(records):
                raise InputError(
                    f"{path} holds records that did not come from {self.log.path.name}, and they would be lost. "
                    "Export to another path."
                )

    def _jsonl(self, path: Path) -> None:
        write_corpus(path, self.examples)

    def _csv(self, path: Path) -> None:
        rows = []
        for example in self.examples:
            image = relative_image(example.image, path.parent.resolve())
            shared = {"id": example.id, "image": image, "split": example.split}
            authored = zip(example.captions, example.extra["annotators"], strict=True)
            rows += [shared | {"caption": caption, "annotator": name} for caption, name in authored]
        write_csv(path, rows)

    def _coco(self, path: Path) -> None:
        folder, images, annotations = path.parent / "images", list[dict](), list[dict]()
        with ImageHashes() as hashes:
            for number, (example, picture) in enumerate(self._pictured(hashes), 1):
                # Readers look beside the JSON file too, so a name must be free in both places.
                name = next(
                    name
                    for name in _coco_names(picture, folder)
                    if all(_is_free(place / name, picture, hashes) for place in (folder, path.parent))
                )
                _copy(picture.file, folder / name)
                width, height = load_image(picture.file).size
                image = {"id": number, "file_name": name, "width": width, "height": height}
                image |= {"split": example.split} if example.split else {}
                images.append(image | {"annotators": example.extra["annotators"]})
                for caption in example.captions:
                    annotations.append({"id": len(annotations) + 1, "image_id": number, "caption": caption})
        document = {"info": {}, "licenses": [], "images": images, "annotations": annotations}
        write_text(path, json.dumps(document, ensure_ascii=False, indent=1))

    def _txt(self, folder: Path) -> None:
        """A picture that the folder already holds, under whatever name, gets its text there and no second copy."""
        files = [path for path in sorted(folder.glob("*")) if path.suffix.lower() in IMAGE_SUFFIXES]
        stems, copies, lines = {path.stem.casefold() for path in files}, {}, dict[Path, list[str]]()
        with ImageHashes() as hashes:
            places = {picture_of(path, hashes): path for path in reversed(files)}
            for example, picture in self._pictured(hashes):
                if picture.file == picture.name and picture.file.is_relative_to(folder.resolve()):
                    places.setdefault(picture.hash, picture.file)
                if picture.hash not in places:
                    stem = _safe(example.id)
                    stem += f"-{picture.hash[:8]}" * (stem.casefold() in stems)
                    stems.add(stem.casefold())
                    places[picture.hash] = folder / f"{stem}{picture.name.suffix}"
                    copies[places[picture.hash]] = picture.file
                lines.setdefault(places[picture.hash], []).extend(map(one_line, example.captions))
        neighbours = {path for parent in {file.parent for file in lines} for path in parent.glob("*")}
        uses = Counter(path.with_suffix("") for path in neighbours if path.suffix.lower() in IMAGE_SUFFIXES)
        texts = {
            Path(f"{file}.txt") if uses[file.with_suffix("")] > 1 else file.with_suffix(".txt"): own
            for file, own in lines.items()
        }
        self._check_replaceable(texts, "txt")
        for copy, source in copies.items():
            _copy(source, copy)
        for path, own in texts.items():
            write_text(path, "".join(line + "\n" for line in own))

    def _pictured(self, hashes: ImageHashes) -> Iterator[tuple[Example, _Picture]]:
        for example in self.examples:
            if example.image:
                file, name = Path(str(example.image)), Path(self._paths[example.id] or _safe(example.id))
                if name.suffix.lower() not in IMAGE_SUFFIXES:
                    with Image.open(file) as image:
                        name = Path(f"{name}.{str(image.format).lower()}")
                yield example, _Picture(file, picture_of(file, hashes), name)


def _coco_names(picture: _Picture, folder: Path) -> Iterator[str]:
    name = picture.name
    yield name.name
    if (folder / name.name).exists() and name.parent.name:
        yield f"{name.parent.name}/{name.name}"
    for length in (8, len(picture.hash)):
        yield f"{name.stem}-{picture.hash[:length]}{name.suffix}"


def _is_free(path: Path, picture: _Picture, hashes: ImageHashes) -> bool:
    return not path.exists() or picture_of(path, hashes) == picture.hash


def _copy(source: Path, copy: Path) -> None:
    if not copy.exists():
        with replacing(copy) as partial:
            shutil.copyfile(source, partial)


def _safe(id_: str) -> str:
    return regex.sub(r"[^\w-]", "_", id_)[:60]


def _plain(caption: str) -> str:
    return one_line(caption).lstrip("' ")  # A CSV cell that would be a formula gets a quote.


def _captions_in(path: Path, format: str) -> Iterator[list[str]]:
    """Those of each record in a file, if it is as an export writes it."""
    opener: Callable = gzip.open if (format, path.suffix) == ("jsonl", ".gz") else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        if format == "txt":
            yield from ([line] for line in file if line.strip())
        elif format == "csv":
            rows = csv.DictReader(file)
            is_ours = rows.fieldnames in (None, ["id", "image", "split", "caption", "annotator"])
            yield from ([row["caption"]] if is_ours and row["caption"] else [] for row in rows)
        elif format == "jsonl":
            yield from (record["annotators"] and record["captions"] for record in map(json.loads, file))
        elif text := file.read():
            document = json.loads(text)
            captions: dict[int, list[str]] = {image["id"]: [] for image in document["images"]}
            for annotation in document["annotations"]:
                captions[annotation["image_id"]].append(annotation["caption"])
            yield from captions.values()
