"""What the annotator and the rater share: a place in a list of tasks, some of which are done."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from html import escape
from typing import Any, ClassVar

from ctrlcic_widgets import static
from ctrlcic_widgets.live import whole_number

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.study.catalogue import Catalogue
from ctrlcic_lib.study.status import CLAIMED, DRAFT, EDITED, MISSING, SKIPPED, TAKEN, TO_DO

_LOOSE_ENDS = (DRAFT, EDITED, SKIPPED)
_MOVES = ("back", "next", "skip", "review")
_NAMESAKE = "Another widget is in use under this name. The work of both is kept, but give each person a name."


class Stepper:
    _done: ClassVar[str]  # What the tally calls a task that is done.
    _catalogue: Catalogue
    _statuses: list[str]
    _position = 0
    _changing: Callable[[], AbstractContextManager[None]]

    @property
    def position(self) -> int:
        """The index of the task shown. Once none is left, the number of tasks."""
        return self._position

    @position.setter
    def position(self, position: int) -> None:
        with self._changing():
            self._go(whole_number("position", position, 0, len(self._statuses) - 1))

    @property
    def finished(self) -> bool:
        """Whether nothing new is left. Some tasks may have been skipped."""
        return self._position == len(self._statuses)

    def back(self) -> None:
        """Show the task before this one, as it was left."""
        self.position = max(self._position - 1, 0)

    def next(self) -> None:
        """Show the task after this one, done or not. After the last comes the first that is still to do."""
        with self._changing():
            if self._position + 1 < len(self._statuses):
                self._go(self._position + 1)
            else:
                self._advance_from(self._position)

    def review(self) -> None:
        """Show the next task that was skipped, or begun or edited and not submitted."""
        with self._changing():
            self._advance_from(self._position, _LOOSE_ENDS if self._loose_ends() else TO_DO)

    def _read_statuses(self) -> list[str]:
        raise NotImplementedError

    def _show(self, position: int | None) -> None:
        raise NotImplementedError

    def _open_at(self, interrupted: int | None) -> None:
        """Where the person was in the middle of a task, else at the first that is still to do."""
        if interrupted is None:
            self._advance_from(-1)
        else:
            self._go(interrupted)

    def _go(self, position: int) -> None:
        self._show(position if position < len(self._catalogue.examples) else None)
        self._position = position
        self._statuses = self._read_statuses()

    def _advance_from(self, position: int, wanted: tuple[str, ...] = TO_DO) -> None:
        """To the next task that is still to do, or round to the first."""
        while left := [row for row, status in enumerate(self._read_statuses()) if status in wanted]:
            chosen = min(left, key=lambda row: (row <= position, row))
            if not self._catalogue.has_changed(chosen):
                return self._go(chosen)
        return self._go(len(self._catalogue.examples))

    def _loose_ends(self) -> int:
        return sum(status in _LOOSE_ENDS for status in self._statuses)

    def _move(self, kind: str) -> bool:
        """Whether a browser's message was one of the bar's moves."""
        if kind in _MOVES:
            getattr(self, kind)()
        return kind in _MOVES

    def _check_unfinished(self) -> None:
        if self.finished:
            raise InputError("Nothing is left to do. Go back, or set position, to change an answer.")

    def _describe_steps(self, name: str, done: str, has_namesake: bool) -> dict[str, Any]:
        counts = Counter(self._statuses)
        others = [
            f"{counts[kind]} {kind}"
            for kind in (DRAFT, SKIPPED, TAKEN, CLAIMED, MISSING, EDITED)
            if counts[kind]
        ]
        end = "All done" if counts.keys() <= {done, TAKEN} else "Nothing new is left"
        return {
            "place": end if self.finished else f"{self._position + 1} of {len(self._statuses)}",
            "tally": " · ".join([f"{name}: {counts[done] + counts[EDITED]} {self._done}", *others]),
            "badge": "" if self.finished else self._statuses[self._position],
            "first": self._position == 0,
            "finished": self.finished,
            "looseEnds": self._loose_ends(),
            "notes": [*self._catalogue.notes, _NAMESAKE] if has_namesake else self._catalogue.notes,
        }


def steps_html(steps: dict[str, Any]) -> str:
    return static.steps_html(steps) + "".join(f"<p>{escape(note)}</p>" for note in steps["notes"])


def check_name(role: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{role} is {name!r}. Give a name, which keeps each person's work apart in the log.")
    return name.strip()
