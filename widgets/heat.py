"""Relevance scores of any spans, as a shade for each word."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import Span

Scores = list[tuple[Span, float]]
Shaded = tuple[int, int, float, float]


def check_scores(scores: Any, text: str) -> Scores:
    remedy = "Give a list of ((start, end), score) pairs."
    if not isinstance(scores, Iterable) or isinstance(scores, str):
        raise InputError(f"relevance is {scores!r}. {remedy}")
    checked = []
    pairs = scores.items() if isinstance(scores, dict) else scores
    for pair in pairs:
        try:
            (start, end), score = pair
            span = Span(start.__index__(), end.__index__())
            score = float(score)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"relevance holds {pair!r}. {remedy}") from error
        if not 0 <= span.start <= span.end <= len(text) or not math.isfinite(score):
            raise InputError(
                f"relevance holds {pair!r}. Use 0 <= start <= end <= {len(text)} and a finite score."
            )
        checked.append((span, score))
    return checked


def shade_words(words: list[Span], scores: Scores) -> list[Shaded]:
    """Start, end, mean score and a shade from 0 (lowest) to 1 (highest), for each word that has a score."""
    ends = [word.end for word in words]
    scores_by_word: dict[Span, list[float]] = {}
    for span, score in scores:
        index = bisect_right(ends, span.start)
        while index < len(words) and words[index].overlaps(span):
            scores_by_word.setdefault(words[index], []).append(score)
            index += 1
    means = {word: sum(values) / len(values) for word, values in sorted(scores_by_word.items())}
    low = min(means.values(), default=0)
    high = max(means.values(), default=0)
    return [
        (word.start, word.end, round(mean, 4), round((mean - low) / (high - low), 2) if high > low else 0.5)
        for word, mean in means.items()
    ]
