"""The examples that each stage of a run works on."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import overload

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import digest
from ctrlcic_lib.data.images import image_bytes


class Selection(Sequence[Example]):
    """A seeded sample of the examples of a split that have a caption, if captions are needed."""

    def __init__(self, split: Sequence[Example], limit: int | None, seed: int, captioned: bool) -> None:
        self._split = split
        self._rows = [row for row, example in enumerate(split) if example.captions or not captioned]
        if limit is not None and limit < len(self._rows):
            self._rows = sorted(random.Random(seed).sample(self._rows, limit))

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(index, slice):
            return [self._split[row] for row in self._rows[index]]
        return self._split[self._rows[index]]

    @cached_property
    def has_images(self) -> bool:
        return any(example.image is not None for example in self)

    @cached_property
    def text_digest(self) -> str:
        return digest(
            [example.id, example.context, example.captions, example.highlight_sets] for example in self
        )

    @cached_property
    def image_digest(self) -> str:
        return digest(image_bytes(example.image) for example in self)
