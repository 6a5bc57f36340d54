"""Beams of a decoder-only model that share one copy of what came before them.

Copying a picture's and an article's keys and values for each beam at each step is slow, and takes memory.
So all rows that descend from one prefix are read as one sequence, in which a mask shows each its own past.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ctrlcic_lib.core.tensors import rows_by_group
from ctrlcic_lib.decoding.cache import fork_cache, with_cache
from ctrlcic_lib.decoding.prefix import Prefix


@dataclass
class Branches:
    cache: Any  # A sequence for each trunk.
    trunk_of: list[int]  # For each row.
    visible: Tensor  # [row, position in its trunk's sequence]
    next_position: Tensor  # [row]

    @classmethod
    def of(cls, prefix: Prefix) -> "Branches":
        return cls(prefix.cache, list(range(len(prefix.mask))), prefix.mask.bool(), prefix.next_position)

    def rows(self, rows: list[int]) -> "Branches":
        """New branches that go on from these rows, in this order."""
        cache = fork_cache(self.cache)
        trunk_of = [self.trunk_of[row] for row in rows]
        kept = sorted(set(trunk_of))
        if len(kept) < len(set(self.trunk_of)):
            cache.reorder_cache(torch.tensor(kept, device=self.visible.device))
        return Branches(cache, list(map(kept.index, trunk_of)), self.visible[rows], self.next_position[rows])

    def without_last(self, count: int) -> "Branches":
        """For a lone row."""
        cache = fork_cache(self.cache)
        cache.crop(-count)
        return Branches(cache, self.trunk_of, self.visible[:, :-count], self.next_position - count)

    def read(self, language: Any, tokens: Tensor, mask: Tensor) -> Tensor:
        """Add [row, position] tokens, in place. Returns their final hidden states."""
        members, seats = rows_by_group(self.trunk_of, max(self.trunk_of) + 1, tokens.device)
        new = tokens.shape[1]
        width = members.shape[1]
        own_seat = torch.nn.functional.one_hot(seats % width, width).bool()
        own_tokens = mask.bool()[:, None].expand(-1, new, -1).tril()
        added = (own_seat[:, None, :, None] & own_tokens[:, :, None]).flatten(2)
        sees = torch.cat([self.visible[:, None].expand(-1, new, -1), added], dim=2)  # [row, new, position]
        hidden = torch.where(sees, 0.0, torch.finfo(language.dtype).min).to(language.dtype)
        positions = self.next_position[:, None] + (mask.cumsum(dim=1) - 1).clamp(min=0)
        self.visible = sees[:, -1]
        self.next_position = self.next_position + mask.sum(dim=1)
        states = language(
            input_ids=tokens[members].flatten(1),
            attention_mask=hidden[members].flatten(1, 2)[:, None],
            position_ids=positions[members].flatten(1),
            **with_cache(language, self.cache),
        ).last_hidden_state
        return states.reshape(members.numel(), new, -1)[seats]
