"""What the annotator and the rater share: a place in a list of tasks, some of which are done."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ctrlcic_widgets.live import whole_number

from ctrlcic_lib.core.errors import InputError


class Stepper:
    _count: int
    _position: int
    _changing: Callable[[], AbstractContextManager[None]]

    @property
    def position(self) -> int:
        """The index of the task shown. Once none is left, the number of tasks."""
        return self._position

    @position.setter
    def position(self, position: int) -> None:
        with self._changing():
            self._go(whole_number("position", position, 0, self._count - 1))

    @property
    def finished(self) -> bool:
        return self._position == self._count

    def back(self) -> None:
        """Show the task before this one, with what was saved for it."""
        self.position = max(self._position - 1, 0)

    def _open_positions(self) -> list[int]:
        raise NotImplementedError

    def _show(self, position: int) -> None:
        raise NotImplementedError

    def _go(self, position: int) -> None:
        self._show(position)
        self._position = position

    def _advance_from(self, position: int) -> None:
        """To the next open task, or round to the first."""
        left = self._open_positions()
        self._go(next((later for later in left if later > position), left[0] if left else self._count))

    def _check_unfinished(self) -> None:
        if self.finished:
            raise InputError("Nothing is left to do. Go back, or set position, to change an answer.")

    def _describe_steps(self, tally: str, badge: str) -> dict[str, Any]:
        place = "All done" if self.finished else f"{self._position + 1} of {self._count}"
        return {
            "place": place,
            "tally": tally,
            "badge": badge,
            "first": self._position == 0,
            "finished": self.finished,
        }


def check_name(role: str, name: Any) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{role} is {name!r}. Give a name, which keeps each person's work apart in the log.")
    return name.strip()
