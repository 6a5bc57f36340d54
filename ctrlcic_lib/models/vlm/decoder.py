"""A vision-language model's decoder, going on from prefixes that it has read."""

import copy

from torch import Tensor

from ctrlcic_lib.decoding.branches import Branches
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.prefix import Prefix
from ctrlcic_lib.models.vlm.network import VisionLanguageNetwork


class VisionLanguageDecoder(Decoder):
    def __init__(
        self, network: VisionLanguageNetwork, prefixes: list[Prefix], prompts: list[list[int]]
    ) -> None:
        """Row i goes on from prefixes[i] with prompts[i]."""
        self.network, self.vocabulary = network, network.vocabulary
        self.end, self.device = network.end, network.device
        self._branches = Branches.of(Prefix.stack(prefixes))
        self.read(list(range(len(prompts))), prompts)

    def fork(self) -> "VisionLanguageDecoder":
        return copy.copy(self)  # `_logits` replaces the branches and never changes the old ones.

    def unread(self, count: int) -> None:
        self._branches = self._branches.without_last(count)

    def _logits(self, parents: list[int], tokens: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        self._branches = self._branches.rows(parents)
        states = self._branches.read(self.network.model.get_decoder(), tokens, mask)
        return self.network.logits(states[:, -1:] if last_only else states)
