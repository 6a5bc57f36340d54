"""What search needs of a model: the next token's log-probabilities for a set of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from ctrlcic_lib.core.tensors import pad
from ctrlcic_lib.decoding.vocabulary import Vocabulary


class Decoder(ABC):
    vocabulary: Vocabulary
    end: int
    device: torch.device
    logprobs: Tensor  # [row, token], after everything read so far.

    @abstractmethod
    def fork(self) -> "Decoder":
        """An independent decoder at the same place."""

    @abstractmethod
    def _logits(self, parents: list[int], tokens: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        """Make row i a copy of row parents[i], and read its tokens. Returns [row, position, token]."""

    def notice(self, texts: Sequence[str]) -> None:
        """Hook: `texts` is what each row will have written after the coming step."""
        return None

    def unread(self, count: int) -> None:
        """Hook, for prompt lookup: take back the last `count` tokens of a lone row."""
        raise NotImplementedError

    @torch.no_grad()
    def read(self, parents: list[int], rows: Sequence[Sequence[int]]) -> None:
        tokens, mask = pad(rows, left=True, device=self.device)
        self.logprobs = (
            self._logits(parents, tokens, mask, last_only=True)[:, -1].float().log_softmax(dim=-1).cpu()
        )

    @torch.no_grad()
    def score(self, parents: list[int], rows: Sequence[Sequence[int]]) -> list[float]:
        """The log-probability of each row of tokens after its parent. This decoder stays where it is."""
        tokens, mask = pad(rows, device=self.device)
        logits = self.fork()._logits(parents, tokens, mask, last_only=False)[:, :-1].float()
        later = logits.gather(2, tokens[:, 1:, None]).squeeze(2) - logits.logsumexp(dim=-1)
        first = self.logprobs[parents, tokens[:, 0].cpu()]
        return (first + (later * mask[:, 1:]).sum(dim=1).cpu()).tolist()
