"""What readers yield, and what they share."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

from ctrlcic_lib.data.files import UNREADABLE
from ctrlcic_lib.data.images import IMAGE_SUFFIXES
from ctrlcic_lib.data.options import Options


class Skipped(NamedTuple):
    """`line` counts from 1. In a file without lines it counts rows or records."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


class Unread(Skipped):
    """Something that was passed over and is no bad record, so it does not stop a strict read."""


class Unused(Unread):
    """A file in the corpus's folder. It is listed unless a record before it has named it as its picture."""


class Row(NamedTuple):
    """An unchecked record.

    `folders` are searched for its image; with none, it is read as text alone.
    `split` is the one that its file or folder is named for, and counts where its cells give none.
    """

    file: str
    line: int
    cells: dict[str, Any]
    folders: tuple[str, ...] = ()
    split: str | None = None
    image_path: str | None = None  # Readers leave it to be found.


Rows = Iterator[Row | Skipped]

_IMAGE_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images")
_COCO_FOLDERS = ("train2014", "val2014", "test2014", "train2017", "val2017", "test2017")


def each_file(read: Callable[[Path, Options], Rows]) -> Callable[[Sequence[Path], Options], Rows]:
    """Makes a reader of one file read several. Damage costs the rest of one file, and is reported."""

    @wraps(read)
    def read_all(paths: Sequence[Path], options: Options) -> Rows:
        for path in paths:
            line = 0
            try:
                for row in read(path, options):
                    line = max(line, row.line)
                    yield row
            except UNREADABLE as error:
                lost = "the rest of the file" if line else "the file"
                yield Skipped(str(path), line + 1, f"Cannot read {lost}. {error}")

    return read_all


def image_folders(path: Path, options: Options) -> tuple[str, ...]:
    """Where the images that `path` names may be, likeliest first."""
    root = options.image_folder or path.parent
    below = (root / name for name in (*_IMAGE_FOLDERS, *_COCO_FOLDERS))
    return (str(root), *(str(folder) for folder in below if folder.is_dir()))


def separate_image_folders(path: Path, options: Options) -> tuple[str, ...]:
    """The same, for a corpus whose images are a download of their own, which the user may not have."""
    if options.images is not None:
        return image_folders(path, options)
    nearby = (*image_folders(path, options), *image_folders(path.parent, options)[1:])
    nearby += tuple(inner for outer in nearby for inner in image_folders(Path(outer, path.name), options)[1:])
    folders = tuple(dict.fromkeys(filter(_holds_images, nearby)))
    if not folders:
        warnings.warn(
            f"No images lie beside {path.name}, so it is read as text alone. "
            "Give their folder as images=, or images=False if you want none.",
            stacklevel=1,
        )
    return folders


def _holds_images(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return any(entry.name.lower().endswith(IMAGE_SUFFIXES) for entry in entries)
