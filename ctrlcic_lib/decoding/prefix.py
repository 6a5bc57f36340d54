"""Tokens that a decoder-only model has read, kept so that it need not read them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from ctrlcic_lib.decoding.cache import fork_cache


@dataclass
class Prefix:
    cache: Any
    mask: Tensor  # [row, position]
    next_position: Tensor  # [row]

    def rows(self, rows: list[int]) -> "Prefix":
        """A new prefix of these rows, in this order."""
        chosen = Prefix(fork_cache(self.cache), self.mask, self.next_position)
        if rows != list(range(len(self.mask))):
            index = torch.tensor(rows, device=self.mask.device)
            chosen.cache.reorder_cache(index)
            chosen.mask = self.mask[index]
            chosen.next_position = self.next_position[index]
        return chosen

    @staticmethod
    def stack(prefixes: Sequence["Prefix"]) -> "Prefix":
        """One prefix with the rows of all, padded on the left."""
        width = max(prefix.mask.shape[1] for prefix in prefixes)
        cache = fork_cache(prefixes[0].cache)
        for index, layer in enumerate(cache.layers):
            for name in ("keys", "values"):  # [row, head, position, width]
                parts = [getattr(prefix.cache.layers[index], name) for prefix in prefixes]
                setattr(
                    layer, name, torch.cat([pad(part, (0, 0, width - part.shape[2], 0)) for part in parts])
                )
        mask = torch.cat([pad(prefix.mask, (width - prefix.mask.shape[1], 0)) for prefix in prefixes])
        return Prefix(cache, mask, torch.cat([prefix.next_position for prefix in prefixes]))
