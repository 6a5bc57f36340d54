"""A vision-language model's decoder, going on from prefixes that it has read."""

import copy

from torch import Tensor

from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.prefix import Prefix
from ctrlcic_lib.models.vlm_network import VisionLanguageNetwork


class VisionLanguageDecoder(Decoder):
    def __init__(
        self, network: VisionLanguageNetwork, prefixes: list[Prefix], prompts: list[list[int]]
    ) -> None:
        """Row i goes on from prefixes[i] with prompts[i]."""
        self.network, self.vocabulary = network, network.vocabulary
        self.end, self.device = network.end, network.device
        self._prefix = Prefix.stack(prefixes)
        self.read(list(range(len(prompts))), prompts)

    def fork(self) -> "VisionLanguageDecoder":
        return copy.copy(self)  # `_logits` replaces the prefix and never changes the old one.

    def unread(self, count: int) -> None:
        self._prefix = self._prefix.without_last(count)

    def _logits(self, parents: list[int], tokens: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        self._prefix = self._prefix.rows(parents)
        states = self.network.read(self._prefix, tokens, mask)
        return self.network.logits(states[:, -1:] if last_only else states)
