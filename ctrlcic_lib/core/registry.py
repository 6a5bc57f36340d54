"""The one list of methods, scorers, metrics and systems. Ours enter it as a user's do."""

import inspect
import warnings
from functools import partial
from typing import Any, NamedTuple

import regex

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.fingerprint import fingerprint, is_ours

KINDS = ("method", "completer", "scorer", "metric", "system")


class Entry(NamedTuple):
    name: str
    label: str  # What tables call it.
    value: Any


_entries: dict[tuple[str, str], Entry] = {}


def register(
    value: Any = None, *, name: str | None = None, label: str | None = None, kind: str | None = None
) -> Any:
    """Give a controller, scorer, metric or captioning function a name that parameters can use. Also a decorator.

    A function of (caption, example, phrases) is a metric, one of (example, words) a scorer, and one of
    (example, phrases) a system. `kind` says which, where its arguments have other names.
    """
    if value is None:
        return partial(register, name=name, label=label, kind=kind)
    name = name or name_of(value)
    if not isinstance(name, str) or not regex.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"{name!r} cannot be a name. Give one of letters, digits and _, as in name='mine'.")
    if kind not in (None, *KINDS):
        raise InputError(f"There is no kind {kind!r}. {did_you_mean(str(kind), KINDS)}")
    kinds = [kind] if kind else _kinds_of(value)
    for entry_kind in kinds:
        rivals = [entry_kind] if entry_kind in ("metric", "scorer") else ["method", "completer", "system"]
        if any(is_ours(entry.value) for entry in entries(*rivals) if entry.name == name):
            if len(rivals) > 1:  # Model folders and cached captions go by these names.
                raise InputError(f"{name!r} is the name of one of ctrlcic's own models. Choose another.")
            warnings.warn(f"Your {entry_kind} {name!r} takes the place of ctrlcic's own.", stacklevel=2)
        _entries[entry_kind, name] = Entry(name, label or name, value)
    fingerprint(value)  # Before it has run, and filled any list or cache of its own.
    return value


def entries(*kinds: str) -> list[Entry]:
    """In the order in which they were registered."""
    return [entry for (kind, _), entry in _entries.items() if kind in kinds]


def names(*kinds: str) -> list[str]:
    return [entry.name for entry in entries(*kinds)]


def resolve(given: Any, *kinds: str) -> Entry:
    """The entry of a name, or one for an object. A class is made into an instance."""
    if isinstance(given, str):
        matching = [entry for entry in entries(*kinds) if entry.name == given]
        if not matching:
            raise InputError(f"There is no {kinds[0]} {given!r}. {did_you_mean(given, names(*kinds))}")
    else:
        matching = [entry for entry in entries(*kinds) if entry.value is given or entry.value is type(given)]
    entry = matching[0] if matching else Entry(name_of(given), name_of(given), given)
    value = entry.value if isinstance(given, str) else given
    return entry._replace(value=value() if isinstance(value, type) else value)


def label_of(name: str, *kinds: str) -> str:
    return next(
        (entry.label for entry in entries(*kinds or ("method", "system")) if entry.name == name), name
    )


def name_of(value: Any) -> str:
    return getattr(value, "__name__", None) or (
        name_of(value.func) if isinstance(value, partial) else type(value).__name__
    )


def _kinds_of(value: Any) -> list[str]:
    if kind := getattr(value, "registry_kind", None):
        return [kind]
    parameters = inspect.signature(value).parameters.values() if callable(value) else []
    needed = [
        parameter.name
        for parameter in parameters
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]
    if len(needed) == 3:
        return ["metric"]
    if len(needed) == 2:
        return {"words": ["scorer"], "phrases": ["system"]}.get(needed[1], ["scorer", "system"])
    raise InputError(
        f"Cannot register {name_of(value)}. Give a Controller, or a function of (example, words), "
        "(example, phrases) or (caption, example, phrases)."
    )
