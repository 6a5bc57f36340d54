"""The one cache rule: a result is reused only if its inputs, its parameters and the user's code are the same."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.fingerprint import fingerprint, is_ours
from ctrlcic_lib.core.storage import digest

STAMP = "inputs.sha256"
FORCE_VARIABLE = "CTRLCIC_FORCE"  # `--force` sets it to a new token, and each result is then made once more.


class Cached:
    """A folder that is whole or absent, and carries the digest of what it was made from.

    An input is JSON data or another `Cached`. Of `code`, only what a user wrote counts.
    Unfinished work is kept under `root`.
    """

    def __init__(self, folder: Path, *inputs: Any, root: Path, code: Any = None) -> None:
        own = [] if code is None or is_ours(code) else [fingerprint(code)]
        self.folder, self.root, self.key = folder, root, digest([*map(_plain, inputs), *own])

    @property
    def is_current(self) -> bool:
        return _read(self.folder / STAMP) == self.key

    @property
    def is_due(self) -> bool:
        """Whether the stage that makes it should do so now."""
        token = os.environ.get(FORCE_VARIABLE)
        return not self.is_current or (token is not None and _read(self.folder / ".forced") != token)

    @contextmanager
    def building(self) -> Iterator[tuple[Path, Path]]:
        """A draft that replaces the folder if the block ends well, and a folder for checkpoints that outlives a kill.

        The first process's draft is kept.
        """
        folder, token = self.folder, os.environ.get(FORCE_VARIABLE, "")
        checkpoints = self.root / "checkpoints" / f"{folder.parent.name}-{folder.name}-{self.key[:12]}{token}"
        draft, old = (
            folder.with_name(f".{folder.name}.{name}{processes.rank()}") for name in ("draft", "old")
        )
        _remove(draft, old)
        draft.mkdir(parents=True)
        checkpoints.mkdir(parents=True, exist_ok=True)
        yield draft, checkpoints
        processes.wait()
        if processes.rank() == 0:
            if token:
                (draft / ".forced").write_text(token)
            (draft / STAMP).write_text(self.key)
            if folder.exists():
                folder.rename(old)  # Half deleted, it could still hold its stamp.
            draft.rename(folder)
        _remove(draft, old, checkpoints)
        processes.wait()


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.key if isinstance(value, Cached) else value


def _read(file: Path) -> str | None:
    return file.read_text() if file.exists() else None


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
