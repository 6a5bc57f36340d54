"""The Ctrl-CIC authors' split CSV and highlight JSON, which point into WikiWeb2M's shards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data.columns import plain_name
from ctrlcic_lib.data.files import UNREADABLE, first_lines
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers import delimited, json_documents, wikiweb2m
from ctrlcic_lib.data.readers.tfrecord import payloads
from ctrlcic_lib.data.rows import Row, Rows, Skipped

_COLUMNS = ("sample_idx", "img_idx", "sec_idx", "img_path")


class Pointer(NamedTuple):
    line: int
    id: str
    page: int
    image: int
    section: int
    path: PurePosixPath


def claims(path: Path, options: Options) -> bool:
    lines = first_lines(path, options.encoding) if delimited.claims(path, options) else []
    return any(all(name in plain_name(line[:1000]) for name in _COLUMNS) for line in lines)


def read(paths: Sequence[Path], options: Options) -> Rows:
    tables, shards, documents = (
        [path for path in paths if reader.claims(path, options)]
        for reader in (delimited, wikiweb2m, json_documents)
    )
    if len(tables) != 1 or not shards or len(documents) > 1:
        raise InputError(
            "The authors' CSV holds no text. Give a list of one CSV, the WikiWeb2M shards of its split and, "
            "if you want highlights, one highlight JSON."
        )
    file = str(tables[0])
    highlights = json_documents.load_json(documents[0], options.encoding) if documents else None
    if documents and not isinstance(highlights, dict):
        raise InputError(f"{documents[0]} should map each original_index to a list of lists of phrases.")
    by_page: defaultdict[int, list[Pointer]] = defaultdict(list)
    for pointer in _pointers(tables[0], options):
        if isinstance(pointer, Skipped):
            yield pointer
        elif highlights is None or pointer.id in highlights:
            by_page[pointer.page].append(pointer)

    folders = (str(options.image_folder),) if options.image_folder else ()
    for number, payload in enumerate(_pages(shards)):
        for pointer in by_page.pop(number, []):
            try:
                cells = _cells(pointer, list(wikiweb2m.page_images(payload)))
            except InputError as error:
                yield Skipped(file, pointer.line, str(error))
                continue
            if folders:
                cells["image"] = "/".join(pointer.path.parts[-3:])
            if highlights is not None:
                cells["highlight_sets"], problems = _located(highlights[pointer.id], cells["section_text"])
                yield from (Skipped(file, pointer.line, problem) for problem in problems)
            yield Row(file, pointer.line, cells, folders)
        if not by_page:
            return
    for page, pointers in by_page.items():
        for pointer in pointers:
            yield Skipped(file, pointer.line, f"The shards have no record {page}. Give them all.")


def _pages(shards: Sequence[Path]) -> Iterator[bytes | None]:
    for shard in shards:
        try:
            yield from payloads(shard)
        except UNREADABLE as error:  # Going on would give every later page the wrong number.
            raise InputError(f"Cannot read {shard}. {error}") from error


def _pointers(table: Path, options: Options) -> Iterator[Pointer | Skipped]:
    """A split CSV's rows are numbered after the missing images are dropped. A test CSV repeats each image."""
    position = -1
    seen = set()
    for row in delimited.read([table], replace(options, columns={})):
        if isinstance(row, Row) and row.cells.get("exist", "1").strip().lower() in ("0", "0.0", "false"):
            continue
        position += 1
        if isinstance(row, Skipped):
            yield row
            continue
        try:
            index = _whole(row.cells.get("original_index", str(position)))
            page, image, section = (_whole(row.cells[name]) for name in _COLUMNS[:3])
            path = PurePosixPath(row.cells["img_path"].strip().replace("\\", "/"))
        except (KeyError, ValueError):
            yield Skipped(row.file, row.line, f"The row needs img_path and whole numbers in {_COLUMNS[:3]}.")
            continue
        if index not in seen:
            seen.add(index)
            yield Pointer(row.line, str(index), page, image, section, path)


def _whole(cell: str) -> int:
    return int(cell.strip().removesuffix(".0"))  # As pandas writes a column with a gap.


def _cells(pointer: Pointer, images: list[wikiweb2m.PageImage]) -> dict[str, Any]:
    """The file's name must agree as well, or shards in the wrong order would pair wrong texts in silence."""
    for image in (*images[pointer.image : pointer.image + 1], *images):
        if (
            image.section == pointer.section
            and pointer.path.stem in str(image.cells["image_url"]).rpartition("/")[2]
        ):
            return image.cells | {"id": pointer.id}
    raise InputError(
        f"Record {pointer.page} has no image {pointer.path.name} in section {pointer.section}. "
        "Give the shards of the CSV's own split, in the order in which the CSV was made."
    )


def _located(sets: Any, text: str) -> tuple[list[Any], list[str]]:
    example = Example(section_text=str(text))
    located = []
    problems = []
    for number, phrases in enumerate(sets if isinstance(sets, list) else [sets]):
        try:
            located.append(example.locate(phrases))
        except InputError as error:
            problems.append(f"The example is kept without highlight set {number}. {error}")
    return located, problems
