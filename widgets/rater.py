"""The rating widget: figure 5 of Ctrl-CIC."""

import random
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ctrlcic_widgets import assets, static
from ctrlcic_widgets.live import Call, LiveWidget, whole_number
from ctrlcic_widgets.page import Page
from ctrlcic_widgets.stepping import Stepper, check_name, steps_html

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import digest
from ctrlcic_lib.display.markup import painted
from ctrlcic_lib.evaluation.judge.criteria import CRITERIA, MARKS, Pair, coin
from ctrlcic_lib.study.catalogue import Catalogue
from ctrlcic_lib.study.identity import identities
from ctrlcic_lib.study.rating_drafts import Draft, Marks, drop_draft, read_drafts, save_draft
from ctrlcic_lib.study.ratings import pair_key
from ctrlcic_lib.study.status import DRAFT, EDITED, MISSING, RATED, SKIPPED
from ctrlcic_lib.study.store import Row, StudyLog


class CaptionRater(Stepper, LiveWidget):
    """Marks for pairs of captions. The browser is never told who wrote either.

    Each of `pairs` is (system, example, highlights, caption, reference). Each rater gets an order of their own, of
    the pairs and within each.
    """

    _esm = assets.script("stepping", "rater")
    _css = assets.style_sheet("rater", "stepping")
    _observable = ("position",)
    _done = RATED

    def __init__(self, pairs: Sequence[Any], *, log: str | Path, rater: str, seed: int = 0) -> None:
        self._log = StudyLog(log)
        self._rater = check_name("rater", rater)
        self._seed = seed
        checked = list(map(_checked, pairs))
        # Two systems that wrote the same caption make one pair.
        by_key = {
            (pair_key(identity.id, pair.spans, pair.caption, pair.reference), identity.picture): pair
            for pair, identity in zip(checked, identities(pair.example for pair in checked), strict=True)
        }
        if not by_key:
            raise InputError("There are no pairs to rate. Give at least one.")
        order = random.Random(f"{seed} {self._rater}").sample(sorted(by_key), len(by_key))
        self._keys = [key for key, _ in order]
        self._pairs = [by_key[task] for task in order]
        # What a draft is kept under: the texts and the picture.
        self._tasks = [digest(task) for task in order]
        self._catalogue = Catalogue(self._log, [pair.example for pair in self._pairs], self._log.ratings)
        self._has_namesake = False
        self._statuses: list[str] = []
        self._saved: Row | None = None  # The rating of the pair on show, when it was shown.
        self._written: set[int] = set()
        self._unsubmitted: dict[int, Marks] = {}  # By position, the marks of A and B.
        self._skipped: set[int] = set()
        self._page = Page(Example())
        super().__init__()
        with self._changing():
            self._open_at(self._restore_drafts())

    @property
    def captions(self) -> tuple[str, str]:
        """Captions A and B, as shown."""
        self._check_unfinished()
        return self._pairs[self._position].shown(self._reference_first(self._position))

    def rate(self, a: Mapping[str, int], b: Mapping[str, int]) -> None:
        """Save marks from 1 to 5 for CR, HR, IC and OQ of each caption, and go on."""
        with self._changing():
            self._check_unfinished()
            pair = self._pairs[self._position]
            first = self._reference_first(self._position)
            marks = [_marks(a), _marks(b)]
            rating = {
                "rater": self._rater,
                "pair": self._keys[self._position],
                "reference_first": first,
                "caption_marks": marks[first],
                "reference_marks": marks[not first],
                "time": time.time(),
            }
            texts = {name: getattr(pair, name) for name in ("system", "spans", "caption", "reference")}
            replacing = self._saved["id"] if self._saved else None
            latest = self._ratings()[self._position]
            with self._log.transaction():
                number = self._log.record_rating(
                    self._catalogue.enter(self._position), rating | texts, replacing
                )
                self._catalogue.keep_shown()
                drop_draft(self._log, self._rater, self._tasks[self._position])
            self._has_namesake |= latest != self._saved
            self._written.add(number)
            self._unsubmitted.pop(self._position, None)
            self._advance_from(self._position)

    def skip(self) -> None:
        """Go on without submitting. The pair comes back with `review`, or when the widget is next opened."""
        with self._changing():
            self._check_unfinished()
            self._skipped.add(self._position)
            self._advance_from(self._position)

    def _restore_drafts(self) -> int | None:
        """Returns the position of the last one, unless a rating has been submitted since."""
        positions = {task: position for position, task in enumerate(self._tasks)}
        last_rated = max((rating["time"] for rating in self._ratings() if rating), default=0.0)
        interrupted = None
        for task, draft in read_drafts(self._log, self._rater).items():
            position = positions.get(task)
            if position is not None:
                self._unsubmitted[position] = self._swapped(position, draft.marks)
                interrupted = position if draft.time >= last_rated else None
        return interrupted

    def _swapped(self, position: int, marks: Marks) -> Marks:
        """From the order on screen to the caption's and then the reference's, or back."""
        return marks[::-1] if self._reference_first(position) else marks

    def _reference_first(self, position: int) -> bool:
        return coin(self._seed, self._rater, self._keys[position])

    def _ratings(self) -> list[Row | None]:
        """For each pair. Where this name has several: the one written here, else the latest."""
        by_pair = {
            (row["example"], pair_key("", row["spans"], row["caption"], row["reference"])): row
            for row in sorted(self._log.ratings(), key=lambda row: row["id"] in self._written)
            if row["rater"] == self._rater
        }
        return [
            by_pair.get((id_, pair_key("", pair.spans, pair.caption, pair.reference)))
            for id_, pair in zip(self._catalogue.log_ids(), self._pairs, strict=True)
        ]

    def _as_shown(self, position: int, rating: Row | None) -> Marks:
        marks = [rating["caption_marks"], rating["reference_marks"]] if rating else [{}, {}]
        return self._swapped(position, marks)

    def _status(self, position: int, rating: Row | None) -> str:
        if rating:
            saved = self._as_shown(position, rating)
            return RATED if self._unsubmitted.get(position, saved) == saved else EDITED
        if position in self._skipped:
            return SKIPPED
        if position in self._catalogue.missing:
            return MISSING
        return DRAFT if position in self._unsubmitted else ""

    def _read_statuses(self) -> list[str]:
        return [self._status(position, rating) for position, rating in enumerate(self._ratings())]

    def _show(self, position: int | None) -> None:
        example = Example() if position is None else self._catalogue.show(position)
        self._page = Page(example)
        self._saved = None if position is None else self._ratings()[position]

    def _wanted(self) -> list[Call]:
        return []

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["page"] != self._page.number:
            return
        if message["kind"] == "submit":
            self.rate(*message["marks"])
        elif message["kind"] == "mark":
            self._unsubmitted[self._position] = message["marks"]
            draft = Draft(self._swapped(self._position, message["marks"]), time.time())
            save_draft(self._log, self._rater, self._tasks[self._position], draft)
            if self._saved:
                self._statuses[self._position] = self._status(self._position, self._saved)
        else:
            self._move(message["kind"])

    def _describe(self) -> dict[str, Any]:
        steps = self._describe_steps(self._rater, RATED, self._has_namesake)
        if self.finished:
            return {"steps": steps}
        pair = self._pairs[self._position]
        pieces = painted(pair.example.section_text, [(span, "marked") for span in pair.spans])
        return {
            "steps": steps,
            "criteria": [[key, *words] for key, words in CRITERIA.items()],
            "passage": [[text, bool(mark)] for text, mark in pieces],
            "captions": list(self.captions),
            "marks": self._unsubmitted.get(self._position) or self._as_shown(self._position, self._saved),
        }

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        return steps_html(state["steps"]) + ("" if self.finished else static.rater_html(content, state))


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
