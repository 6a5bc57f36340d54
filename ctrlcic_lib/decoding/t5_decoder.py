"""A T5 decoder whose rows attend to encoded texts, each under its own weights."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.t5_engine import Step, T5Engine
from ctrlcic_lib.decoding.vocabulary import Vocabulary

Weigh = Callable[[str], Tensor]  # The caption so far -> one weight for each encoder position.


class T5Decoder(Decoder):
    def __init__(
        self, engine: T5Engine, vocabulary: Vocabulary, sources: Sequence[Any], weigh: Sequence[Weigh] | None
    ) -> None:
        """Row i attends to sources[i], under weigh[i]."""
        self.engine, self.vocabulary, self.device = engine, vocabulary, engine.device
        self.end = vocabulary.tokenizer.eos_token_id
        distinct = {id(source): source for source in sources}
        self._source_of = [list(distinct).index(id(source)) for source in sources]
        self._sources = engine.stack(list(distinct.values()))
        self._past = None
        self._weigh = list(weigh or [])
        self._texts = [""] * len(sources)
        self._weights: Tensor | None = None  # [row, position]
        self._mask = torch.zeros(len(sources), 0, dtype=torch.long, device=self.device)

    def fork(self) -> "T5Decoder":
        return copy.copy(self)  # Reading replaces each attribute and changes none in place.

    def notice(self, texts: Sequence[str]) -> None:
        self._texts = list(texts)

    def unread(self, count: int) -> None:
        self._mask = self._mask[:, :-count]

    def _logits(self, parents: list[int], tokens: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        self._source_of = [self._source_of[row] for row in parents]
        self._weigh = self._weigh and [self._weigh[row] for row in parents]
        if self._weigh and last_only:
            self._weights = self._current_weights()
        elif self._weights is not None:
            self._weights = self._weights[parents]
        self._mask = torch.cat([self._mask[parents], mask], dim=1)
        step = Step(parents, tokens, self._mask, self._source_of, self._weights, last_only)
        logits, self._past = self.engine.step(self._sources, self._past, step)
        return logits

    def _current_weights(self) -> Tensor:
        rows = [weigh(text) for weigh, text in zip(self._weigh, self._texts, strict=True)]
        weights = pad_sequence(rows, batch_first=True).to(self.device)
        return torch.nn.functional.pad(weights, (0, self._sources[1].shape[-1] - weights.shape[1]))
