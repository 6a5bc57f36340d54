"""What is kept between reads: the hashes of images that decoded, and images that came embedded."""

import hashlib
import os
import sqlite3
import time
import warnings
from typing import Self

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import cache_folder, replacing
from ctrlcic_lib.data.images import load_image

# File times tick as slowly as every two seconds, so a newer file could still change unnoticed.
SETTLED_SECONDS = 2.0
_SCHEMA = "CREATE TABLE IF NOT EXISTS images (path BLOB PRIMARY KEY, stamp TEXT, hash TEXT)"


def unpack_image(content: bytes) -> str:
    """The path of a file that holds `content`, so that embedded images need no special case later."""
    name = hashlib.sha256(content).hexdigest()[:32]
    path = cache_folder() / "embedded" / name[:2] / name
    try:
        if not path.is_file() or path.read_bytes() != content:
            with replacing(path) as partial:
                partial.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"Cannot unpack the image: {error}. Set CTRLCIC_CACHE to a writable folder."
        ) from error
    return str(path)


class ImageHashes:
    """Content hashes of image files. A file is decoded in full when it is new or has changed."""

    def __enter__(self) -> Self:
        self._unsaved: list[tuple[bytes, str, str]] = []
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(cache_folder() / "images.sqlite", timeout=30)
            self._database.execute(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            self._do_without_cache(error)
        return self

    def __exit__(self, *exception: object) -> None:
        self._save()
        self._database.close()

    def of(self, path: str) -> str:
        """Raises InputError for a file that `load_image` refuses."""
        try:
            status = os.stat(path)
        except OSError as error:
            raise InputError(f"Cannot read the image {path}: {error.strerror}.") from error
        key = os.fsencode(path)
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        query = "SELECT hash FROM images WHERE path = ? AND stamp = ?"
        if known := self._database.execute(query, (key, stamp)).fetchone():
            return known[0]
        is_settled = time.time() - max(status.st_mtime, status.st_ctime) > SETTLED_SECONDS
        load_image(path)
        with open(path, "rb") as file:
            content_hash = hashlib.file_digest(file, "sha256").hexdigest()
        if is_settled:
            self._unsaved.append((key, stamp, content_hash))
        if len(self._unsaved) >= 500:
            self._save()
        return content_hash

    def _save(self) -> None:
        """Writes in short bursts, so that other readers are not locked out."""
        try:
            with self._database:
                self._database.executemany("REPLACE INTO images VALUES (?, ?, ?)", self._unsaved)
        except sqlite3.Error as error:
            self._database.close()
            self._do_without_cache(error)
        self._unsaved.clear()

    def _do_without_cache(self, error: Exception) -> None:
        warnings.warn(
            f"Cannot use the cache in {cache_folder()} ({error}), so every read decodes every image. "
            "Delete that folder, or set CTRLCIC_CACHE to another.",
            stacklevel=2,
        )
        self._database = sqlite3.connect("")
        self._database.execute(_SCHEMA)
