"""From what the user names to the files, their formats and their rows."""

import glob
import os
from collections.abc import Callable
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.data.folders import corpus_files, files_under, left_over
from ctrlcic_lib.data.image_paths import SAMPLE_FOLDER
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers import READERS, format_of, in_memory
from ctrlcic_lib.data.rows import Row, Rows
from ctrlcic_lib.data.splits import SPLIT_WORD, split_named_in


def rows_of(source: Any, format: str | None, options: Options) -> Rows:
    if format is not None and (not isinstance(format, str) or format not in READERS):
        raise InputError(
            f"format is {format!r}. Use one of {list(READERS)}. {did_you_mean(str(format), READERS)}"
        )
    if in_memory.claims(source):
        return in_memory.read(source, options)
    if isinstance(source, str) and source == "sample":
        source = SAMPLE_FOLDER / "examples.jsonl"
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
    formats = {path: format or format_of(path, options) for path in paths}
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


def _rows_of_folder(folder: Path, format: str | None, options: Options) -> Rows:
    """Subfolders such as train/ and test/ give their split to the records below them."""
    if (folder / "feature.bin").exists():
        raise InputError(
            f"{folder} holds features, not captions. Open it with ctrlcic_lib.data.bigfile.BigFile."
        )
    files = list(files_under(folder))
    read = corpus_files(folder, files, format, options)
    rows = _rows_of_paths(read, format, options)
    depth = len(folder.parts)
    yield from _with_splits(
        rows, lambda file: " ".join(filter(SPLIT_WORD.fullmatch, Path(file).parts[depth:-1]))
    )
    yield from left_over(files, read, options)
