"""What a judge or a rater is asked, and what they answer."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span

CRITERIA = {
    "CR": ("Context relevance", "Does it fit the article? It need not cover all of it."),
    "HR": ("Highlight relevance", "Does it convey the highlights correctly, and give them weight?"),
    "IC": ("Image consistency", "Does the picture bear it out, with nothing made up?"),
    "OQ": (
        "Overall quality",
        "Does it join article, highlights and picture in one accurate, useful caption?",
    ),
}
MARKS = range(1, 6)
Marks = dict[str, float]  # By criterion.
Verdict = tuple[Marks, Marks] | str  # Of the first caption and the second, or why there are none.


@dataclass
class Pair:
    """A system's caption beside the reference, for one example and its highlights."""

    system: str
    example: Example
    spans: list[Span]
    caption: str
    reference: str

    def shown(self, reference_first: bool) -> tuple[str, str]:
        return (self.reference, self.caption) if reference_first else (self.caption, self.reference)


def coin(*seeds: object) -> bool:
    return random.Random(" ".join(map(str, seeds))).random() < 0.5


class Judge(ABC):
    name: str

    @abstractmethod
    def mark(self, showings: Sequence[tuple[Pair, bool]]) -> list[Verdict]:
        """For each pair, and whether its reference comes first. The judge is told neither author."""
