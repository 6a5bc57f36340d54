"""What decoding needs of a T5-family model, and the plain PyTorch way to give it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ctrlcic_lib.core.tensors import pad
from ctrlcic_lib.decoding.cache import fork_cache, with_cache


class Step(NamedTuple):
    parents: list[int]  # The row of the last step that each row goes on from.
    tokens: Tensor  # [row, new position]
    mask: Tensor  # [row, position], over all tokens with these. The past may be longer, by tokens taken back.
    source_of: list[int]
    weights: Tensor | None  # [row, source position], on the encoder's states.
    last_only: bool


class T5Engine(ABC):
    device: torch.device
    parameter_count: int

    @abstractmethod
    def embed(self, tokens: Tensor) -> Tensor: ...

    @abstractmethod
    def encode(self, embeddings: Tensor) -> Tensor:
        """One text, as [position, width]."""

    @abstractmethod
    def source(self, states: Tensor) -> Any:
        """Encoder states in the form that the decoder reads."""

    @abstractmethod
    def stack(self, sources: Sequence[Any]) -> tuple[Any, Tensor]:
        """The sources together, and their padding, whose last dimension is the longest's length."""

    @abstractmethod
    def step(self, sources: Any, past: Any, step: Step) -> tuple[Tensor, Any]:
        """[row, position, token] logits, and the next step's past. The one given stays as it is."""


class TorchT5(T5Engine):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.device = model.device
        self.parameter_count = model.num_parameters()

    def embed(self, tokens: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(tokens)

    def encode(self, embeddings: Tensor) -> Tensor:
        return self.model.get_encoder()(inputs_embeds=embeddings[None]).last_hidden_state[0]

    def source(self, states: Tensor) -> Tensor:
        return states

    def stack(self, sources: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        mask = pad([[1] * len(states) for states in sources], device=self.device)[0]
        return pad_sequence(list(sources), batch_first=True), mask

    def step(self, sources: tuple[Tensor, Tensor], past: Any, step: Step) -> tuple[Tensor, Any]:
        from transformers import DynamicCache, EncoderDecoderCache

        states, mask = (part[step.source_of] for part in sources)
        self_attention, cross_attention = map(fork_cache, past) if past else (DynamicCache(), DynamicCache())
        if step.weights is not None:
            states = states * step.weights[..., None]
            cross_attention = DynamicCache()
        if extra := self_attention.get_seq_length() + step.tokens.shape[1] - step.mask.shape[1]:
            self_attention.crop(-extra)
        cache = EncoderDecoderCache(self_attention, cross_attention)
        cache.reorder_cache(torch.tensor(step.parents, device=self.device))
        logits = self.model(
            encoder_outputs=(states,),
            attention_mask=mask,
            decoder_input_ids=step.tokens,
            decoder_attention_mask=step.mask,
            **with_cache(self.model, cache),
        ).logits
        return logits[:, -1:] if step.last_only else logits, (self_attention, cross_attention)
