"""The one rule for every writer: replace only what the product wrote and nobody has changed since.

A hidden file beside the files records their digests. New files are drafted in full, and only then moved into place.
"""

import hashlib
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import digest, read_versioned, write_versioned

HIDDEN = ".ctrlcic-"  # Opens the names of records, drafts and locks.
WAIT_SECONDS = 60


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Output:
    """The files that one writer keeps in one folder, each known by its path from there.

    A writer never takes another's file for its own. `name` tells apart several outputs of one writer.
    """

    def __init__(self, folder: Path, writer: str, name: str = "") -> None:
        self.folder = folder
        key = f"{writer}-{digest([name])[:12]}" if name else writer
        self._record, self._pending, self._draft, self._lock = (
            folder / f"{HIDDEN}{key}.{part}" for part in ("written", "pending", "draft", "lock")
        )
        self.written: dict[str, str] = _read_record(self._record)["files"]
        self.originals: dict[str, str] = {}  # Of the new files that are copies.
        self._reused: dict[str, str | None] = {}

    def is_unchanged(self, name: str) -> bool:
        return name in self.written and file_digest(self.folder / name) == self.written[name]

    def adopt(self, name: str, content_digest: str | None = None) -> None:
        """Let a file be replaced, where the caller has made sure that nothing in it will be lost."""
        content_digest = content_digest or file_digest(self.folder / name)
        if content_digest:
            self.written[name] = content_digest

    def reuse(self, name: str) -> None:
        """The new output needs a file that is there already. If it is the user's, it stays theirs."""
        self._reused[name] = self.written.get(name)

    @contextmanager
    def writing(self, others: Literal["refuse", "set aside"]) -> Iterator[Path]:
        """An empty folder, whose files take the place of the earlier output if the block ends well.

        `others` is what happens where a file in the way is not this writer's, or has been changed.
        """
        with self._locked():
            self._finish()
            self.written = _read_record(self._record)["files"]
            shutil.rmtree(self._draft, ignore_errors=True)
            self._draft.mkdir()
            try:
                yield self._draft
                self._commit(others)
            finally:
                if not self._pending.exists():
                    shutil.rmtree(self._draft, ignore_errors=True)
            self._finish()

    def give_up_unless_placed(self, name: str) -> None:
        """Drop an interrupted write that had not reached `name`, since that file may have been edited meanwhile."""
        if (self._draft / name).exists():
            self._pending.unlink(missing_ok=True)

    def _commit(self, others: str) -> None:
        """Once the plan is on disk, anyone can finish it."""
        drafted = (
            path for path in self._draft.rglob("*") if path.is_file() and not path.name.startswith(HIDDEN)
        )
        new = {path.relative_to(self._draft).as_posix(): file_digest(path) for path in drafted}
        shared: dict[str, str] = {}  # Two exports can use one copy of a picture.
        for record in set(self.folder.glob(f"{HIDDEN}*.written")) - {self._record}:
            shared |= _read_record(record)["files"]
        outdated = sorted(self.written.keys() - new.keys() - self._reused.keys() - shared.keys())
        for name in (*new, *outdated):
            path = self.folder / name
            if path.is_dir():
                raise InputError(f"{path} is a folder. Move it, or choose another path.")
            if others == "refuse" and file_digest(path) not in (None, self.written.get(name), new.get(name)):
                reason = (
                    "has been changed since it was written" if name in self.written else "holds other work"
                )
                raise InputError(f"{path} {reason}, which would be lost. Move it, or choose another path.")
        reused = {name: known or shared.get(name) for name, known in self._reused.items()}
        files = {name: known for name, known in (reused | new).items() if known}
        plan = {"files": files, "originals": self.originals, "earlier": self.written}
        write_versioned(self._pending, plan | {"new": sorted(new, key=_placing_order), "outdated": outdated})

    def _finish(self) -> None:
        if not self._pending.exists():
            return
        plan = read_versioned(self._pending)
        waiting = [name for name in plan["new"] if (self._draft / name).exists()]
        for name in filter(_is_inside, (*waiting, *plan["outdated"])):
            path = self.folder / name
            if file_digest(path) not in (None, plan["earlier"].get(name), plan["files"].get(name)):
                set_aside(path)
            if (self._draft / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                (self._draft / name).replace(path)
            else:
                path.unlink(missing_ok=True)
        write_versioned(self._record, {"files": plan["files"], "originals": plan["originals"]})
        self.written = plan["files"]
        self._pending.unlink()
        shutil.rmtree(self._draft, ignore_errors=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock, timeout=WAIT_SECONDS).acquire()
        except Timeout:
            raise InputError(f"Another command is writing to {self.folder}. Wait for it to end.") from None
        with lock:
            try:
                yield
            finally:
                with suppress(OSError):  # On Windows, filelock removes it itself.
                    self._lock.unlink()


@contextmanager
def output_file(path: Path, writer: str, others: Literal["refuse", "set aside"]) -> Iterator[Path]:
    """A path to write to, for an output of one file."""
    with Output(path.parent, writer, path.name).writing(others) as draft:
        yield draft / path.name


def set_aside(path: Path) -> Path:
    """Keep a file under a name that no reader takes for a corpus."""
    names = (path.with_name(f"{path.name}.earlier-{number}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    warnings.warn(f"{path} may hold changes of yours, so it is kept as {kept.name}.", stacklevel=2)
    return kept


def is_unfinished(folder: Path, writer: str = "*") -> bool:
    """Whether a writer was stopped while it moved its files in, so that old and new ones are mixed."""
    return any(folder.glob(f"{HIDDEN}{writer}.pending"))


def finish(folder: Path, below: bool = False) -> None:
    """Move in the rest of what any stopped writer had drafted in `folder`, and with `below` in its subfolders."""
    for pending in list((folder.rglob if below else folder.glob)(f"{HIDDEN}*.pending")):
        output = Output(pending.parent, pending.stem.removeprefix(HIDDEN))
        with output._locked():
            output._finish()


def copies_in(folder: Path) -> dict[Path, Path]:
    """The original of each unchanged copy that a writer has made in `folder` or below it."""
    copies = {}
    for file in folder.rglob(f"{HIDDEN}*.written"):
        record = _read_record(file)
        parent = file.parent
        for name, original in record["originals"].items():
            if name in record["files"] and file_digest(parent / name) == record["files"][name]:
                copies[(parent / name).resolve()] = (parent / original).resolve()
    return copies


def _read_record(file: Path) -> dict[str, Any]:
    """Without a readable record every file counts as the user's, which loses nothing."""
    with suppress(FileNotFoundError, NotADirectoryError, InputError):
        return {"files": {}, "originals": {}} | read_versioned(file)
    return {"files": {}, "originals": {}}


def _placing_order(name: str) -> tuple[bool, bool, str]:
    """Pictures in subfolders come before the table that names them, and hidden notes on that table after it."""
    return "/" not in name, name.startswith("."), name


def _is_inside(name: str) -> bool:
    """A record can come with a folder from elsewhere, and must not reach beyond it."""
    return not Path(name).anchor and ".." not in Path(name).parts
