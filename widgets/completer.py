"""The caption completer."""

import re
from typing import Any, ClassVar, NamedTuple

from ctrlcic_widgets import assets, static
from ctrlcic_widgets.live import Call, LiveWidget, whole_number
from ctrlcic_widgets.page import Page, note_on
from ctrlcic_widgets.picker import HighlightPicker
from ctrlcic_widgets.picker_inputs import check_captioner

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.suggestions import gap_in, next_word, typed_along, word_ends
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.models.base import Captioner, Scene

_FOLLOWED = ("example", "highlights", "active_group", "subject")


class Question(NamedTuple):
    left: str
    right: str
    highlights: tuple[Span, ...]
    subject: str | None


class CaptionCompleter(LiveWidget):
    """A text box with `k` ranked suggestions, which use the text on both sides of the caret.

    With `picker`, the example, the highlights and the subject are the picker's, and follow it.
    """

    _esm = assets.script("completer")
    _css = assets.style_sheet("completer")
    _observable: ClassVar[tuple[str, ...]] = (
        "example",
        "highlights",
        "subject",
        "selections",
        "value",
        "caret",
    )

    def __init__(
        self,
        example: Example | None,
        captioner: Captioner,
        *,
        value: str = "",
        caret: int | None = None,
        picker: HighlightPicker | None = None,
        k: int = 5,
    ) -> None:
        if not isinstance(picker, HighlightPicker | None):
            raise InputError(f"picker is {picker!r}. Give a HighlightPicker.")
        self._captioner = check_captioner(captioner)
        self._k = whole_number("k", k, 1)
        self._picker = picker
        self._page = picker._page if picker else Page(example)  # type: ignore[arg-type]
        self._highlights = picker.highlights if picker else []
        self._subject = picker.subject if picker else None
        self._value, self._caret = _as_in_a_text_box(value, caret)
        self._selections: list[dict[str, Any]] = []
        self._asked_afresh: Question | None = None
        super().__init__()
        if picker:
            picker.observe(self._follow_picker, _FOLLOWED)
        self._publish()

    @property
    def value(self) -> str:
        """The text in the box. Setting it puts the caret at the end."""
        return self._value

    @value.setter
    def value(self, value: str) -> None:
        with self._changing():
            self._value, self._caret = _as_in_a_text_box(value, None)

    @property
    def caret(self) -> int:
        """The number of code points before the caret."""
        return self._caret

    @caret.setter
    def caret(self, caret: int) -> None:
        with self._changing():
            self._caret = whole_number("caret", caret, 0, len(self._value))

    @property
    def example(self) -> Example:
        """The example being captioned. Setting it keeps the text."""
        return self._page.example

    @example.setter
    def example(self, example: Example) -> None:
        if self._picker:
            raise InputError("This completer follows a picker. Set the picker's example instead.")
        with self._changing():
            self._page = Page(example)

    @property
    def highlights(self) -> list[Span]:
        """The highlights that the suggestions follow: the linked picker's active group."""
        return list(self._highlights)

    @property
    def subject(self) -> str | None:
        """What the suggestions take the picture to show: the linked picker's subject."""
        return self._subject

    @property
    def suggestions(self) -> list[str]:
        """The whole sentences on offer, best first. Waits for the model, and raises what it raises."""
        return self._offer()[0]

    @property
    def selections(self) -> list[dict[str, Any]]:
        """A row for each suggestion taken, oldest first.

        Rows have the keys "sentence", "suggestions" (the model's whole answer, however typing has narrowed it),
        "rank" (in that answer, from 1), "left" and "right" (the text before it was taken) and "word_only".
        """
        return list(self._selections)

    def accept(self, rank: int = 1, *, word_only: bool = False) -> None:
        """Take a suggestion, or only its next word. Rank 1 is the best."""
        offered, answer = self._offer()
        if not offered:
            raise InputError("There is no suggestion to accept. Change the text or move the caret.")
        sentence = offered[whole_number("rank", rank, 1, len(offered)) - 1]
        with self._changing():
            left, right, *_ = self._question()
            gap = gap_in(sentence, left, right)
            if gap is None and word_only:
                raise InputError(
                    f"Suggestion {rank} rewrites the text, so it has no next word. Take it whole."
                )
            if gap is None:
                self._value, self._caret = _as_in_a_text_box(sentence, None)
            else:
                gap = next_word(sentence, left, right) if word_only else gap
                self._value, self._caret = _as_in_a_text_box(left + gap + right, len(left + gap))
            self._record(
                answer.index(sentence) + 1, list(answer), left=left, right=right, word_only=word_only
            )

    def close(self) -> None:
        # Also called on collection, when __init__ may have raised.
        if getattr(self, "_picker", None) and self._picker and self.comm is not None:
            self._picker.unobserve(self._follow_picker, _FOLLOWED)
        super().close()

    def _offer(self) -> tuple[list[str], list[str]]:
        """The sentences on offer, and the model's whole answer that they are left of."""
        with self._guard:
            if self._page.is_blank:
                return [], []
            answer = self._answer()
            if answer is not None:
                return _still_fitting(*answer, self._question()), answer[1]
            call = self._call()
        sentences = self._result(call)
        return list(sentences), sentences

    def _record(self, rank: int, suggestions: list[str], **circumstances: Any) -> None:
        row = {"rank": rank, "sentence": suggestions[rank - 1], "suggestions": suggestions, **circumstances}
        self._selections.append(row)

    def _follow_picker(self, change: Any) -> None:
        picker = change.owner
        with picker._guard:
            followed = picker._page, picker.highlights, picker.subject
        with self._changing():
            self._page, self._highlights, self._subject = followed

    def _question(self) -> Question:
        left, right = self._value[: self._caret], self._value[self._caret :]
        subject = self._subject if self._captioner.takes_subject else None
        return Question(left, right, tuple(self._highlights), subject)

    def _call(self, question: Question | None = None) -> Call:
        question = question or self._question()
        k = self._k
        left, right, highlights, subject = question

        def complete(scene: Scene) -> list[str]:
            for sentences in scene.suggest(left, right, highlights=highlights, k=k, subject=subject):
                if not all(isinstance(sentence, str) for sentence in sentences):
                    raise TypeError(
                        f"{scene.captioner.name} suggested {sentences!r}, which are not all strings."
                    )
                distinct = list(dict.fromkeys(sentences))[:k]
                self._show_draft(call.job, distinct)
            return distinct

        call = Call(self._page, self._captioner, question, complete)
        return call

    def _answer(self) -> tuple[Question, list[str]] | None:
        """The model's answer for this text, else its latest answer that the user is typing along."""
        question = self._question()
        job = self._call().job
        if job in self._results:
            return question, self._results[job]
        if question != self._asked_afresh:
            for old, sentences in reversed(self._results.items()):
                asked: Any = old.question
                if old.page_number == job.page_number and _still_fitting(asked, sentences, question):
                    return asked, sentences
        return None

    def _wanted(self) -> list[Call]:
        if self._page.is_blank:
            return []
        answer = self._answer()
        return [self._call()] if answer is None else list(map(self._call, self._likely_next(*answer)))

    def _likely_next(self, asked: Question, sentences: list[str]) -> list[Question]:
        """What a space or Tab would ask, for a slow model to work on while the user pauses."""
        now = self._question()
        if not self._last_read or now.right or type(self._captioner).sketch is Captioner.sketch:
            return []
        texts = [f"{now.left} "] if now.left[-1:].strip() else []
        texts += _still_fitting(asked, sentences, now)[:1]
        return [now._replace(left=text) for text in texts if not typed_along(sentences, text, "")]

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["kind"] == "edit":
            self._value, self._caret = _as_in_a_text_box(message["value"], message["caret"])
            if message.get("selection"):
                self._record(**message["selection"])
        elif message["kind"] == "refresh":
            self._asked_afresh = self._question()

    def _describe(self) -> dict[str, Any]:
        state = {
            "value": self._value,
            "caret": self._caret,
            "k": self._k,
            "name": self._captioner.name,
            "note": note_on(self._captioner, self._subject),
            "subject": self._question().subject,
            "phrases": self.example.phrases(self._highlights),
            "group": self._picker.active_group if self._picker else 0,
        }
        if self._page.is_blank:
            return {**state, "empty": "There is no image or text to caption yet."}
        answer = self._answer()
        if answer is None:
            call = self._call()
            state |= self._progress(call)
            if not self._drafts.get(call.job):
                return state
        asked, sentences = answer or (self._question(), self._drafts[call.job])
        offer = {"sentences": sentences, "wordEnds": list(map(word_ends, sentences)), "isDraft": not answer}
        return {**state, "answer": {"left": asked.left, "right": asked.right, **offer}}

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        answer = self._answer()
        return static.completer_html(
            content, state, _still_fitting(*answer, self._question()) if answer else []
        )


def _still_fitting(asked: Question, sentences: list[str], now: Question) -> list[str]:
    """The sentences of an answer that hold now. `stillFitting` in completer.js applies the same rule."""
    if now == asked:
        return list(sentences)
    if now._replace(left=asked.left) != asked or not now.left.startswith(asked.left):
        return []
    return typed_along(sentences, now.left, now.right)


def _as_in_a_text_box(value: Any, caret: Any) -> tuple[str, int]:
    """Text and caret with each line break as one newline, which is all that a browser's text box holds."""
    if not isinstance(value, str):
        raise InputError(f"value is {value!r}. Give a string.")
    caret = len(value) if caret is None else whole_number("caret", caret, 0, len(value))
    return re.sub(r"\r\n?", "\n", value), len(re.sub(r"\r\n?", "\n", value[:caret]))
