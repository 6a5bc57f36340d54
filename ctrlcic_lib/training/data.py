"""The (example, caption) pairs of one training stage, and batches of them."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ctrlcic_lib.core.bars import bar_if_slow
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.highlights.relevance import ScoreTable

IGNORED = -100  # The label that cross-entropy leaves out.
SOURCE_BUCKET = 128  # Tokens.
Item = dict[str, Any]


def caption_pairs(examples: Sequence[Example]) -> list[tuple[int, int]]:
    """(example, caption) indices, in the order that scores are stored."""
    rows = enumerate(bar_if_slow(examples, "Listing the captions"))
    return [(row, index) for row, example in rows for index in range(len(example.captions))]


@dataclass
class TrainingData:
    examples: Sequence[Example]
    features: np.ndarray | None = None  # [example, width]
    scores: ScoreTable | None = None  # One row for each pair.

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return caption_pairs(self.examples)

    def pair(self, index: int) -> tuple[Example, str]:
        row, caption = self.pairs[index]
        example = self.examples[row]
        return example, example.captions[caption]


def collate(items: Sequence[Item]) -> dict[str, torch.Tensor]:
    batch = {"mask": _padded([np.ones(len(item["tokens"]), int) for item in items], 0)}
    for name in items[0]:
        batch[name] = _padded([item[name] for item in items], IGNORED if name == "labels" else 0)
    return batch


def _padded(rows: Sequence[Any], value: int) -> torch.Tensor:
    """Through NumPy, which reads a long list several times as fast as PyTorch does."""
    tensors = [torch.tensor(np.asarray(row)) for row in rows]
    kind = torch.float32 if any(map(torch.is_floating_point, tensors)) else torch.long
    return pad_sequence([tensor.to(kind) for tensor in tensors], batch_first=True, padding_value=value)


def source_and_target_length(item: Item) -> tuple[int, int]:
    """The source's is coarse, so that the target's still has a say in what is batched together."""
    return (len(item["tokens"]) - 1) // SOURCE_BUCKET, len(item.get("labels", ()))


class Batches:
    """Batches of items of like length, so that little is padding. Each epoch mixes them anew, from the seed.

    `vary(index, rng)` gives the fields of an item that are drawn anew in each epoch.
    """

    def __init__(
        self,
        item: Callable[[int], Item],
        lengths: Sequence[int] | Sequence[tuple[int, int]],
        size: int,
        seed: int,
        collate: Callable[[Sequence[Item]], dict[str, torch.Tensor]] = collate,
        vary: Callable[[int, random.Random], Item] | None = None,
    ) -> None:
        self._vary = vary
        self._item = item
        self._lengths = lengths
        self._size = size
        self._seed = seed
        self._collate = collate
        self._rows = lru_cache(maxsize=1)(self._mixed)

    def _mixed(self, epoch: int) -> list[list[int]]:
        lengths = self._lengths
        size = self._size
        pool = 16 * self._size
        order = random.Random(self._seed + epoch).sample(range(len(lengths)), len(lengths))
        order = [
            index
            for start in range(0, len(order), pool)
            for index in sorted(order[start : start + pool], key=lambda index: lengths[index])
        ]
        return [order[start : start + size] for start in range(0, len(order), size)]

    def __len__(self) -> int:
        return -(-len(self._lengths) // self._size)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return self.of_epoch(0, index)

    def of_epoch(self, epoch: int, index: int) -> dict[str, torch.Tensor]:
        return self._collate([self._item_in(epoch, row) for row in self._rows(epoch)[index]])

    def _item_in(self, epoch: int, row: int) -> Item:
        if self._vary is None:
            return self._item(row)
        return self._item(row) | self._vary(row, random.Random(f"{self._seed} {epoch} {row}"))

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        return map(self.__getitem__, range(len(self)))


class Steps(torch.utils.data.Dataset):
    """For each step and each process, its pieces of the step's batch. The batches are shuffled for each epoch.

    A batch is built once and then cut, since a piece's weight and padding depend on all of it.
    """

    def __init__(self, batches: Batches, steps: int, seed: int, processes: int, accumulation: int) -> None:
        self._batches = batches
        self._steps = steps
        self._seed = seed
        self._processes = processes
        self._pieces = processes * accumulation

    def __len__(self) -> int:
        return self._steps * self._processes

    def __getitem__(self, index: int) -> dict[str, list[dict[str, Any]]]:
        step, rank = divmod(index, self._processes)
        epoch, position = divmod(step, len(self._batches))
        batch = self._batches.of_epoch(epoch, _shuffled(len(self._batches), self._seed + epoch)[position])
        if self._pieces == 1:
            return {"pieces": [batch | {"weight": 1.0}]}
        targets = (batch["labels"] != IGNORED if "labels" in batch else batch["scored"]).sum(dim=1)
        pieces = []
        for first in range(rank, min(self._pieces, len(targets)), self._processes):
            rows = slice(first, None, self._pieces)
            share = float(targets[rows].sum() / targets.sum().clamp(min=1))
            pieces.append(_piece(batch, rows, self._pieces * share))
        # The others would wait for ever for a process that has no row, so it computes one that counts for nothing.
        return {"pieces": pieces or [_piece(batch, slice(1), 0.0)]}


def _piece(batch: dict[str, Any], rows: slice, weight: float) -> dict[str, Any]:
    return {name: values[rows] for name, values in batch.items()} | {"weight": weight}


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).tolist()
