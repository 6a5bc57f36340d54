"""Converted models: made once, kept in the cache, and run."""

import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.pretrained import revision_of
from ctrlcic_lib.core.storage import cache_folder, digest

KEPT_BYTES = 5e9  # A sweep converts a model for each of its settings.
LOADING_SECONDS = 1800  # A copy that was asked for since then may belong to a model that is still loading.


def converted(backbone: str, weights: Sequence[Path], part: str, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills for this part of a backbone, under these trained weights."""
    local = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in Path(backbone).glob("*")]
    # Missing weights are for `write` to report.
    sources = [*filter(Path.is_file, weights), *sorted(Path(__file__).parent.glob("*.py"))]
    key = digest([part, backbone, revision_of(backbone), sorted(local), *map(Path.read_bytes, sources)])
    folder = _shelf() / key[:24]
    try:
        if not folder.exists():
            _make_room(folder.parent)
            with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
                draft = Path(scratch, "draft")
                draft.mkdir()
                with torch.autocast("cpu", enabled=False):  # The copy outlasts a caller's work in bf16.
                    write(draft)
                draft.rename(folder)
        os.utime(folder)
    except OSError as error:
        if not folder.exists():  # Otherwise another process was quicker.
            raise InputError(
                f"Cannot store the 8-bit copy of {backbone}: {error}. Set CTRLCIC_CACHE to a folder with room."
            ) from error
    return folder


def _shelf() -> Path:
    shelf = cache_folder() / "runtime"
    with suppress(OSError):
        shelf.mkdir(parents=True, exist_ok=True)
    if os.access(shelf, os.W_OK):
        return shelf
    warnings.warn(
        f"Cannot write to {shelf}, so models are converted at every start. Set CTRLCIC_CACHE to another folder.",
        stacklevel=1,
    )
    return Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def _make_room(shelf: Path) -> None:
    """What was used longest ago goes first. A model has several parts, and any process may be loading one."""
    total = 0
    with suppress(FileNotFoundError):  # Another process is converting or clearing too.
        for folder in sorted(shelf.iterdir(), key=os.path.getmtime, reverse=True):
            total += sum(file.stat().st_size for file in folder.rglob("*.*"))
            if total > KEPT_BYTES and time.time() - folder.stat().st_mtime > LOADING_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def damaged(file: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot load {file}: {str(error).rstrip('.')}. Delete its folder, and it is made again."
    )


class Session:
    """One graph. It takes its inputs in the order in which they were declared."""

    def __init__(self, file: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Its official builds report their use otherwise.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False
        options.log_severity_level = 4  # Errors are raised too.
        # Sessions and PyTorch take turns on the same cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no common class.
            raise damaged(file, error) from error
        self._names = [declared.name for declared in self._session.get_inputs()]

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        arrays = (value.detach().numpy() if isinstance(value, torch.Tensor) else value for value in inputs)
        return self._session.run(None, dict(zip(self._names, arrays, strict=True)))
