"""Following a search from outside: to show its words as they come, or to stop it between steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Gets the best caption so far, or None from other work. It may raise.
Listener = Callable[[str | None], None]
_listener = ContextVar[Listener]("listener", default=lambda caption: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """For this thread alone."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def tell(caption: str | None) -> None:
    _listener.get()(caption)
