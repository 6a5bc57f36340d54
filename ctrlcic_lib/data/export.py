"""Writing tables and corpora."""

import csv
import gzip
import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping
from numbers import Number
from pathlib import Path
from typing import Any

from PIL.Image import Image
from PIL.Image import open as open_image

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import cache_folder, replacing
from ctrlcic_lib.data.images import load_image


def write_csv(path: str | Path, rows: Iterable[Mapping[str, Any]]) -> Path:
    """A CSV file that a spreadsheet opens as UTF-8, and in which no cell is a formula."""
    path, rows = Path(path), list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        # Text is always quoted, so that a spreadsheet set to semicolons cannot start a cell inside it.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        if names:
            writer.writerow(map(_inert, names))
        writer.writerows([_inert(row.get(name)) for name in names] for row in rows)
    return path


def _inert(cell: Any) -> Any:
    if cell is None or isinstance(cell, Number):
        return cell
    text = str(cell)
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if is_formula else text


def write_corpus(path: str | Path, examples: Iterable[Example]) -> Path:
    """JSON Lines in the record format, compressed if `path` ends in .gz, with image paths relative to it.

    Images that have no file of their own are saved in an `images` folder beside it.
    """
    path = Path(path)
    folder, opener = path.parent.resolve(), gzip.open if path.suffix == ".gz" else open
    with replacing(path) as partial, opener(partial, "wt", encoding="utf-8", newline="\n") as file:
        for example in examples:
            fields = {**vars(example), "image": relative_image(example.image, folder)}
            extra = fields.pop("extra")
            file.write(json.dumps(extra | fields, ensure_ascii=False, default=str) + "\n")
    return path


def relative_image(image: str | Path | Image | None, folder: Path) -> str | None:
    """The path of `image` from `folder`, where it is saved if it has no lasting file."""
    if image is None:
        return None
    if isinstance(image, Image):
        load_image(image).save(buffer := io.BytesIO(), "PNG")
        return _save_image(buffer.getvalue(), folder)
    if Path(image).is_relative_to(cache_folder() / "embedded"):  # The cache may be deleted at any time.
        return _save_image(Path(image).read_bytes(), folder)
    path = Path(image).expanduser().parent.resolve() / Path(image).name
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _save_image(content: bytes, folder: Path) -> str:
    with open_image(io.BytesIO(content)) as image:
        name = f"images/{hashlib.sha256(content).hexdigest()[:32]}.{str(image.format).lower()}"
    with replacing(folder / name) as partial:
        partial.write_bytes(content)
    return name
