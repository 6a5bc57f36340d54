"""Turning the rows of any reader into checked records."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, NamedTuple

from PIL.Image import Image

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data import limits
from ctrlcic_lib.data.cells import as_captions, as_list, as_text, is_blank
from ctrlcic_lib.data.columns import fields_of
from ctrlcic_lib.data.grouping import grouped
from ctrlcic_lib.data.image_hashes import ImageHashes, unpack_image
from ctrlcic_lib.data.images import embedded_bytes, image_stem, load_image
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.rows import Row, Rows, Skipped, find_image
from ctrlcic_lib.data.splits import stable_split, standard_split

_CONTEXT = ("page_title", "section_title", "section_text")


class Record(NamedTuple):
    """An example as it is stored. `content` is JSON, and does not depend on where the files lie."""

    id: str
    split: str
    image: str | None
    image_hash: str
    content: bytes


def checked_records(rows: Rows, options: Options) -> Iterator[Record | Skipped]:
    opening = list(islice(rows, 100))
    _check_columns([row for row in opening if isinstance(row, Row)], options)
    with ImageHashes() as hashes, closing(sqlite3.connect("")) as ids:
        ids.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, file TEXT, uses INT) WITHOUT ROWID")
        for row in _merge_captions(_with_field_names(chain(opening, rows), options)):
            try:
                yield row if isinstance(row, Skipped) else _record(row, options, hashes, ids)
            except InputError as error:
                yield Skipped(row.file, row.line, str(error))
            except UnicodeEncodeError:
                reason = (
                    "The text has bytes that do not decode. Give encoding=, such as 'cp1252' or 'gb18030'."
                )
                yield Skipped(row.file, row.line, reason)


def _check_columns(rows: list[Row], options: Options) -> None:
    """A wrong or ambiguous column would spoil every row, so it stops the read at once."""
    found = {field for row in rows for field in fields_of(tuple(row.cells), tuple(options.columns.items()))}
    names = sorted({name for row in rows for name in row.cells})
    for field, column in options.columns.items():
        if rows and field not in found:
            raise InputError(
                f"{rows[0].file} has no column {column!r}, only {names}. {did_you_mean(str(column), names)}"
            )


def _with_field_names(rows: Iterable[Row | Skipped], options: Options) -> Rows:
    """Cells under the names of the record format, and the others under "extra"."""
    columns = tuple(options.columns.items())
    for row in rows:
        if isinstance(row, Skipped):
            yield row
        elif options.keeps(row.cells):
            try:
                fields = fields_of(tuple(row.cells), columns)
            except InputError as error:
                yield Skipped(row.file, row.line, str(error))
                continue
            extra = dict(row.cells)
            cells: dict[str, Any] = {
                field: [extra.get(name) for name in names] for field, names in fields.items()
            }
            for name in chain(*fields.values()):
                extra.pop(name, None)
            for field, values in cells.items():
                cells[field] = values[0] if len(values) == 1 else list(chain(*map(as_list, values)))
            yield row._replace(cells=cells | {"extra": extra})


def _merge_captions(rows: Rows) -> Rows:
    """Rows with one caption each, and the same image, id, split and context, are one example."""
    for row in rows:
        if _merge_key(row) is None:
            yield row
            continue
        # The rest waits on disk, since a partner of this row may be the last one.
        for group in grouped((_merge_key(row) or n, row) for n, row in enumerate(chain([row], rows))):
            yield group[0] if len(group) == 1 else _merged([row for row in group if isinstance(row, Row)])


def _merge_key(row: Row | Skipped) -> tuple[Any, ...] | None:
    if isinstance(row, Skipped) or not isinstance(row.cells.get("captions"), str | int | float):
        return None
    names = [row.cells.get(field) for field in ("image", "image_url", "id")]
    if all(map(is_blank, names)) or not isinstance(names[0], str | None):
        return None
    shared = (*_CONTEXT, "split", "highlight_sets", "other_captions")
    return row.file, *(str(name).strip() for name in names), *map(row.cells.get, shared)


def _merged(rows: list[Row]) -> Row:
    captions = [caption for row in rows for caption in as_list(row.cells["captions"])]
    extra = {}
    for name in dict.fromkeys(name for row in rows for name in row.cells["extra"]):
        values = [row.cells["extra"].get(name) for row in rows]
        extra[name] = values[0] if values.count(values[0]) == len(values) else values
    return rows[0]._replace(cells=rows[0].cells | {"captions": captions, "extra": extra})


def _record(row: Row, options: Options, hashes: ImageHashes, ids: sqlite3.Connection) -> Record:
    content = _content(row.cells)
    image, name = _image(row, options, content["extra"])
    if not (image or name or content["captions"] or "image_url" in content["extra"]):
        raise InputError(
            f"The record has neither a caption nor an image. Its other columns are {list(content['extra'])}: "
            "to use one, give for example columns={'captions': 'legend', 'image': 'picture'}."
        )
    image_hash = hashes.of(image) if image else ""
    try:
        encoded = json.dumps(content, ensure_ascii=False, sort_keys=True, default=_describe).encode()
    except (TypeError, RecursionError) as error:
        raise InputError(f"The record cannot be stored as JSON: {error}") from error

    given_id = as_text("id", row.cells.get("id"), limits.MAX_CAPTION_CHARACTERS).strip()
    wanted_id = given_id or image_stem(name) or _content_id(content, image_hash)
    if is_blank(row.cells.get("split")):
        page = content["page_title"] or content["extra"].get("image_url") or image_hash or wanted_id
        split = row.split or stable_split(page)
    else:
        split = standard_split(row.cells["split"])
    if image:
        image.encode()  # Arrow holds only valid Unicode, and file names need not be.
    return Record(
        _claim_id(ids, wanted_id, ascii(row.file) if given_id else None), split, image, image_hash, encoded
    )


def _content(cells: dict[str, Any]) -> dict[str, Any]:
    content: dict[str, Any] = {f: as_text(f, cells.get(f), limits.MAX_TEXT_CHARACTERS) for f in _CONTEXT}
    for field in ("page_title", "section_title"):  # Not section_text, which offsets count into.
        content[field] = content[field].strip()
    for field in ("captions", "other_captions"):
        content[field] = as_captions(field, cells.get(field), limits.MAX_CAPTION_CHARACTERS)
    sets = as_list(cells.get("highlight_sets"))
    content["highlight_sets"] = (
        sets and Example(section_text=content["section_text"], highlight_sets=sets).highlight_sets
    )
    content["extra"] = dict(cells["extra"])
    if url := as_text("image_url", cells.get("image_url"), limits.MAX_CAPTION_CHARACTERS).strip():
        content["extra"]["image_url"] = url
    return content


def _image(row: Row, options: Options, extra: dict[str, Any]) -> tuple[str | None, str]:
    """The path of the row's image and the name that it was given. What is not read goes into `extra`."""
    image, name = row.cells.get("image"), ""
    if isinstance(image, dict) and image.keys() & {"bytes", "path"}:  # Hugging Face's image feature.
        name = as_text("image", image.get("path"), limits.MAX_CAPTION_CHARACTERS)
        image = image.get("bytes") or name
    if isinstance(image, Image):
        load_image(image).save(buffer := io.BytesIO(), "PNG")
        image = buffer.getvalue()
    if isinstance(image, str) and image.startswith("data:"):
        image = embedded_bytes(image)
    if isinstance(image, bytes):
        return None if options.images is False else unpack_image(image), name

    name = as_text("image", image, limits.MAX_CAPTION_CHARACTERS).strip()
    if name.lower().startswith(("http://", "https://", "//")):
        extra["image_url"] = "https:" + name if name.startswith("//") else name
        return None, ""
    if name and (options.images is False or not row.folders):
        extra["image_name"] = name
        return None, name
    return find_image(name, row.folders) if name else None, name


def _content_id(content: dict[str, Any], image_hash: str) -> str:
    """Stays the same when rows move or columns are added."""
    essence = [image_hash, content["extra"].get("image_url"), *(content[f] for f in (*_CONTEXT, "captions"))]
    return hashlib.sha256(json.dumps(essence).encode()).hexdigest()[:16]


def _claim_id(ids: sqlite3.Connection, wanted: str, given_in: str | None) -> str:
    """An id that one file gives twice is a mistake. Any other clash is settled with a number."""
    if ids.execute("INSERT OR IGNORE INTO ids VALUES (?, ?, 1)", (wanted, given_in)).rowcount:
        return wanted
    owner, uses = ids.execute("SELECT file, uses FROM ids WHERE id = ?", (wanted,)).fetchone()
    if given_in and owner == given_in:
        raise InputError(f"The id {wanted!r} was used earlier in the file. Give each record its own.")
    ids.execute("UPDATE ids SET uses = uses + 1, file = COALESCE(?, file) WHERE id = ?", (given_in, wanted))
    return _claim_id(ids, f"{wanted}-{uses + 1}", None)


def _describe(value: object) -> str:
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else str(value)
