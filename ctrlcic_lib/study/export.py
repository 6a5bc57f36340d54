"""Submitted captions in the formats that `read_corpus` and other trainers take."""

import filecmp
import json
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import regex

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import digest, replacing, write_text
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.data.export import relative_image, write_corpus, write_csv
from ctrlcic_lib.study.store import StudyLog


def captioned_examples(log: StudyLog) -> list[Example]:
    """Each example with the captions written for it, in place of any that it came with."""
    rows: dict[str, list[dict]] = {}
    for row in log.submitted():
        rows.setdefault(row["example"], []).append(row)
    examples = []
    for id_, own in rows.items():
        example, annotators = log.example(id_), [row["annotator"] for row in own]
        extra = example.extra | {"annotators": annotators}
        examples.append(replace(example, captions=[row["caption"] for row in own], extra=extra))
    return examples


def export(log: StudyLog, path: str | Path, format: str | None = None) -> Path:
    """With no `format`, the path's suffix decides, and a path with none is a folder of text files."""
    path = Path(path).expanduser()
    format = format or _BY_SUFFIX.get(Path(path.name.removesuffix(".gz")).suffix.lower(), path.suffix)
    if format not in FORMATS:
        raise InputError(
            f"Cannot export as {format!r}. Use one of {list(FORMATS)}. {did_you_mean(format, FORMATS)}"
        )
    if path.resolve() == log.path.resolve():
        raise InputError(f"{path} is the log itself. Export to another path.")
    if not (examples := captioned_examples(log)):
        raise InputError(f"{log.path} holds no submitted caption yet.")
    FORMATS[format](path, examples)
    return path


def _write_table(path: Path, examples: list[Example]) -> None:
    rows = []
    for example in examples:
        shared = {
            "id": example.id,
            "image": relative_image(example.image, path.parent.resolve()),
            "split": example.split,
        }
        authored = zip(example.captions, example.extra["annotators"], strict=True)
        rows += [shared | {"caption": caption, "annotator": name} for caption, name in authored]
    write_csv(path, rows)


def _write_coco(path: Path, examples: list[Example]) -> None:
    images, annotations, files = [], list[dict](), _copy_images(examples, path.parent / "images")
    for number, (example, file) in enumerate(zip(examples, files, strict=True), 1):
        images.append(
            {"id": number, "file_name": file.name} | ({"split": example.split} if example.split else {})
        )
        for caption in example.captions:
            annotations.append({"id": len(annotations) + 1, "image_id": number, "caption": caption})
    document = {"info": {}, "licenses": [], "images": images, "annotations": annotations}
    write_text(path, json.dumps(document, ensure_ascii=False, indent=1))


def _write_text_files(folder: Path, examples: list[Example]) -> None:
    for example, file in zip(examples, _copy_images(examples, folder), strict=True):
        write_text(
            file.with_suffix(".txt"), "".join(one_line(caption) + "\n" for caption in example.captions)
        )


def _copy_images(examples: list[Example], folder: Path) -> list[Path]:
    """Into the one folder where these formats' readers look, each named by its id."""
    stems = [regex.sub(r"[^\w-]", "_", example.id)[:60] for example in examples]
    uses, copies = Counter(stem.casefold() for stem in stems), {}
    for example, stem in zip(examples, stems, strict=True):
        if example.image is None or not (source := Path(str(example.image))).is_file():
            raise InputError(
                f"This format needs images, and that of {example.id!r} is missing. Export as jsonl or csv."
            )
        stem += f"-{digest([example.id])[:8]}" * (uses[stem.casefold()] > 1)
        copies[copy := folder / f"{stem}{source.suffix}"] = source
        if copy.exists() and not filecmp.cmp(source, copy, shallow=False):
            raise InputError(f"{copy} exists and is another picture. Export to another folder.")
    for copy, source in copies.items():
        if not copy.exists():
            with replacing(copy) as partial:
                shutil.copyfile(source, partial)
    return list(copies)


FORMATS: dict[str, Callable[[Path, list[Example]], object]] = {
    "jsonl": write_corpus,
    "coco": _write_coco,
    "csv": _write_table,
    "txt": _write_text_files,
}
_BY_SUFFIX = {".jsonl": "jsonl", ".json": "coco", ".csv": "csv", "": "txt"}
