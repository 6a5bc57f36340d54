"""A kill at a chosen step, without the cost of a process."""

import os
from contextlib import contextmanager, suppress
from itertools import count

import pytest


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """From that step on no file can be moved or removed, so no clean-up runs either. Yields the steps refused."""
    steps, refused = count(), []

    def mortal(function):
        def call(*arguments, **options):
            if next(steps) >= step:
                refused.append(function.__name__)
                raise Killed
            return function(*arguments, **options)

        return call

    with suppress(Killed), pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        yield refused


def contents(folder):
    """Of each file that is not hidden, nor in a hidden folder."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
    return {file.as_posix(): (folder / file).read_bytes() for file in shown}
