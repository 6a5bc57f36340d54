"""Files that are whole or absent, and carry their format version."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ctrlcic_lib.core.errors import InputError

FORMAT_VERSION = 1  # Of every JSON file in a run or model folder.


def cache_folder() -> Path:
    return Path(os.environ.get("CTRLCIC_CACHE") or platformdirs.user_cache_dir("ctrlcic")).absolute()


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
