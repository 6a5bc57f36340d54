"""The annotation widget: a completer that steps through a corpus and logs the work."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ctrlcic_widgets import assets, static
from ctrlcic_widgets.completer import CaptionCompleter
from ctrlcic_widgets.live import Call
from ctrlcic_widgets.page import Page, check_example
from ctrlcic_widgets.stepping import Stepper, check_name

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data.corpus import read_corpus
from ctrlcic_lib.models.base import Captioner, Request
from ctrlcic_lib.study.export import export
from ctrlcic_lib.study.store import StudyLog, id_of


class _Unaided(Captioner):
    name = "no model"
    note = "There are no suggestions."

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        return [[""] for _ in requests]


class CaptionAnnotator(Stepper, CaptionCompleter):
    """Captions `examples`, a corpus or its path, one by one. It opens where `annotator` left off in `log`.

    With `overlap=False`, examples that someone else has captioned are passed over.
    """

    _esm = assets.script("editor", "completer", "stepping", "annotator")
    _css = assets.style_sheet("completer", "stepping")
    _observable = (*CaptionCompleter._observable, "position")

    def __init__(
        self,
        examples: Sequence[Example] | str | Path,
        captioner: Captioner | None = None,
        *,
        log: str | Path,
        annotator: str,
        overlap: bool = True,
        k: int = 5,
    ) -> None:
        self._examples = read_corpus(examples) if isinstance(examples, str | Path) else examples
        if not isinstance(self._examples, Sequence) or not len(self._examples):
            raise InputError(
                "examples holds nothing to annotate. Give a corpus, its path, or a list of Example."
            )
        self._log, self._annotator, self._overlap = StudyLog(log), check_name("annotator", annotator), overlap
        self._ids = [id_of(check_example(example)) for example in self._examples]
        self._count = self._position = len(self._ids)
        self._captions: dict[str, str | None] = {}  # By id; None where skipped.
        self._work_number: int | None = None
        super().__init__(Example(), captioner or _Unaided(), k=k)
        self.observe(self._log_selection, "selections")
        self.observe(self._log_state, ("value", "caret"))
        with self._changing():
            self._advance_from(-1)

    @property
    def captions(self) -> dict[str, str]:
        """This annotator's submitted captions, by example id."""
        return {
            row["example"]: row["caption"]
            for row in self._log.submitted()
            if row["annotator"] == self._annotator
        }

    @property
    def example(self) -> Example:
        """The example being captioned."""
        return self._page.example

    @example.setter
    def example(self, example: Example) -> None:
        raise InputError("An annotator steps through its own examples. Set its position instead.")

    def submit(self) -> None:
        """Save the text in the box, and go on. It is on disk when this returns."""
        with self._changing():
            self._check_unfinished()
            if not self._value.strip():
                raise InputError("The caption is empty. Write one, or skip this image.")
            self._log.end(self._begun(), time.time(), self._value.strip())
            self._advance_from(self._position)

    def skip(self) -> None:
        """Go on without saving. A caption submitted earlier stays."""
        with self._changing():
            self._check_unfinished()
            self._log.end(self._begun(), time.time(), None)
            self._advance_from(self._position)

    def export(self, path: str | Path, format: str | None = None) -> Path:
        """Everyone's captions as `jsonl`, `coco`, `csv` or a folder of `txt`. By default the suffix decides."""
        return export(self._log, path, format)

    def _open_positions(self) -> list[int]:
        ended = self._log.rows("SELECT annotator, example, caption FROM work WHERE ended IS NOT NULL")
        own = {row["example"]: row["caption"] for row in ended if row["annotator"] == self._annotator}
        self._captions = {id_: own[id_] for id_ in self._ids if id_ in own}
        taken = set() if self._overlap else {row["example"] for row in ended if row["caption"] is not None}
        return [position for position, id_ in enumerate(self._ids) if id_ not in own and id_ not in taken]

    def _show(self, position: int) -> None:
        example, text = Example(), ""
        if position < self._count:
            self._log.check(example := self._examples[position])
            text = self._log.last_text(self._annotator, example)
        self._page, self._value, self._caret, self._work_number = Page(example), text, len(text), None
        self._logged = text, len(text)

    def _begun(self) -> int:
        if self._work_number is None:
            model = None if isinstance(self._captioner, _Unaided) else self._captioner.name
            self._work_number = self._log.begin(self._annotator, self.example, model)
        return self._work_number

    def _log_state(self, _change: Any) -> None:
        with self._guard:
            state = self._value, self._caret
            if state != self._logged and not self.finished:
                self._log.record_states(self._begun(), [(time.time(), *state)])
                self._logged = state

    def _log_selection(self, change: Any) -> None:
        with self._guard:
            self._log.record_selection(self._begun(), time.time(), change.new[-1], self._value)

    def _wanted(self) -> list[Call]:
        return [] if isinstance(self._captioner, _Unaided) else super()._wanted()

    def _answer(self) -> Any:
        return (self._question(), []) if isinstance(self._captioner, _Unaided) else super()._answer()

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        # A key or a second click that was meant for the last image must not reach this one.
        if message["page"] == self._page.number:
            actions = {"submit": self.submit, "skip": self.skip, "back": self.back}
            if message["kind"] in actions:
                actions[message["kind"]]()
            else:
                super()._handle(message, buffers)

    def _describe(self) -> dict[str, Any]:
        skipped = list(self._captions.values()).count(None)
        tally = f"{self._annotator}: {len(self._captions) - skipped} captioned, {skipped} skipped"
        id_ = None if self.finished else self._ids[self._position]
        badge = "" if id_ not in self._captions else "submitted" if self._captions[id_] else "skipped"
        return super()._describe() | {"steps": self._describe_steps(tally, badge)}

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        return static.steps_html(state["steps"]) + ("" if self.finished else super()._draw(content, state))
