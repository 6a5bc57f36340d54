"""From what the user names to the files, their formats and their rows."""

import glob
import os
import re
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import distribution
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.data.files import suffix_of
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers import READERS, image_files, in_memory
from ctrlcic_lib.data.rows import Row, Rows
from ctrlcic_lib.data.splits import SPLIT_WORD, split_named_in

_INDEX_FILE = re.compile(r"(metadata|examples)\.(jsonl|csv|parquet)(\.gz)?|captions\.txt", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(readme|license|source|classes)(\.\w+)?|(state|dataset_(info|infos|dict))\.json|cache-\w+\.arrow",
    re.IGNORECASE,
)


def rows_of(source: Any, format: str | None, options: Options) -> Rows:
    if format is not None and (not isinstance(format, str) or format not in READERS):
        raise InputError(
            f"format is {format!r}. Use one of {list(READERS)}. {did_you_mean(str(format), READERS)}"
        )
    if in_memory.claims(source):
        return in_memory.read(source, options)
    if isinstance(source, str) and source == "sample":
        if options.images is None:
            options = replace(options, images=str(distribution("scikit-image").locate_file("skimage/data")))
        source = Path(__file__).with_name("sample.jsonl")
    names = source if isinstance(source, list | tuple) else [source]
    paths = list(dict.fromkeys(path for name in names for path in _paths(name)))
    return chain.from_iterable(
        _rows_of_paths(list(group), format, options) for _, group in groupby(paths, _folder)
    )


def _folder(path: Path) -> Path | None:
    return path if path.is_dir() else None


def _paths(name: Any) -> list[Path]:
    if not isinstance(name, str | os.PathLike) or not str(name).strip():
        raise InputError(f"The corpus is {name!r:.80}. Give a path, a Hugging Face dataset or 'sample'.")
    path = Path(name).expanduser().absolute()
    if os.path.isfile(path) or os.path.isdir(path):
        return [path]
    if matches := sorted(glob.glob(os.path.expanduser(name), recursive=True)):
        return [Path(match).absolute() for match in matches if os.path.isfile(match) or os.path.isdir(match)]
    hint = did_you_mean(path.name, os.listdir(path.parent)) if os.path.isdir(path.parent) else ""
    raise InputError(f"There is no file or folder {name}. {hint or 'Give a local path, or sample.'}")


def _rows_of_paths(paths: list[Path], format: str | None, options: Options) -> Rows:
    if paths[0].is_dir():
        yield from _rows_of_folder(paths[0], format, options)
        return
    formats = {path: format or _format_of(path, options) for path in paths}
    if "ctrl-cic" in formats.values():  # Its CSV points into the other files.
        formats = dict.fromkeys(paths, "ctrl-cic")
    for name, group in groupby(paths, formats.get):
        files = list(group)
        if name is None:
            raise InputError(f"Cannot tell the format of {files[0]}. Give format=, one of {list(READERS)}.")
        rows = READERS[name].read(files, options)
        # A page or a picture called "train" is about trains.
        yield from rows if name in ("pages", "images") else _with_splits(rows, os.path.basename)


def _with_splits(rows: Rows, name_of: Callable[[str], str]) -> Rows:
    """Gives each row the split that its place is named for."""
    for file, group in groupby(rows, attrgetter("file")):
        split = split_named_in(name_of(file))
        yield from (row._replace(split=split) if split and isinstance(row, Row) else row for row in group)


def _format_of(path: Path, options: Options) -> str | None:
    return next((name for name, reader in READERS.items() if reader.claims(path, options)), None)


def _rows_of_folder(folder: Path, format: str | None, options: Options) -> Rows:
    """Subfolders such as train/ and test/ give their split to the records below them."""
    if (folder / "feature.bin").exists():
        raise InputError(
            f"{folder} holds features, not captions. Open it with ctrlcic_lib.data.bigfile.BigFile."
        )
    rows = _rows_of_paths(_corpus_files(folder, format, options), format, options)
    depth = len(folder.parts)
    yield from _with_splits(
        rows, lambda file: " ".join(filter(SPLIT_WORD.fullmatch, Path(file).parts[depth:-1]))
    )


def _corpus_files(folder: Path, format: str | None, options: Options) -> list[Path]:
    files: list[Path] = []
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        wanted = (
            name for name in names if not name.startswith((".", "~$")) and not _NOT_DATA.fullmatch(name)
        )
        files += filter(Path.is_file, (Path(parent, name) for name in sorted(wanted)))
    if format is not None:
        files = [path for path in files if READERS[format].claims(path, options)]
    else:
        files = _likeliest_files(folder, files, options)
    if not files:
        raise InputError(f"{folder} holds no {format or 'corpus'} files. docs/data.md lists the formats.")
    return files


def _likeliest_files(folder: Path, files: list[Path], options: Options) -> list[Path]:
    if indexes := [path for path in files if _INDEX_FILE.fullmatch(path.name)]:
        return indexes
    images = [path for path in files if image_files.claims(path, options)]
    if any(map(image_files.caption_file, images)):
        return images
    formats = {path: _format_of(path, options) for path in files if not image_files.claims(path, options)}
    pages = [path for path, name in formats.items() if name == "pages"]
    tables = [
        path
        for path, name in formats.items()
        if name not in (None, "pages") and (name, suffix_of(path)) != ("csv", ".txt")
    ]
    # Shards and splits of one corpus differ only in numbers and split names.
    kinds = {re.sub(r"-[0-9a-f]{16}|\d+", "", SPLIT_WORD.sub("", path.name)) for path in tables}
    if len(kinds) + bool(pages) > 1:
        names = [str(path.relative_to(folder)) for path in (*tables[:12], *pages[:2])]
        raise InputError(
            f"{folder} holds several corpora: {names}. Name the files that you want, or give format=."
        )
    return tables or pages or images
