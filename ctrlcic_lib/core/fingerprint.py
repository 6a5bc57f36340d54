"""A digest of a user's function or class, which changes when its code does.

It reads compiled code, since a class in a notebook has no source to read. Comments and positions do not count.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import regex

from ctrlcic_lib.core.storage import digest

# Each container as it was first seen. A function that logs its calls in a list has not changed by running.
_first_seen: dict[int, tuple[Any, str]] = {}


def fingerprint(value: Any) -> str:
    """It covers the user's own helpers and the constants that they name, but no installed library and no file."""
    return digest(_parts(value, frozenset()))


def is_ours(value: Any) -> bool:
    return _module(value).startswith("ctrlcic_lib.")


def _module(value: Any) -> str:
    return getattr(value if isinstance(value, type | FunctionType) else type(value), "__module__", None) or ""


def _is_installed(value: Any) -> bool:
    module = _module(value)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_packaged = "-packages" in file and module != "__main__"
    return is_ours(value) or is_packaged or module.partition(".")[0] in sys.stdlib_module_names


def _parts(value: Any, above: frozenset[int]) -> Iterator[Any]:
    if id(value) in above:
        return
    inner = partial(_parts, above=above | {id(value)})
    if isinstance(value, str | bytes | int | float | np.generic | PurePath | regex.Pattern | None):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple | frozenset):
        items = [digest(inner(item)) for item in value]
        yield items if isinstance(value, tuple) else sorted(items)
    elif isinstance(value, list | set | dict):
        if id(value) not in _first_seen:
            frozen = (
                frozenset(value)
                if isinstance(value, set)
                else tuple(getattr(value, "items", value.__iter__)())
            )
            _first_seen[id(value)] = value, digest(inner(frozen))
        yield _first_seen[id(value)][1]
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, *inner(value.co_consts))
    elif isinstance(value, partial):
        yield from inner((value.func, value.args, value.keywords))
    elif isinstance(value, MethodType):
        yield from inner((value.__func__, value.__self__))
    elif isinstance(value, property | staticmethod | classmethod):
        yield from inner(value.fget if isinstance(value, property) else value.__func__)
    elif isinstance(value, FunctionType) and not _is_installed(value):
        yield from inner((value.__code__, value.__defaults__, value.__kwdefaults__, *_named_by(value)))
    elif isinstance(value, type) and not _is_installed(value):
        members = (
            (name, member)
            for name, member in vars(value).items()
            if callable(member) or not name.startswith(("__", "_abc"))
        )
        yield from inner((value.__bases__, *members))
    elif not _is_installed(value):
        yield from inner((type(value), *getattr(value, "__dict__", {}).items()))
    elif hasattr(value, "__wrapped__"):  # Such as a function under functools.cache.
        yield from inner(value.__wrapped__)
    else:
        yield (
            getattr(value, "pattern", None)
            if _module(value) == "re"
            else getattr(value, "__name__", type(value).__name__)
        )


def _named_by(function: FunctionType) -> Iterator[Any]:
    """The outer values that it reads. One that it also sets is state, such as a counter."""
    codes = [function.__code__]
    read = {}
    written = set()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                written.add(step.argval)
            elif step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                read[step.argval] = function.__globals__[step.argval]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has not been set yet.
            read[name] = cell.cell_contents
    return (value for name, value in read.items() if name not in written)
