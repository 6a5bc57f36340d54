"""The examples that a picker can turn to, and the work done on each."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import regex
from ctrlcic_widgets.page import Page, check_example
from PIL.Image import Image

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span

KEPT_PAGES = 4  # Each holds a scene for every model that has read it.
Place = int | str  # An index in the corpus, or the key of one of the user's own examples.


@dataclass
class Work:
    groups: list[list[Span]] = field(default_factory=lambda: [[]])
    active_group: int = 0
    subject: str | None = None


class Places:
    """A place always means the same example, so an edit that arrives late still goes where it was made."""

    def __init__(self, corpus: Sequence[Example]) -> None:
        self.corpus = corpus
        self.own: dict[str, Example] = {}
        self.work: defaultdict[Place, Work] = defaultdict(Work)
        self.page = lru_cache(KEPT_PAGES)(lambda place: Page(self.example(place)))
        self._keys = (f"own {number}" for number in itertools.count())
        self._lent: str | None = None

    def __contains__(self, place: Place) -> bool:
        return isinstance(place, int) or place in self.own

    def example(self, place: Place) -> Example:
        return self.own[place] if isinstance(place, str) else self.corpus[place]

    def lend(self, example: Example) -> str:
        """Add an example from Python, in place of the last such: a loop may set thousands."""
        earlier = self._lent
        self._lent = self._add(example, Work())
        self._forget(earlier)
        return self._lent

    def revise(self, place: Place, image: Image | None, title: str, text: str) -> Place:
        """The place of an edited example. The original stays, unless the edit has all of its picture and work."""
        old = self.example(place)
        work = self.work[place]
        if image is not None:
            groups = work.groups if text == old.section_text else [[]]
            return self._add(Example(image, text, title), Work(list(groups)))
        if (title, text) == (old.page_title, old.section_text):
            return place
        groups = [_carried_over(group, old.section_text, text) for group in work.groups]
        if list(map(len, groups)) == list(map(len, work.groups)):
            self._forget(place)
        section = old.section_title if title == old.page_title else ""
        return self._add(Example(old.image, text, title, section), replace(work, groups=groups))

    def _add(self, example: Example, work: Work) -> str:
        key = next(self._keys)
        self.own[key] = check_example(example)
        self.work[key] = work
        return key

    def _forget(self, place: Place | None) -> None:
        if isinstance(place, str) and place in self.own:
            del self.own[place], self.work[place]


def _carried_over(spans: list[Span], old: str, new: str) -> list[Span]:
    """Each highlight whose phrase the new text still has, at the same distance from its start or end if possible."""
    carried = set()
    for span in spans:
        expected = (span.start, span.start + len(new) - len(old))
        matches = regex.finditer(regex.escape(span.of(old)), new, overlapped=True)
        distances = [
            (abs(match.start() - start), Span(*match.span())) for match in matches for start in expected
        ]
        if distances:
            carried.add(min(distances)[1])
    return sorted(carried)
