"""Submitted captions in the formats that `read_corpus` and other trainers take."""

import json
import os
import shutil
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import regex
from PIL import Image

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.outputs import Output, file_digest
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.cells import as_list
from ctrlcic_lib.data.export import draft_corpus, draft_csv, name_by_content, relative_image
from ctrlcic_lib.data.image_hashes import ImageHashes
from ctrlcic_lib.data.images import IMAGE_SUFFIXES, load_image
from ctrlcic_lib.data.readers.image_files import TXT_EXPORT
from ctrlcic_lib.study.catalogue import listed
from ctrlcic_lib.study.earlier_exports import EarlierExports, coco_pictures
from ctrlcic_lib.study.identity import file_of, holds, picture_of
from ctrlcic_lib.study.store import StudyLog

FORMATS = ("jsonl", "coco", "csv", "txt")
WITH_PICTURES = ("coco", "txt")
_BY_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv", "": "txt"}


def export(
    log: StudyLog | str | Path, path: str | Path, format: str | None = None, *, include_deleted: bool = False
) -> Path:
    """With no `format`, the path's suffix decides, and a path with none is a folder of text files.

    include_deleted: also export the photos that were deleted or replaced, from the log's copies.
    """
    captions = Export(log if isinstance(log, StudyLog) else StudyLog(log), include_deleted)
    path = captions.write(Path(path).expanduser(), format)
    for note in captions.notes:
        warnings.warn(note, stacklevel=3)
    return path


class _Picture(NamedTuple):
    file: Path
    hash: str
    name: Path  # Where it was when it was captioned.


class _Draft(NamedTuple):
    """An export that is being written."""

    output: Output
    folder: Path  # Where its files wait.

    def file(self, path: Path) -> Path:
        """Where to write what will lie at `path`."""
        draft = self.folder / self.name_of(path)
        draft.parent.mkdir(parents=True, exist_ok=True)
        return draft

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.output.folder).as_posix()

    def holding(self, path: Path) -> Path | None:
        """The file that has the content of `path`, whether it is new or there already."""
        return next(filter(Path.exists, (self.folder / self.name_of(path), path)), None)

    def put(self, picture: _Picture, path: Path) -> None:
        if file_digest(path) == picture.hash:
            self.output.reuse(self.name_of(path))
        else:
            shutil.copyfile(picture.file, self.file(path))
        if picture.name.is_absolute() and picture.name != path and picture.name.drive == path.drive:
            self.output.originals[self.name_of(path)] = os.path.relpath(picture.name, self.output.folder)


