"""How relevant each token and word of a section is to a caption (equations 5 and 6 of Ctrl-CIC)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.pretrained import load_pretrained
from ctrlcic_lib.core.registry import name_of
from ctrlcic_lib.core.tensors import pad, stored_array
from ctrlcic_lib.core.text import Span, word_spans
from ctrlcic_lib.decoding.vocabulary import Vocabulary

STATISTICS_TOKENS = 10**7


@dataclass
class TokenScores:
    spans: np.ndarray  # [token, 2], code points of the section
    scores: np.ndarray  # [token]

    def items(self) -> list[tuple[Span, float]]:
        return [
            (Span(*span), score)
            for span, score in zip(self.spans.tolist(), self.scores.tolist(), strict=True)
        ]

    def over(self, spans: Sequence[Span]) -> np.ndarray:
        """The mean score of the tokens that each span overlaps; NaN where it overlaps none."""
        wanted = np.array(spans).reshape(-1, 2)
        overlap = (wanted[:, :1] < self.spans[:, 1]) & (self.spans[:, 0] < wanted[:, 1:])  # [span, token]
        counts = overlap.sum(axis=1)
        return np.where(counts > 0, overlap @ self.scores / np.maximum(counts, 1), np.nan)

    def words(self, text: str) -> list[tuple[Span, float]]:
        """The score of each word that was scored to its end."""
        last = self.spans[:, 1].max(initial=0)
        words = [word for word in word_spans(text[: last + 1]) if word.end <= last]
        return [
            (word, float(score))
            for word, score in zip(words, self.over(words), strict=True)
            if not np.isnan(score)
        ]


class RelevanceScorer:
    """The frozen encoder of a T5-family model."""

    def __init__(self, name: str, max_tokens: int = 512, device: torch.device | str = "cpu") -> None:
        from transformers import AutoModelForSeq2SeqLM

        self.encoder = (
            load_pretrained(AutoModelForSeq2SeqLM, name, unused=("decoder", "lm_head"))
            .get_encoder()
            .to(device)
        )
        self.vocabulary = Vocabulary.of(name)
        self.name, self.max_tokens, self.device = name, max_tokens, device

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> list[torch.Tensor]:
        """For each text, [token, width]. The last row is the end-of-sequence token."""
        end = self.vocabulary.tokenizer.eos_token_id
        rows = [[*self.vocabulary.encode(text)[: self.max_tokens - 1], end] for text in texts]
        tokens, mask = pad(rows, device=self.device)
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state.cpu()
        return [state[: len(row)] for state, row in zip(states, rows, strict=True)]

    def __call__(self, sections: Sequence[str], captions: Sequence[str]) -> list[TokenScores]:
        results = []
        for section, context, caption in zip(
            sections, self.embed(sections), self.embed(captions), strict=True
        ):
            scores = torch.cosine_similarity(context[:-1], caption.mean(dim=0, keepdim=True)).numpy()
            spans = self.vocabulary.encode_with_spans(section)[1][: len(scores)]
            results.append(TokenScores(np.array(spans, dtype=np.int32).reshape(-1, 2), scores))
        return results


def scores_of(scorer: Any, examples: Sequence[Example], captions: Sequence[str]) -> list[TokenScores]:
    """The paper's scorer scores tokens, a batch at a time. A function scores the words of one example."""
    if isinstance(scorer, RelevanceScorer):
        return scorer([example.section_text for example in examples], captions)
    return [_word_scores(scorer, *pair) for pair in zip(examples, captions, strict=True)]


def _word_scores(scorer: Callable[[Example, list[str]], Any], example: Example, caption: str) -> TokenScores:
    """What a function of (example, words) says of the section's words. Its example has this caption alone."""
    spans = word_spans(example.section_text)
    given = scorer(replace(example, captions=[caption]), [span.of(example.section_text) for span in spans])
    try:
        scores = np.fromiter(map(float, given), dtype=np.float32)
    except (TypeError, ValueError):
        scores = np.array([np.nan], dtype=np.float32)
    if len(scores) != len(spans) or not np.isfinite(scores).all():
        raise InputError(
            f"The scorer {name_of(scorer)} returned {given!r:.80} for a section of {len(spans)} words. "
            "Return one finite number for each word."
        )
    return TokenScores(np.array(spans, dtype=np.int32).reshape(-1, 2), scores)


def weights(scores: np.ndarray) -> np.ndarray:
    return scores / 2 + 0.5


class ScoreTable:
    """The scores of many (section, caption) pairs, memory-mapped from a folder."""

    def __init__(self, folder: Path) -> None:
        self._starts = np.concatenate([[0], np.load(folder / "lengths.npy").cumsum()])
        self._spans = stored_array(folder / "spans.npy")
        self.scores = stored_array(folder / "scores.npy")
        # Statistics of a large corpus come from an even sample, since a quantile sorts a copy.
        self._sample = self.scores[:: len(self.scores) // STATISTICS_TOKENS + 1]

    @staticmethod
    def arrays(rows: Sequence[TokenScores]) -> dict[str, np.ndarray]:
        """The content of each file of a table. Those of consecutive rows can be joined end to end."""
        return {
            "lengths": np.array([len(row.scores) for row in rows]),
            "spans": np.concatenate([row.spans for row in rows]),
            "scores": np.concatenate([row.scores for row in rows]),
        }

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, row: int) -> TokenScores:
        start, end = self._starts[row], self._starts[row + 1]
        return TokenScores(self._spans[start:end], self.scores[start:end])

    def theta(self, setting: float | str) -> float:
        """A cosine as it is, or a quantile (`q0.89`) of these scores."""
        if not isinstance(setting, str):
            return setting
        # Scores of 0 and 1 can have their top as a quantile, and nothing lies above that.
        below_top = self._sample[self._sample < self._sample.max(initial=-np.inf)]
        return (
            float(min(np.quantile(self._sample, float(setting[1:])), below_top.max()))
            if len(below_top)
            else np.inf
        )

    @cached_property
    def mean(self) -> np.ndarray:
        return self.scores.mean() if len(self.scores) else np.zeros(())

    @cached_property
    def _deviation(self) -> float:
        return float(weights(self._sample).std()) if len(self._sample) else 0.0

    def alpha(self, setting: float | str) -> float:
        """A weight as it is, or standard deviations (`2sd`) of these scores' weights."""
        return float(setting[:-2]) * self._deviation if isinstance(setting, str) else setting
