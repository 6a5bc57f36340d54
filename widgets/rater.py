"""The rating widget: figure 5 of Ctrl-CIC."""

import random
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctrlcic_widgets import assets, static
from ctrlcic_widgets.live import Call, LiveWidget, whole_number
from ctrlcic_widgets.page import Page
from ctrlcic_widgets.stepping import Stepper, check_name

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.display.markup import painted
from ctrlcic_lib.evaluation.judge.criteria import CRITERIA, MARKS, Pair, coin
from ctrlcic_lib.study.ratings import pair_key
from ctrlcic_lib.study.store import StudyLog, id_of


class CaptionRater(Stepper, LiveWidget):
    """Marks for pairs of captions. The browser is never told who wrote either.

    Each of `pairs` is (system, example, highlights, caption, reference). Each rater gets an order of their own, of
    the pairs and within each.
    """

    _esm = assets.script("stepping", "rater")
    _css = assets.style_sheet("rater", "stepping")
    _observable = ("position",)

    def __init__(self, pairs: Sequence[Any], *, log: str | Path, rater: str, seed: int = 0) -> None:
        self._log, self._rater, self._seed = StudyLog(log), check_name("rater", rater), seed
        # Two systems that wrote the same caption make one pair.
        by_key = {_key(pair): pair for pair in map(_checked, pairs)}
        if not by_key:
            raise InputError("There are no pairs to rate. Give at least one.")
        self._keys = random.Random(f"{seed} {self._rater}").sample(sorted(by_key), len(by_key))
        self._pairs = [by_key[key] for key in self._keys]
        self._count = self._position = len(self._pairs)
        self._rated: dict[str, dict[str, Any]] = {}
        self._skipped: set[str] = set()
        self._page = Page(Example())
        super().__init__()
        with self._changing():
            self._advance_from(-1)

    @property
    def captions(self) -> tuple[str, str]:
        """Captions A and B, as shown."""
        self._check_unfinished()
        return self._pairs[self._position].shown(self._reference_first())

    def rate(self, a: Mapping[str, int], b: Mapping[str, int]) -> None:
        """Save marks from 1 to 5 for CR, HR, IC and OQ of each caption, and go on."""
        with self._changing():
            self._check_unfinished()
            pair, first, marks = self._pairs[self._position], self._reference_first(), [_marks(a), _marks(b)]
            rating = {
                "rater": self._rater,
                "pair": self._keys[self._position],
                "reference_first": first,
                "caption_marks": marks[first],
                "reference_marks": marks[not first],
                "time": time.time(),
            }
            texts = {name: getattr(pair, name) for name in ("system", "spans", "caption", "reference")}
            self._log.record_rating(pair.example, rating | texts)
            self._advance_from(self._position)

    def skip(self) -> None:
        """Go on without marks. The pair comes back when the widget is next opened."""
        with self._changing():
            self._check_unfinished()
            self._skipped.add(self._keys[self._position])
            self._advance_from(self._position)

    def _reference_first(self) -> bool:
        return coin(self._seed, self._rater, self._keys[self._position])

    def _open_positions(self) -> list[int]:
        own = {row["pair"]: row for row in self._log.ratings() if row["rater"] == self._rater}
        self._rated = {key: own[key] for key in self._keys if key in own}
        return [row for row, key in enumerate(self._keys) if key not in own and key not in self._skipped]

    def _show(self, position: int) -> None:
        example = self._pairs[position].example if position < self._count else Example()
        self._log.check(example)
        self._page = Page(example)

    def _wanted(self) -> list[Call]:
        return []

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["page"] != self._page.number:
            return
        if message["kind"] == "submit":
            self.rate(*message["marks"])
        elif message["kind"] in ("skip", "back"):
            getattr(self, message["kind"])()

    def _describe(self) -> dict[str, Any]:
        saved = None if self.finished else self._rated.get(self._keys[self._position])
        steps = self._describe_steps(f"{self._rater}: {len(self._rated)} rated", "rated" if saved else "")
        if self.finished:
            return {"steps": steps}
        pair = self._pairs[self._position]
        marks = [saved["caption_marks"], saved["reference_marks"]] if saved else [{}, {}]
        pieces = painted(pair.example.section_text, [(span, "marked") for span in pair.spans])
        return {
            "steps": steps,
            "criteria": [[key, *words] for key, words in CRITERIA.items()],
            "passage": [[text, bool(mark)] for text, mark in pieces],
            "captions": list(self.captions),
            "marks": marks[::-1] if self._reference_first() else marks,
        }

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        return static.steps_html(state["steps"]) + (
            "" if self.finished else static.rater_html(content, state)
        )


def _key(pair: Pair) -> str:
    return pair_key(id_of(pair.example), pair.spans, pair.caption, pair.reference)


def _checked(pair: Any) -> Pair:
    if isinstance(pair, Pair):
        return pair
    kinds = (str, Example, object, str, str)
    if not isinstance(pair, Sequence) or len(pair) != len(kinds) or not all(map(isinstance, pair, kinds)):
        raise InputError(
            f"{pair!r:.80} is not a pair. Give (system, example, highlights, caption, reference)."
        )
    system, example, highlights, caption, reference = pair
    return Pair(system, example, example.locate(highlights), caption, reference)


def _marks(marks: Any) -> dict[str, int]:
    if not isinstance(marks, Mapping) or set(marks) != set(CRITERIA):
        raise InputError(f"The marks are {marks!r}. Give one for each of {', '.join(CRITERIA)}.")
    return {key: whole_number(key, marks[key], MARKS[0], MARKS[-1]) for key in CRITERIA}
