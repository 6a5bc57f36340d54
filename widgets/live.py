"""What all widgets share: state that Python owns, and model calls that never hold up the kernel.

The browser sends numbered messages and Python answers with the whole state, which says how far it has read.
So the browser can show an edit at once, and knows when the state has caught up with it.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

import traitlets
from anywidget import AnyWidget
from ctrlcic_widgets.page import Page
from IPython import get_ipython

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.listening import listening
from ctrlcic_lib.models.base import Captioner, Scene

KEPT_RESULTS = 512
T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """One model call. Jobs that ask the same model the same question about the same page are equal."""

    page_number: int
    captioner_id: int
    question: Hashable


@dataclass(frozen=True)
class Call:
    """A job with the means to do it. Only the job is remembered, so old pages and scenes can be freed."""

    page: Page
    captioner: Captioner
    question: Hashable
    ask: Callable[[Scene], Any]

    @property
    def job(self) -> Job:
        return Job(self.page.number, id(self.captioner), self.question)


class _Stale(Exception):
    """Stops a model between two steps of a call that is no longer wanted."""


class Setting(traitlets.TraitType[T, T]):
    """A trait that views show. List it in `_observable`."""

    def set(self, widget: Any, value: T) -> None:
        with widget._changing():
            super().set(widget, value)


class Switch(Setting[bool]):
    default_value = False

    def validate(self, widget: Any, value: Any) -> bool:
        return check_switch(str(self.name), value)


class LiveWidget(AnyWidget):
    _content = traitlets.Dict().tag(sync=True)  # Apart from the state because it is large and seldom changes.
    _state = traitlets.Dict().tag(sync=True)
    _observable: ClassVar[tuple[str, ...]] = ()
    _page: Page

    def __init__(self) -> None:
        super().__init__()
        # Never wait for a captioner's lock while holding this one.
        self._guard = threading.RLock()
        self._is_changing = self._is_working = False
        self._last_read: dict[str, int] = {}  # For each view in a browser, its latest message.
        self._notice = ""
        self._results: dict[Job, Any] = {}
        self._failures: dict[Job, str] = {}
        self._drafts: dict[Job, Any] = {}  # What a call that is under way has to show.
        self.on_msg(self._receive)

    def to_html(self) -> str:
        """A self-contained static view. Waits for the model; its failures appear in the view."""
        while self._advance():
            pass
        return self._snapshot()

    def notify_change(self, change: Any) -> None:
        if change["name"] not in self._observable:  # `_changing` tells of those, once all is changed.
            super().notify_change(change)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        if not _someone_is_watching():
            # nbconvert prefers a widget to HTML, and a widget with no kernel would wait for ever.
            return {"text/plain": repr(self), "text/html": self.to_html()}, {}
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {**data, "text/html": self._snapshot()}, metadata

    def _describe_page(self) -> dict[str, Any]:
        return self._page.heading

    def _describe(self) -> dict[str, Any]:
        raise NotImplementedError

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        raise NotImplementedError

    def _wanted(self) -> list[Call]:
        """The calls that the present state needs, most urgent first."""
        raise NotImplementedError

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        raise NotImplementedError

    def _snapshot(self) -> str:
        with self._guard:
            return self._draw(self._content, self._state)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Make any number of changes as one, so that no view or observer sees half of them."""
        with self._guard:
            if self._is_changing:
                yield
                return
            before = {name: getattr(self, name) for name in self._observable}
            self._is_changing = True
            self._notice = ""
            self._failures.clear()
            try:
                yield
            finally:
                self._is_changing = False
                self._publish()
            after = {name: getattr(self, name) for name in self._observable}
        for name, new in after.items():
            old = before[name]
            if old is not new and (isinstance(new, Example) or old != new):
                super().notify_change(traitlets.Bunch(name=name, old=old, new=new, owner=self, type="change"))

    def _publish(self) -> None:
        with self._guard:
            if self._content.get("number") != self._page.number:
                self._content = self._describe_page()
            self._state = {
                **self._describe(),
                "page": self._page.number,
                "lastRead": dict(self._last_read),
                "notice": self._notice,
            }
            # Until a view has spoken there may be no browser, and then calls are made only on demand.
            if self._last_read and not self._is_working and self._missing():
                self._is_working = True
                threading.Thread(target=self._work, name=type(self).__name__).start()

    def _receive(self, _widget: Any, message: dict[str, Any], buffers: list[memoryview]) -> None:
        try:
            with self._changing():
                self._last_read[message["view"]] = message["number"]
                try:
                    self._handle(message, buffers)
                except Exception as error:  # Raised from a callback, it would appear nowhere.
                    self._notice = explain(error)
        except Exception as error:
            self._notice = f"An observer failed. {explain(error)}"
            self._publish()

    def _missing(self) -> list[Call]:
        with self._guard:
            calls = self._wanted()
            return [
                call for call in calls if call.job not in self._results and call.job not in self._failures
            ]

    def _work(self) -> None:
        while True:
            with self._guard:
                if self.comm is None or not self._missing():
                    self._is_working = False
                    return
            self._advance()

    def _advance(self) -> bool:
        """Take one slow step, if any is left. Choosing anew before each step is what drops stale requests."""
        missing = self._missing()
        if not missing:
            return False
        call = missing[0]
        with call.captioner.lock:
            missing = self._missing()  # The lock may have been long in coming.
            if all(other.job != call.job for other in missing):
                return True
            is_prepared = call.page.is_read_by(call.captioner)
            try:
                if is_prepared:
                    with listening(partial(self._hear, call.job)):
                        self._result(call)
                else:
                    call.page.scene(call.captioner)
            except _Stale:
                pass
            except Exception as error:  # Whatever a model raises belongs in the widget.
                failed = [call]
                if not is_prepared:
                    failed = [other for other in missing if other.captioner is call.captioner]
                with self._guard:
                    self._failures.update({other.job: explain(error) for other in failed})
        self._publish()
        return True

    def _hear(self, job: Job, caption: str | None) -> None:
        with self._guard:
            if self.comm is None or all(call.job != job for call in self._wanted()):
                raise _Stale

    def _show_draft(self, job: Job, draft: Any) -> None:
        with self._guard:
            if draft != self._drafts.get(job):
                self._drafts[job] = draft
                self._publish()

    def _result(self, call: Call) -> Any:
        """The answer to a call, waiting for the model if need be."""
        with self._guard:
            if call.job in self._results:
                return self._results[call.job]
        with call.captioner.lock:
            with self._guard:
                if call.job in self._results:
                    return self._results[call.job]
            try:
                result = call.ask(call.page.scene(call.captioner))
            except BaseException:
                with self._guard:
                    self._drafts.pop(call.job, None)
                raise
            with self._guard:
                self._drafts.pop(call.job, None)
                self._results[call.job] = result
                if len(self._results) > KEPT_RESULTS:
                    del self._results[next(iter(self._results))]
                self._publish()
        return result

    def _progress(self, call: Call) -> dict[str, str]:
        """Why a call has no result yet."""
        if call.job in self._failures:
            return {"error": self._failures[call.job]}
        return {"busy": "Writing…" if call.page.is_read_by(call.captioner) else "Reading the image and text…"}


def explain(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def whole_number(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_whole or value < lowest or (highest is not None and value > highest):
        allowed = f"{lowest} or more" if highest is None else f"from {lowest} to {highest}"
        raise InputError(f"{name} is {value!r}. Give a whole number, {allowed}.")
    return int(value)


def check_switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r}. Give True or False.")
    return value


def _someone_is_watching() -> bool:
    """Front ends offer to answer `input()`. papermill and nbconvert, where nobody could, do not."""
    kernel = getattr(get_ipython(), "kernel", None)
    # Callbacks run under a message with no such field, and only a front end sets them off.
    return kernel is not None and kernel.get_parent().get("content", {}).get("allow_stdin", True)
