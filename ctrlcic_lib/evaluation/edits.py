"""iCap's table 3: how far the suggestions for an unfinished sentence are from the final one."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from ctrlcic_lib.core.text import one_line, whole_words
from ctrlcic_lib.evaluation.statistics import Score, estimate

RANKS = 5


class Edit(NamedTuple):
    left: str
    right: str
    final: str


def cut_short(caption: str, seed: int) -> Edit | None:
    """The caption up to the end of a random word, but not its last."""
    caption = one_line(caption)
    words = whole_words(caption)[:-1]
    return (
        Edit(caption[: random.Random(f"{seed} {caption}").choice(words).end], "", caption) if words else None
    )


def with_a_gap(caption: str, seed: int) -> Edit | None:
    """The caption without one to three inner words. The caret is at the end of the word before them."""
    caption = one_line(caption)
    words = whole_words(caption)
    rng = random.Random(f"{seed} {caption}")
    if len(words) < 3:
        return None
    count = rng.randint(1, min(3, len(words) - 2))
    first = rng.randint(1, len(words) - 1 - count)
    return Edit(caption[: words[first - 1].end], caption[words[first + count - 1].end :], caption)


def distances(edit: Edit, suggestions: Sequence[str]) -> list[int]:
    """In characters, at each rank. Where a rank is empty, the user is left with the text as typed."""
    offered = [*suggestions, *[edit.left + edit.right] * RANKS][:RANKS]
    return [Levenshtein.distance(sentence, edit.final) for sentence in offered]


def rank_scores(edits: Sequence[Edit], suggestions: Sequence[Sequence[str]]) -> dict[str, Score]:
    rows = [distances(*case) for case in zip(edits, suggestions, strict=True)]
    scores = {f"rank{rank + 1}": estimate([row[rank] for row in rows]) for rank in range(RANKS)}
    return scores | {
        "exact": estimate(
            [100 * (edit.final in offered) for edit, offered in zip(edits, suggestions, strict=True)]
        )
    }
