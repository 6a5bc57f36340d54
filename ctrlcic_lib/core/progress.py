"""Progress as a few plain lines, which read alike in a notebook and in a log."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


class Progress:
    """Prints at each tenth of the work, or each two minutes, but not twice in five seconds."""

    def __init__(self, label: str, total: int, done: int = 0) -> None:
        self.label, self.total = label, total
        self._first = self._printed = done
        self._start = self._printed_at = time.monotonic()
        print(f"{label}: {done}/{total}", flush=True)

    def update(self, done: int, note: str = "") -> None:
        now = time.monotonic()
        quiet = now - self._printed_at
        if done >= self.total or quiet > 120 or (quiet > 5 and done - self._printed >= self.total / 10):
            elapsed = now - self._start
            left = elapsed / max(done - self._first, 1) * (self.total - done)
            print(f"{self.label}: {done}/{self.total}, {elapsed:.0f} s, {left:.0f} s left{note}", flush=True)
            self._printed, self._printed_at = done, now


def in_batches(items: Sequence[Item], size: int, label: str) -> Iterator[list[Item]]:
    progress = Progress(label, len(items))
    for start in range(0, len(items), size):
        end = min(start + size, len(items))
        yield [items[index] for index in range(start, end)]
        progress.update(end)
