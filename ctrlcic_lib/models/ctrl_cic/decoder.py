"""A T5 decoder whose rows share encoder states, each under its own weights.

transformers' forward pass needs a copy of the keys and values for every row, made again for every new weight.
Both are linear in the states, so here the weights scale the attention and one copy serves all rows.
The layers are the model's own.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from ctrlcic_lib.core.tensors import pad, seating
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.vocabulary import Vocabulary

FAMILIES = ("t5", "longt5", "mt5")  # Their decoders are alike.
Weigh = Callable[[str], Tensor]  # The caption so far -> one weight for each encoder position.
HIDDEN = -1e9  # Added to the attention scores of padding.


@dataclass(eq=False)
class Projected:
    """One encoded text, as the decoder's cross-attention reads it."""

    keys_values: Tensor  # [position, layer, key or value, head, width]

    @classmethod
    def of(cls, model: Any, states: Tensor) -> "Projected":
        layers = [block.layer[1].EncDecAttention for block in model.get_decoder().block]
        projected = torch.stack([part(states) for layer in layers for part in (layer.k, layer.v)], dim=1)
        return cls(projected.view(len(states), len(layers), 2, model.config.num_heads, -1))


class T5Decoder(Decoder):
    def __init__(
        self, model: Any, vocabulary: Vocabulary, sources: Sequence[Projected], weigh: Sequence[Weigh] | None
    ) -> None:
        """Row i attends to sources[i], under weigh[i]."""
        self.model, self.vocabulary, self.device = model, vocabulary, model.device
        self.end = vocabulary.tokenizer.eos_token_id
        distinct = list(dict.fromkeys(sources))
        self._source_of = [distinct.index(source) for source in sources]
        stacked = pad_sequence([source.keys_values for source in distinct], batch_first=True)
        self._cross = stacked.permute(
            2, 3, 0, 4, 1, 5
        ).contiguous()  # [layer, 2, source, head, position, width]
        padding = pad([[0.0] * len(source.keys_values) for source in distinct], HIDDEN, device=self.device)[0]
        self._padding = padding[:, None, None, None]
        self._weigh, self._texts = list(weigh or []), [""] * len(sources)
        self._weights: Tensor | None = None  # [row, position]
        self._read_mask = torch.zeros(len(sources), 0, dtype=torch.long, device=self.device)
        self._past: list[Tensor] = []  # For each layer, [row, 2, head, position, width].

    def fork(self) -> "T5Decoder":
        return copy.copy(self)  # Reading replaces each attribute and changes none in place.

    def notice(self, texts: Sequence[str]) -> None:
        self._texts = list(texts)

    def unread(self, count: int) -> None:
        self._read_mask = self._read_mask[:, :-count]
        self._past = [past[..., :-count, :] for past in self._past]

    def _logits(self, parents: list[int], tokens: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        if parents != list(range(len(self._source_of))):
            self._choose_rows(parents)
        if self._weigh and last_only:
            self._weights = self._current_weights()
        self._read_mask = torch.cat([self._read_mask, mask], dim=1)
        stack = self.model.get_decoder()
        members, seats = seating(self._source_of, len(self._padding), self.device)
        states, earlier, self._past = stack.embed_tokens(tokens), self._past, []
        bias = self._bias(stack.block[0].layer[0].SelfAttention, tokens.shape[1])
        for index, block in enumerate(stack.block):
            own, cross, feed_forward = block.layer
            states = states + self._attend_to_caption(own, states, earlier[index : index + 1], bias)
            states = states + self._attend_to_source(cross, states, self._cross[index], members, seats)
            states = feed_forward(states)
        states = stack.final_layer_norm(states[:, -1:] if last_only else states)
        if getattr(self.model.config, "scale_decoder_outputs", False):  # mT5 has no such setting.
            states = states * states.shape[-1] ** -0.5
        return self.model.lm_head(states)

    def _choose_rows(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.device)
        self._source_of = [self._source_of[row] for row in rows]
        self._read_mask, self._past = self._read_mask[index], [past[index] for past in self._past]
        self._weigh = self._weigh and [self._weigh[row] for row in rows]
        self._weights = None if self._weights is None else self._weights[index]

    def _current_weights(self) -> Tensor:
        rows = [weigh(text) for weigh, text in zip(self._weigh, self._texts, strict=True)]
        weights = pad_sequence(rows, batch_first=True).to(self.device)
        return torch.nn.functional.pad(weights, (0, self._padding.shape[-1] - weights.shape[1]))

    def _bias(self, attention: Any, new: int) -> Tensor:
        """[row, head, new position, position]: relative positions, with padding and the future hidden."""
        length = self._read_mask.shape[1]
        visible = self._read_mask[:, None, None].expand(-1, 1, new, -1).tril(length - new)
        return attention.compute_bias(length, length)[:, :, -new:] + HIDDEN * (1 - visible)

    def _attend_to_caption(self, layer: Any, states: Tensor, earlier: list[Tensor], bias: Tensor) -> Tensor:
        attention, states = layer.SelfAttention, layer.layer_norm(states)
        projected = torch.stack([attention.q(states), attention.k(states), attention.v(states)], dim=1)
        heads = projected.unflatten(-1, (attention.n_heads, -1)).transpose(2, 3)
        self._past.append(past := torch.cat([*earlier, heads[:, 1:]], dim=3))
        mixed = scaled_dot_product_attention(heads[:, 0], past[:, 0], past[:, 1], bias, scale=1.0)
        return attention.o(mixed.transpose(1, 2).flatten(2))

    def _attend_to_source(
        self, layer: Any, states: Tensor, cross: Tensor, members: Tensor, seats: Tensor
    ) -> Tensor:
        attention, (keys, values) = layer.EncDecAttention, cross
        queries = attention.q(layer.layer_norm(states)).unflatten(-1, (attention.n_heads, -1))
        # Source, seat (m), new position (t), head, width (d), source position.
        scores = torch.einsum("smthd,shpd->shmtp", queries[members], keys)
        if self._weights is None:
            shares = (scores + self._padding).softmax(dim=-1)
        else:
            weights = self._weights[members][:, None, :, None]
            shares = (scores * weights + self._padding).softmax(dim=-1) * weights
        return attention.o(torch.einsum("shmtp,shpd->smthd", shares, values).flatten(3).flatten(0, 1)[seats])
