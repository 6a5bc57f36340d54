"""The highlight picker."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any

from ctrlcic_widgets import assets, static
from ctrlcic_widgets.heat import Scores, check_scores, shade_words
from ctrlcic_widgets.live import Call, LiveWidget, whole_number
from ctrlcic_widgets.page import Page, read_upload
from ctrlcic_widgets.picker_inputs import (
    as_corpus,
    check_models,
    check_switch,
    locate_groups,
    name_captioners,
)

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.models.base import Captioner, Highlights, Scene

KEPT_PAGES = 4  # Each holds a scene for every model that has read it.


class HighlightPicker(LiveWidget):
    """An image beside its text, where each group of highlights gets its own caption.

    `example` is one example or a corpus. `captioner` is no model, one, or a list or dict of them.
    `highlights` make the first group, and `groups` any others.

    >>> picker = HighlightPicker(Example(section_text="A dog in the snow."), highlights=["snow"])
    >>> picker.highlights
    [Span(start=13, end=17)]
    """

    _esm = assets.script("passage", "example_form", "picker")
    _css = assets.style_sheet("picker")
    _observable = (
        *("example", "index", "groups", "active_group", "highlights"),
        *("models", "require", "strength", "show_relevance"),
    )

    def __init__(
        self,
        example: Example | Sequence[Example] | None = None,
        captioner: Captioner | Sequence[Captioner] | Mapping[str, Captioner] | None = None,
        *,
        highlights: Highlights = (),
        groups: Iterable[Highlights] = (),
        require: bool = False,
    ) -> None:
        corpus = as_corpus(example)
        self._count, self._index = len(corpus), 0
        self._page_at = lru_cache(KEPT_PAGES)(lambda index: Page(corpus[index]))
        self._page, self._in_corpus = self._page_at(0), True
        self._captioners = name_captioners(captioner)
        self._models = list(self._captioners)[:1]
        first = self.example.locate(highlights)
        self._groups = ([first] if first else []) + locate_groups(groups, self.example) or [[]]
        self._active_group = 0
        self._groups_left_at: dict[int, list[list[Span]]] = {}
        self._require = check_switch("require", require)
        self._strength: float | None = None
        self._given_scores: Scores | None = None
        self._show_relevance = False
        self._uploads: dict[str, bytearray] = {}
        super().__init__()
        self._publish()

    @property
    def example(self) -> Example:
        """The example on show. Setting it leaves the corpus as it is."""
        return self._page.example

    @example.setter
    def example(self, example: Example) -> None:
        self._turn_to(Page(example), None)

    @property
    def index(self) -> int | None:
        """The place in the corpus, from 0. None for an example that was uploaded or set."""
        return self._index if self._in_corpus else None

    @index.setter
    def index(self, index: int) -> None:
        index = whole_number("index", index, 0, self._count - 1)
        if index != self.index:
            self._turn_to(self._page_at(index), index)

    @property
    def groups(self) -> list[list[Span]]:
        """The highlights of each group. There is always at least one group, which may be empty."""
        return [list(group) for group in self._groups]

    @groups.setter
    def groups(self, groups: Iterable[Highlights]) -> None:
        with self._changing():
            self._groups = locate_groups(groups, self.example) or [[]]
            self._active_group = min(self._active_group, len(self._groups) - 1)

    @property
    def active_group(self) -> int:
        """The index in `groups` of the group being edited."""
        return self._active_group

    @active_group.setter
    def active_group(self, index: int) -> None:
        with self._changing():
            self._active_group = whole_number("active_group", index, 0, len(self._groups) - 1)

    @property
    def highlights(self) -> list[Span]:
        """The active group's (start, end) pairs, in code points. Set it with phrases or pairs."""
        return list(self._groups[self._active_group])

    @highlights.setter
    def highlights(self, highlights: Highlights) -> None:
        with self._changing():
            self._groups[self._active_group] = self.example.locate(highlights)

    @property
    def models(self) -> list[str]:
        """The names of the one or two models on show. Changing them resets `strength`."""
        return list(self._models)

    @models.setter
    def models(self, names: str | Sequence[str]) -> None:
        with self._changing():
            if (checked := check_models(names, self._captioners)) != self._models:
                self._models, self._strength = checked, None

    @property
    def require(self) -> bool:
        """Whether each highlight must appear in its caption."""
        return self._require

    @require.setter
    def require(self, require: bool) -> None:
        with self._changing():
            self._require = check_switch("require", require)

    @property
    def strength(self) -> float | None:
        """For the models on show that have a strength. None leaves each at its default."""
        return self._strength

    @strength.setter
    def strength(self, strength: float | None) -> None:
        if strength is not None:
            if not self._default_strengths():
                raise InputError(f"None of the models {self._models} has a strength. Use an R-Ctrl model.")
            if isinstance(strength, bool) or not isinstance(strength, Real) or not 0 <= strength < math.inf:
                raise InputError(f"strength is {strength!r}. Give a number, 0 or more.")
        with self._changing():
            self._strength = None if strength is None else float(strength)

    @property
    def relevance(self) -> Scores | None:
        """The heat map's (span, score) pairs: those set for this example, else a model's, else None."""
        scores = self._given_scores
        for _ in self._models:
            if scores is None and (call := self._relevance_call()):
                scores = self._result(call)
        return None if scores is None else list(scores)

    @relevance.setter
    def relevance(self, scores: Iterable[tuple[Sequence[int], float]] | None) -> None:
        with self._changing():
            self._given_scores = None if scores is None else check_scores(scores, self.example.section_text)
            self._show_relevance = scores is not None

    @property
    def show_relevance(self) -> bool:
        """Whether the heat map is on."""
        return self._show_relevance

    @show_relevance.setter
    def show_relevance(self, show: bool) -> None:
        with self._changing():
            self._show_relevance = check_switch("show_relevance", show)

    @property
    def suggested_highlights(self) -> list[Span]:
        """The phrases offered under the text."""
        return list(self._page.suggested)

    @property
    def captions(self) -> list[dict[str, Any]]:
        """For each model on show, a row for the plain caption, then one for each group with highlights.

        Rows have the keys "model", "group" (None if plain), "highlights" (phrases) and "caption".
        Waits for any caption not yet written, and raises what the model raises.
        """
        with self._guard:
            groups: list[tuple[int | None, list[Span]]] = [(None, [])]
            groups += [(index, group) for index, group in enumerate(self._groups) if group]
            rows = [
                (name, index, self.example.phrases(spans), self._caption_call(name, spans))
                for name in self._writers()
                for index, spans in groups
            ]
        return [
            {"model": name, "group": index, "highlights": phrases, "caption": self._result(call)}
            for name, index, phrases, call in rows
        ]

    def _turn_to(self, page: Page, index: int | None) -> None:
        with self._changing():
            if self._in_corpus:
                self._groups_left_at[self._index] = self._groups
            self._page, self._in_corpus = page, index is not None
            self._groups, self._active_group, self._given_scores = [[]], 0, None
            if index is not None:
                self._index, self._groups = index, self._groups_left_at.get(index, [[]])

    def _writers(self) -> list[str]:
        return [] if self._page.is_blank else self._models

    def _default_strengths(self) -> list[float]:
        defaults = (self._captioners[name].default_strength for name in self._models)
        return [default for default in defaults if default is not None]

    def _caption_call(self, name: str, spans: list[Span]) -> Call:
        captioner, chosen = self._captioners[name], tuple(spans)
        require = self._require and bool(spans)
        strength = self._strength if spans and captioner.default_strength is not None else None

        def caption(scene: Scene) -> str:
            text = scene.caption(chosen, require=require, strength=strength)
            if not isinstance(text, str):
                raise TypeError(f"{name} wrote {text!r}, which is not a string.")
            return text

        return Call(self._page, captioner, (chosen, require, strength), caption)

    def _relevance_call(self) -> Call | None:
        """None where scores were given, or no model on show has the method."""

        def predict(scene: Scene) -> Scores | None:
            scores = scene.captioner.relevance(scene)
            return None if scores is None else check_scores(scores, scene.example.section_text)

        shown = (self._captioners[name] for name in self._writers())
        able = [captioner for captioner in shown if type(captioner).relevance is not Captioner.relevance]
        if not able or self._given_scores is not None:
            return None
        # Only asking tells whether a model has scores, so move on from one that has answered None.
        calls = [Call(self._page, captioner, "relevance", predict) for captioner in able]
        return next((call for call in calls if self._results.get(call.job, ()) is not None), calls[-1])

    def _wanted(self) -> list[Call]:
        groups = [*filter(None, [self.highlights, *self._groups]), []]
        calls = [self._caption_call(name, spans) for spans in groups for name in self._writers()]
        relevance = self._relevance_call() if self._show_relevance else None
        return [relevance, *calls] if relevance else calls

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        if message["kind"] == "set":
            # Offsets drawn on the last example mean nothing in this one.
            offsets = ("groups", "active_group") if message["page"] == self._page.number else ()
            for name in (*offsets, "index", "models", "require", "strength", "show_relevance"):
                if name in message["values"]:
                    setattr(self, name, message["values"][name])
        elif message["kind"] == "upload":
            self._uploads.setdefault(message["view"], bytearray()).extend(buffers[0])
        elif message["kind"] == "example":
            self._take_example(message, bytes(self._uploads.pop(message["view"], b"")))

    def _take_example(self, form: dict[str, Any], upload: bytes) -> None:
        image = read_upload(form["file"], upload) if form["file"] else self.example.image
        example = Example(image=image, section_text=form["text"], page_title=form["title"])
        if not form["file"] and form["title"] == self.example.page_title:
            example = replace(example, section_title=self.example.section_title)
        self.example = example

    def _describe_page(self) -> dict[str, Any]:
        page = self._page
        return {
            **page.heading,
            "text": page.example.section_text,
            "words": page.words,
            "suggested": page.suggested,
        }

    def _describe(self) -> dict[str, Any]:
        return {
            **{
                name: getattr(self, name)
                for name in self._observable
                if name not in ("example", "highlights")
            },
            "lastIndex": self._index,
            "count": self._count,
            "choices": list(self._captioners),
            "defaultStrengths": self._default_strengths(),
            "heat": self._describe_heat(),
            "columns": [self._describe_column(name) for name in self._writers()],
        }

    def _describe_column(self, name: str) -> dict[str, Any]:
        captions: dict[str, Any] = {}
        for spans in [list[Span](), *self._groups]:
            call = self._caption_call(name, spans)
            captions[static.group_key(spans)] = (
                {"parts": static.mark_phrases(self._results[call.job], self.example.phrases(spans))}
                if call.job in self._results
                else self._progress(call)
            )
        return {"name": name, "note": self._captioners[name].note, "captions": captions}

    def _describe_heat(self) -> dict[str, Any]:
        call = self._relevance_call()
        if not self._show_relevance:
            return {"offered": call is not None or self._given_scores is not None}
        if call and call.job not in self._results:
            return {"offered": True, **self._progress(call)}
        scores = self._results[call.job] if call else self._given_scores
        if scores is None:
            return {
                "offered": True,
                "empty": "No model on show predicts relevance. Set .relevance in Python.",
            }
        return {"offered": True, "words": shade_words(self._page.words, scores)}

    def _draw(self, content: dict[str, Any], state: dict[str, Any]) -> str:
        return static.picker_html(content, state)
