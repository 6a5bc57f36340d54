"""Python files that register a user's own methods, scorers, metrics and systems."""

import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ctrlcic_lib.core import registry
from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.fingerprint import fingerprint
from ctrlcic_lib.core.storage import digest

_loaded: dict[Path, bytes] = {}


def load_plugins(paths: Iterable[Path]) -> None:
    """Run each file once, and again if it has changed."""
    for path in paths:
        if not path.is_file():
            nearby = (file.name for file in path.parent.glob("*.py"))
            raise InputError(f"There is no plugin at {path}. {did_you_mean(path.name, nearby)}")
        source = path.read_bytes()
        if _loaded.get(path) == source:
            continue
        module = ModuleType(f"ctrlcic_plugin_{digest([str(path)])[:8]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # For the files beside it.
        try:
            # Not imported: Python's cache of compiled files can miss an edit made within a second.
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            raise InputError(f"The plugin {path} failed: {type(error).__name__}: {error}") from error
        _loaded[path] = source
        for entry in registry.entries(*registry.KINDS):
            fingerprint(entry.value)  # As it is before it has run.
