"""The one cache rule: a result is reused only if its inputs, its parameters and the user's code are the same."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.fingerprint import fingerprint, is_ours
from ctrlcic_lib.core.outputs import Output, is_unfinished
from ctrlcic_lib.core.storage import digest

STAMP, FORCED = "inputs.sha256", ".forced"
WRITER = "result"
FORCE_VARIABLE = "CTRLCIC_FORCE"  # `--force` sets it to a new token, and each result is then made once more.


class Cached:
    """A folder that is current only when it is whole, and carries the digest of what it was made from.

    An input is JSON data or another `Cached`. Of `code`, only what a user wrote counts.
    Unfinished work is kept under `root`.
    """

    def __init__(self, folder: Path, *inputs: Any, root: Path, code: Any = None) -> None:
        code_digests = [] if code is None or is_ours(code) else [fingerprint(code)]
        self.folder = folder
        self.root = root
        self.key = digest([*map(_plain, inputs), *code_digests])

    @property
    def is_current(self) -> bool:
        return _read(self.folder / STAMP) == self.key and not is_unfinished(self.folder, WRITER)

    @property
    def is_due(self) -> bool:
        """Whether the stage that makes it should do so now."""
        token = os.environ.get(FORCE_VARIABLE)
        return not self.is_current or (token is not None and _read(self.folder / FORCED) != token)

    @contextmanager
    def building(self) -> Iterator[tuple[Path, Path]]:
        """A draft that replaces the result if the block ends well, and a folder for checkpoints that outlives a kill.

        The first process's draft is kept.
        """
        folder = self.folder
        token = os.environ.get(FORCE_VARIABLE, "")
        checkpoints = self.root / "checkpoints" / f"{folder.parent.name}-{folder.name}-{self.key[:12]}{token}"
        draft = folder.with_name(f".{folder.name}.draft{processes.rank()}")
        _remove(draft)
        draft.mkdir(parents=True)
        checkpoints.mkdir(parents=True, exist_ok=True)
        yield draft, checkpoints
        processes.wait()
        if processes.rank() == 0:
            if token:
                (draft / FORCED).write_text(token)
            (draft / STAMP).write_text(self.key)
            output = Output(folder, WRITER)
            with output.writing("set aside") as new:
                self.make_way(output, draft)
                for path in draft.iterdir():
                    shutil.move(path, new)
        _remove(draft, checkpoints)
        processes.wait()

    def make_way(self, output: Output, draft: Path) -> None:
        """A result from before there were records: its stamps and arrays hold nobody's work."""
        if not output.written and (self.folder / STAMP).exists():
            for name in (STAMP, FORCED, *(file.name for file in draft.glob("*.npy"))):
                output.adopt(name)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.key if isinstance(value, Cached) else value


def _read(file: Path) -> str | None:
    return file.read_text() if file.exists() else None


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
