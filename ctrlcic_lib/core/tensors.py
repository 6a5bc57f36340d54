"""Ragged rows as one tensor, arrays in files, and weights in less memory."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import parametrize


def pad(
    rows: Sequence[Sequence[float]],
    value: float = 0,
    *,
    left: bool = False,
    device: torch.device | str = "cpu",
) -> tuple[torch.Tensor, torch.Tensor]:
    """[row, position] values, and a mask that is 1 on the real ones."""
    width = max(map(len, rows))

    def fill(row: Sequence[float], filler: float) -> list[float]:
        padding = [filler] * (width - len(row))
        return [*padding, *row] if left else [*row, *padding]

    values = torch.tensor([fill(row, value) for row in rows], device=device)
    return values, torch.tensor([fill([1] * len(row), 0) for row in rows], device=device)


def rows_by_group(
    group_of: Sequence[int], groups: int, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows of each group as [group, seat], and where each row sits in that grid when it is flat.

    Row 0 fills the empty seats.
    """
    rows_of: list[list[int]] = [[] for _ in range(groups)]
    for row, group in enumerate(group_of):
        rows_of[group].append(row)
    members = pad(rows_of, device=device)[0]
    seats = [group * members.shape[1] + rows_of[group].index(row) for row, group in enumerate(group_of)]
    return members, torch.tensor(seats, device=device)


def stored_array(file: Path) -> np.ndarray:
    """Memory-mapped, except on Windows, which cannot replace a folder while a notebook holds a map into it."""
    return np.load(file, mmap_mode=None if sys.platform == "win32" else "r")


class _StoredAsHalf(torch.nn.Module):
    def forward(self, stored: torch.Tensor) -> torch.Tensor:
        return stored.float()


def halve_in_memory(model: torch.nn.Module) -> None:
    """Matrices that were published in 16 bits go back to them between uses. No result changes."""
    for module in list(model.modules()):
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight.dim() > 1 and torch.equal(weight.half().float(), weight):
                weight.data = weight.data.half()
                if isinstance(module, torch.nn.Embedding):
                    widen_rows(module)
                else:
                    parametrize.register_parametrization(module, name, _StoredAsHalf(), unsafe=True)


def widen_rows(table: torch.nn.Module) -> None:
    """A table of 16 bits gives its rows in 32. Converting all of it would cost more than a short text's pass."""
    table.register_forward_hook(lambda _table, _tokens, rows: rows.float())