class Export:
    """Each example with the captions written for it, in place of any that it came with."""

    def __init__(self, log: StudyLog, include_deleted: bool = False) -> None:
        self.log = log
        self._earlier = EarlierExports(log)
        submitted = log.submitted()
        entries = log.entries()
        work: dict[str, list[dict]] = {}
        for row in submitted:
            work.setdefault(row["example"], []).append(row)
        self._identities = {id_: entries[id_].identity for id_ in work if id_ in entries}
        with ImageHashes() as hashes:
            self._deleted = {
                id_: identity
                for id_, identity in self._identities.items()
                if identity.path and not holds(identity.path, identity.picture, hashes)
            }
        wanted = [id_ for id_ in self._identities if include_deleted or id_ not in self._deleted]
        self.examples: list[Example] = []
        for id_, example in log.examples({id_: entries[id_] for id_ in wanted}).items():
            extra = example.extra | {"annotators": [row["annotator"] for row in work[id_]]}
            self.examples.append(
                replace(example, captions=[row["caption"] for row in work[id_]], extra=extra)
            )

        bare = [example.id for example in self.examples if not example.image]
        edited = [id_ for id_ in wanted if any(row["draft"] is not None for row in work[id_])]
        self._left_out = self._listed(
            "Captions with no picture are left out of coco and txt, and kept in jsonl and csv", bare
        )
        if include_deleted:
            copied = [id_ for id_ in self._deleted if id_ not in bare]
            self.notes = self._listed("Moved, replaced or deleted, so exported from the log's copies", copied)
        else:
            self.notes = self._listed(
                "Deleted, replaced or moved, so left out (open the annotator on the new place of one that moved, "
                "or give include_deleted=True)",
                list(self._deleted),
            )
        if self._deleted.keys() & set(bare):
            self.notes += self._left_out
        self.notes += self._listed("Edited but not submitted again, so exported as submitted", edited)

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
        # A name that another picture has taken must lose the old caption, even if nothing else is left.
        names = (Path(identity.path) for identity in self._deleted.values())
        if not (
            format == "txt" and any(name.is_relative_to(path.resolve()) and name.exists() for name in names)
        ):
            self._check_content(format)
        try:
            if format == "txt":
                self._write_folder(path.resolve())
            else:
                self._write_file(path.parent.resolve() / path.name, format)
        except OSError as error:
            raise InputError(
                f"Cannot export to {path}: {error}. Choose a path that you may write to."
            ) from error
        if format in WITH_PICTURES:
            self.notes += [note for note in self._left_out if note not in self.notes]
        return path

    def _check_content(self, format: str) -> None:
        if not self.examples and self._deleted:
            raise InputError(f"There is nothing to export. {self.notes[0]}")
        if not self.examples:
            raise InputError(f"{self.log.path} holds no submitted caption yet.")
        if format in WITH_PICTURES and not self.has_pictures:
            raise InputError(
                "This format needs images, and every caption's is missing. Export as jsonl or csv."
            )

    def _write_file(self, path: Path, format: str) -> None:
        output = Output(path.parent, "export", path.name)
        # With no record of it, an earlier export may have been added to by hand, so it is kept.
        with output.writing("refuse" if output.written else "set aside") as folder, ImageHashes() as hashes:
            self._check_earlier(path, format)
            if not path.exists():  # It may have been renamed, and may still need another log's pictures.
                logged = {identity.picture for identity in self._identities.values()}
                output.written = {name: known for name, known in output.written.items() if known in logged}
            elif not output.written:
                named = coco_pictures(path) if format == "coco" else path.parent.glob(f"images/{'?' * 32}.*")
                self._adopt_copies(_Draft(output, folder), list(named))
            write = {"jsonl": self._jsonl, "coco": self._coco, "csv": self._csv}[format]
            write(path, _Draft(output, folder), hashes)

    def _write_folder(self, path: Path) -> None:
        output = Output(path, TXT_EXPORT)
        with output.writing("refuse") as folder, ImageHashes() as hashes:
            draft = _Draft(output, folder)
            if not output.written:
                self._adopt_folder(draft)
            texts = self._texts(draft, hashes)
            for file in {*texts, *(path / name for name in output.written if name.endswith(".txt"))}:
                self._check_earlier(file, "txt")
                if draft.name_of(file) not in output.written:
                    output.adopt(draft.name_of(file))  # It holds nothing but this log's captions.
            for file, lines in texts.items():
                draft.file(file).write_text("".join(line + "\n" for line in lines), encoding="utf-8")

    def _check_earlier(self, path: Path, format: str) -> None:
        """Even an unchanged export is kept if it is another log's, which may be gone."""
        if path.exists() and not self._earlier.include(path, format):
            raise InputError(
                f"{path} holds records that did not come from {self.log.path.name}, and they would be lost. "
                "Export to another path."
            )

    def _adopt_copies(self, draft: _Draft, files: list[Path]) -> None:
        """Of the files that an export from before there were records named, those that the log can make again."""
        kept = {row["picture"] for row in self.log.rows("SELECT picture FROM pictures")}
        originals = {Path(entry.identity.path) for entry in self.log.entries().values()}
        for file in files:
            if file not in originals and file_digest(file) in kept:
                draft.output.adopt(draft.name_of(file))

    def _adopt_folder(self, draft: _Draft) -> None:
        """What a txt export from before there were records wrote for the photos that have since been deleted."""
        folder = draft.output.folder
        for id_, identity in self._deleted.items():
            photo = Path(identity.path)
            stems = (_safe(id_), f"{_safe(id_)}-{identity.picture[:8]}")
            copies = [folder / f"{stem}{photo.suffix}" for stem in stems]
            pictures = [photo] if photo.is_relative_to(folder) else copies
            for picture in pictures:
                for text in (picture.with_suffix(".txt"), Path(f"{picture}.txt")):
                    if text.is_file() and text.stat().st_size and self._earlier.include(text, "txt"):
                        draft.output.adopt(draft.name_of(text))
                        self._adopt_copies(draft, [picture])

    def _jsonl(self, path: Path, draft: _Draft, hashes: ImageHashes) -> None:
        draft_corpus(draft.file(path), self._with_lasting_files(draft, hashes), path.parent)

    def _csv(self, path: Path, draft: _Draft, hashes: ImageHashes) -> None:
        rows = []
        for example in self._with_lasting_files(draft, hashes):
            shared = {
                "id": example.id,
                "image": relative_image(example.image, path.parent),
                "split": example.split,
            }
            for caption, name in zip(example.captions, example.extra["annotators"], strict=True):
                # A caption that looks like a list would be read back as several.
                cell = caption if as_list(caption) == [caption] else json.dumps([caption], ensure_ascii=False)
                rows.append(shared | {"caption": cell, "annotator": name})
        draft_csv(draft.file(path), rows)

    def _with_lasting_files(self, draft: _Draft, hashes: ImageHashes) -> list[Example]:
        """A picture that only the log has is saved beside the export."""
        files = {}
        folder = draft.output.folder
        for example, picture in self._pictured(hashes):
            path = Path(file_of(picture.file) or folder / name_by_content(picture.file.read_bytes()))
            if path.is_relative_to(folder):
                draft.put(picture, path)
            files[example.id] = path
        return [replace(example, image=files.get(example.id)) for example in self.examples]

    def _coco(self, path: Path, draft: _Draft, hashes: ImageHashes) -> None:
        folder = path.parent / "images"
        images: list[dict] = []
        annotations: list[dict] = []
        names: set[str] = set()

        def is_free(place: Path, picture: _Picture) -> bool:
            file = draft.holding(place)
            return file is None or file_digest(file) == picture.hash

        for number, (example, picture) in enumerate(self._pictured(hashes), 1):
            # Readers look beside the JSON file too, so a name must be free in both places.
            name = next(
                name
                for name in _coco_names(picture, picture.name.name in names)
                if is_free(folder / name, picture) and is_free(path.parent / name, picture)
            )
            names.add(name)
            draft.put(picture, folder / name)
            width, height = load_image(picture.file).size
            image = {"id": number, "file_name": name, "width": width, "height": height}
            if example.split:
                image["split"] = example.split
            images.append(image | {"annotators": example.extra["annotators"]})
            for caption in example.captions:
                annotations.append({"id": len(annotations) + 1, "image_id": number, "caption": caption})
        document = {"info": {}, "licenses": [], "images": images, "annotations": annotations}
        draft.file(path).write_text(json.dumps(document, ensure_ascii=False, indent=1), encoding="utf-8")

    def _texts(self, draft: _Draft, hashes: ImageHashes) -> dict[Path, list[str]]:
        """A picture that the folder already holds, under whatever name, gets its text there and no second copy."""
        folder = draft.output.folder
        lines: dict[Path, list[str]] = {}
        files = [path for path in sorted(folder.glob("*")) if path.suffix.lower() in IMAGE_SUFFIXES]
        stems = {path.stem.casefold() for path in files}
        places = {picture_of(path, hashes): path for path in reversed(files)}
        for example, picture in self._pictured(hashes):
            if picture.file == picture.name and picture.file.is_relative_to(folder):
                places.setdefault(picture.hash, picture.file)
            if picture.hash not in places:
                stem = _safe(example.id)
                if stem.casefold() in stems:
                    stem += f"-{picture.hash[:8]}"
                stems.add(stem.casefold())
                places[picture.hash] = folder / f"{stem}{picture.name.suffix}"
            draft.put(picture, places[picture.hash])
            lines.setdefault(places[picture.hash], []).extend(map(one_line, example.captions))
        neighbours = {path for parent in {file.parent for file in lines} for path in parent.glob("*")}
        uses = Counter(path.with_suffix("") for path in neighbours if path.suffix.lower() in IMAGE_SUFFIXES)
        return {
            Path(f"{file}.txt") if uses[file.with_suffix("")] > 1 else file.with_suffix(".txt"): captions
            for file, captions in lines.items()
        }

    def _pictured(self, hashes: ImageHashes) -> Iterator[tuple[Example, _Picture]]:
        for example in self.examples:
            if example.image:
                file = Path(str(example.image))
                name = Path(self._identities[example.id].path or _safe(example.id))
                if name.suffix.lower() not in IMAGE_SUFFIXES:
                    with Image.open(file) as image:
                        name = Path(f"{name}.{str(image.format).lower()}")
                yield example, _Picture(file, picture_of(file, hashes), name)

    def _listed(self, what: str, ids: list[str]) -> list[str]:
        return listed(what, [self._identities[id_].path or id_ for id_ in ids])


def _coco_names(picture: _Picture, is_taken: bool) -> Iterator[str]:
    name = picture.name
    yield name.name
    if is_taken and name.parent.name:
        yield f"{name.parent.name}/{name.name}"
    for length in (8, len(picture.hash)):
        yield f"{name.stem}-{picture.hash[:length]}{name.suffix}"


def _safe(id_: str) -> str:
    return regex.sub(r"[^\w-]", "_", id_)[:60]
