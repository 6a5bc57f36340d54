"""Files that are whole or absent, and the digests that say whether they are still current."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctrlcic_lib.core import processes
from ctrlcic_lib.core.errors import InputError

FORMAT_VERSION = 1  # Of every JSON file in a run or model folder.
STAMP = "inputs.sha256"


def digest(parts: Iterable[Any]) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_versioned(path: Path, content: dict[str, Any]) -> None:
    write_text(
        path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, ensure_ascii=False) + "\n"
    )


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or is not a ctrlcic file. Restore it or make it again."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade ctrlcic."
        )
    return content


def stamp_of(folder: Path) -> str | None:
    """The digest of the inputs that a finished folder was made from."""
    return (folder / STAMP).read_text() if (folder / STAMP).exists() else None


@contextmanager
def building(folder: Path, stamp: str) -> Iterator[Path]:
    """A draft folder that replaces `folder` once the block has ended well. The first process's is kept."""
    draft, old = (folder.with_name(f".{folder.name}.{name}{processes.rank()}") for name in ("draft", "old"))
    for leftover in (draft, old):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    processes.wait()
    if processes.rank() == 0:
        (draft / STAMP).write_text(stamp)
        if folder.exists():
            folder.rename(old)  # Half deleted, it could still hold its stamp.
        draft.rename(folder)
    for leftover in (draft, old):
        shutil.rmtree(leftover, ignore_errors=True)
    processes.wait()
