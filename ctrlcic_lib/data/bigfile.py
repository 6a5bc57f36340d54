"""Precomputed image features in the bigfile layout, as COCO-CN and Flickr8k-CN publish them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import limits
from ctrlcic_lib.data.files import UNREADABLE, read_text


class BigFile(Mapping[str, np.ndarray]):
    """Maps an image's name without its extension, which is its example's id, to a float32 vector."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        try:
            shape, ids = (
                read_text(self.folder / name, None, limits.MAX_DOCUMENT_SIZE).split()
                for name in ("shape.txt", "id.txt")
            )
            size = (self.folder / "feature.bin").stat().st_size
        except UNREADABLE as error:
            raise InputError(f"{error}. Give a folder with shape.txt, id.txt and feature.bin.") from error
        if len(shape) != 2 or not all(number.isdecimal() and int(number) for number in shape):
            raise InputError(f"{self.folder / 'shape.txt'} should hold two whole numbers: rows and width.")
        count, self.width = map(int, shape)
        self._row_of = {name: row for row, name in enumerate(ids)}
        if not len(ids) == len(self._row_of) == count or size != count * self.width * 4:
            raise InputError(
                f"In {self.folder}, shape.txt promises {count} ids and {count * self.width * 4} bytes, "
                f"but there are {len(ids)} ids ({len(self._row_of)} distinct) and {size} bytes. "
                "Unpack the features again."
            )
        self._values = np.memmap(self.folder / "feature.bin", "<f4", "r", shape=(count, self.width))

    def __len__(self) -> int:
        return len(self._row_of)

    def __iter__(self) -> Iterator[str]:
        return iter(self._row_of)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array(self._values[self._row_of[name]])

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """[ids, width], in the order asked for and with repeats, so that rows stay aligned with examples."""
        ids = list(ids)
        if missing := [name for name in ids if name not in self._row_of]:
            raise InputError(
                f"{self.folder} has no features for {len(missing)} ids, such as {missing[0]!r}. "
                f"Its own ids look like {next(iter(self))!r}."
            )
        return np.array(self._values[[self._row_of[name] for name in ids]])
