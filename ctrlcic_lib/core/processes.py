"""Work shared among the processes of one launch. Outside a launch there is one process, and nothing to wait for."""

import math
import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from ctrlcic_lib.core.bars import bar

MOST_PARTS = 2000
_state = None


def join(on_cpu: bool) -> None:
    """Called by each worker before anything else. It also selects the worker's GPU."""
    from accelerate import PartialState

    global _state
    # The others wait while the first process merges their results, which is slow for a large corpus.
    _state = PartialState(cpu=on_cpu, timeout=timedelta(hours=24))


def is_worker() -> bool:
    return _state is not None


def rank() -> int:
    return _state.process_index if _state else 0


def count() -> int:
    return _state.num_processes if _state else 1


def wait() -> None:
    if _state:
        _state.wait_for_everyone()


def in_parts(
    folder: Path, total: int, batch: int, label: str, write: Callable[[list[range], Path], None]
) -> list[Path]:
    """The files, in order, that `write(batches, file)` makes for the rows up to `total`.

    Batches are the same for any number of processes, and so are results. A part outlives an interruption.
    """
    size = batch * max(math.ceil(total / batch / MOST_PARTS), 1)
    parts = {
        folder / f"{start}.part": range(start, min(start + size, total)) for start in range(0, total, size)
    }
    parts_to_write = [
        (file, rows) for file, rows in list(parts.items())[rank() :: count()] if not file.exists()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    done = total - min(sum(len(rows) for _, rows in parts_to_write) * count(), total)
    with bar(None, label, total=total, initial=done) as progress:
        for file, rows in parts_to_write:
            partial = file.with_suffix(f".{os.getpid()}")
            write([rows[start : start + batch] for start in range(0, len(rows), batch)], partial)
            partial.replace(file)
            progress.update(min(len(rows) * count(), total - progress.n))
    wait()
    return list(parts)
