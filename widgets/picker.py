"""The highlight picker."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import traitlets
from ctrlcic_widgets import assets, static
from ctrlcic_widgets.heat import Scores, check_scores, shade_words
from ctrlcic_widgets.live import Call, Job, LiveWidget, Setting, Switch, check_switch, whole_number
from ctrlcic_widgets.page import check_example, note_on, read_upload
from ctrlcic_widgets.picker_inputs import (
    as_corpus,
    check_models,
    check_subject,
    locate_groups,
    name_captioners,
)
from ctrlcic_widgets.places import Place, Places, Work

from ctrlcic_lib.core.errors import InputError, NotComputed
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, one_line
from ctrlcic_lib.decoding.vocabulary import UNKNOWN
from ctrlcic_lib.models.base import DOUBTFUL, Captioner, Highlights, Scene
from ctrlcic_lib.models.support import MIN_SUPPORT, support_model_name, support_of

_SETTINGS = ("index", "models", "require", "strength", "show_relevance")
_WORK = ("groups", "active_group", "subject")


class HighlightPicker(LiveWidget):
    """An image beside its text, where each group of highlights gets its own caption.

    `example` is one example or a corpus. `captioner` is no model, one, or a list or dict of them.
    `highlights` make the first group, and `groups` any others. `subject` says what is pictured.

    >>> picker = HighlightPicker(Example(section_text="A dog in the snow."), highlights=["snow"])
    >>> picker.highlights
    [Span(start=13, end=17)]
    """

    _esm = assets.script("picker")
    _css = assets.style_sheet("picker")
    _observable = ("example", "index", "groups", "active_group", "highlights", "subject", *_SETTINGS[1:])

    require = Switch(help="Whether each highlight must appear in its caption.")
    show_relevance = Switch(help="Whether the heat map is on.")
    strength = Setting[float | None](None, allow_none=True, help="None leaves each model at its default.")

    def __init__(
        self,
        example: Example | Sequence[Example] | None = None,
        captioner: Captioner | Sequence[Captioner] | Mapping[str, Captioner] | None = None,
        *,
        highlights: Highlights = (),
        groups: Iterable[Highlights] = (),
        require: bool = False,
        subject: str | None = None,
    ) -> None:
        self._places = Places(as_corpus(example))
        self._place: Place = 0
        self._page, self._last_index = self._places.page(0), 0
        self._count = 0 if example is None else len(self._places.corpus)
        self._captioners = name_captioners(captioner)
        self._models = list(self._captioners)[:1]
        first = self.example.locate(highlights)
        self._work_here.groups = ([first] if first else []) + locate_groups(groups, self.example) or [[]]
        self._work_here.subject = check_subject(subject)
        self._given_scores: Scores | None = None
        self._uploads: dict[str, bytearray] = {}
        check_switch("require", require)  # Before the widget is announced to the browser.
        super().__init__()
        self.require = require

    @property
    def example(self) -> Example:
        """The example on show. Setting it leaves the corpus as it is."""
        return self._page.example

    @example.setter
    def example(self, example: Example) -> None:
        check_example(example)
        with self._changing():
            self._turn_to(self._places.lend(example))

    @property
    def index(self) -> int | None:
        """The place in the corpus, from 0. None for an example that was uploaded or set."""
        return self._place if isinstance(self._place, int) else None

    @index.setter
    def index(self, index: int) -> None:
        with self._changing():
            self._turn_to(whole_number("index", index, 0, len(self._places.corpus) - 1))

    @property
    def groups(self) -> list[list[Span]]:
        """The highlights of each group. There is always at least one group, which may be empty."""
        return [list(group) for group in self._work_here.groups]

    @groups.setter
    def groups(self, groups: Iterable[Highlights]) -> None:
        self._edit(self._place, groups=groups)

    @property
    def active_group(self) -> int:
        """The index in `groups` of the group being edited."""
        return self._work_here.active_group

    @active_group.setter
    def active_group(self, index: int) -> None:
        self._edit(self._place, active_group=index)

    @property
    def highlights(self) -> list[Span]:
        """The active group's (start, end) pairs, in code points. Set it with phrases or pairs."""
        return list(self._work_here.groups[self.active_group])

    @highlights.setter
    def highlights(self, highlights: Highlights) -> None:
        with self._changing():
            self._work_here.groups[self.active_group] = self.example.locate(highlights)

    @property
    def subject(self) -> str | None:
        """What this example's picture shows. None lets the model guess."""
        return self._work_here.subject

    @subject.setter
    def subject(self, subject: str | None) -> None:
        self._edit(self._place, subject=subject)

    @property
    def models(self) -> list[str]:
        """The names of the one or two models on show. Changing them resets `strength`."""
        return list(self._models)

    @models.setter
    def models(self, names: str | Sequence[str]) -> None:
        with self._changing():
            if (checked := check_models(names, self._captioners)) != self._models:
                self._models, self.strength = checked, None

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
            self.show_relevance = scores is not None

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
            groups += [(index, group) for index, group in enumerate(self.groups) if group]
            rows = [
                (name, index, self.example.phrases(spans), self._caption_call(name, spans))
                for name in self._writers()
                for index, spans in groups
            ]
        return [
            {"model": name, "group": index, "highlights": phrases, "caption": self._result(call)}
            for name, index, phrases, call in rows
        ]

    @traitlets.validate("strength")
    def _check_strength(self, proposal: Any) -> float | None:
        strength = proposal.value
        if not self._default_strengths():
            raise InputError(f"None of the models {self._models} has a strength. Use an R-Ctrl model.")
        if (
            isinstance(strength, bool)
            or not isinstance(strength, Real)
            or not 0 <= float(strength) < math.inf
        ):
            raise InputError(f"strength is {strength!r}. Give a number, 0 or more.")
        return float(strength)

    @property
    def _work_here(self) -> Work:
        return self._places.work[self._place]

    def _turn_to(self, place: Place) -> None:
        if place != self._place:
            self._page, self._place, self._given_scores = self._places.page(place), place, None
            self._work_here.active_group = 0
            self._last_index = place if isinstance(place, int) else self._last_index

    def _edit(self, place: Place, **values: Any) -> None:
        with self._changing():
            work = self._places.work[place]
            if "groups" in values:
                example = self.example if place == self._place else self._places.example(place)
                work.groups = locate_groups(values["groups"], example) or [[]]
                work.active_group = min(work.active_group, len(work.groups) - 1)
            if "active_group" in values:
                work.active_group = whole_number(
                    "active_group", values["active_group"], 0, len(work.groups) - 1
                )
            if "subject" in values:
                work.subject = check_subject(values["subject"])

    def _writers(self) -> list[str]:
        return [] if self._page.is_blank else self._models

    def _default_strengths(self) -> list[float]:
        defaults = (self._captioners[name].default_strength for name in self._models)
        return [default for default in defaults if default is not None]

    def _caption_call(self, name: str, spans: list[Span]) -> Call:
        captioner, chosen = self._captioners[name], tuple(spans)
        require = self.require and bool(spans)
        strength = self.strength if spans and captioner.default_strength is not None else None
        subject = self.subject if captioner.takes_subject else None

        def caption(scene: Scene) -> str:
            text = scene.caption(chosen, require=require, strength=strength, subject=subject)
            if not isinstance(text, str):
                raise TypeError(f"{name} wrote {text!r}, which is not a string.")
            return text

        return Call(self._page, captioner, (chosen, require, strength, subject), caption)

    def _support_call(self, name: str, spans: list[Span]) -> Call | None:
        """None until there is a caption to check, and where checking is turned off."""
        caption = self._results.get(self._caption_call(name, spans).job)
        if not caption or support_model_name() is None:
            return None

        def check(scene: Scene) -> dict[str, Any] | None:
            try:
                [probability] = support_of([(caption, scene.example, spans)])
            except NotComputed as error:
                return {"text": "Support not computed", "title": str(error), "isDoubtful": False}
            if probability is None:
                return None
            return {
                "text": f"Supported {probability:.0%}",
                "title": "How likely it is that the text supports what the caption says of its subject",
                "isDoubtful": probability < MIN_SUPPORT,
            }

        return Call(self._page, self._captioners[name], ("support", caption, tuple(spans)), check)

    def _subjects_call(self) -> Call | None:
        shown = (self._captioners[name] for name in self._writers())
        guesser = next((captioner for captioner in shown if captioner.takes_subject), None)

        def guess(scene: Scene) -> list[tuple[str, float]]:
            return [(one_line(subject), float(probability)) for subject, probability in scene.subjects()]

        return None if guesser is None else Call(self._page, guesser, "subjects", guess)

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
        groups = [*filter(None, [self.highlights, *self.groups]), []]
        captions = [self._caption_call(name, spans) for spans in groups for name in self._writers()]
        relevance = self._relevance_call() if self.show_relevance else None
        checks = [self._support_call(name, spans) for spans in groups for name in self._writers()]
        return list(filter(None, [relevance, self._subjects_call(), *captions, *checks]))

    def _hear(self, job: Job, caption: str | None) -> None:
        super()._hear(job, caption)
        if caption and (whole_words := caption.rpartition(" ")[0].replace(UNKNOWN, "").strip()):
            self._show_draft(job, whole_words)

    def _handle(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        kind, place = message["kind"], message.get("place", self._place)
        if kind == "set":
            for name in message["values"].keys() & _SETTINGS:
                setattr(self, name, message["values"][name])
        elif kind == "upload":
            self._uploads.setdefault(message["view"], bytearray()).extend(buffers[0])
        elif kind == "example":
            upload = bytes(self._uploads.pop(message["view"], b""))
            image = read_upload(message["file"], upload) if message["file"] else None
            original = place if place in self._places else self._place
            self._turn_to(self._places.revise(original, image, message["title"], message["text"]))
        elif place not in self._places:
            raise InputError("That change was made to an example that has since been replaced.")
        elif kind == "edit":
            self._edit(place, **message["values"])
        elif kind == "turn":
            self._turn_to(place)

    def _describe_page(self) -> dict[str, Any]:
        page = self._page
        return {
            **page.heading,
            "place": self._place,
            "text": page.example.section_text,
            "suggested": page.suggested,
        }

    def _describe(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in (*_SETTINGS, *_WORK)},
            "lastIndex": self._last_index,
            "count": self._count,
            "own": [(key, example.page_title) for key, example in self._places.own.items()],
            "choices": list(self._captioners),
            "defaultStrengths": self._default_strengths(),
            "heat": self._describe_heat(),
            "pictured": self._describe_pictured(),
            "columns": [self._describe_column(name) for name in self._writers()],
        }

    def _describe_pictured(self) -> dict[str, Any] | None:
        if (call := self._subjects_call()) is None:
            return None if self.subject is None else {"guesses": []}
        if (guesses := self._results.get(call.job)) is None:
            return {"guesses": [], **self._progress(call)}
        is_likely = any(probability >= DOUBTFUL for _, probability in guesses)
        return {"guesses": guesses, "isDoubtful": self.subject is None and not is_likely}

    def _describe_column(self, name: str) -> dict[str, Any]:
        captions: dict[str, Any] = {}
        for spans in [list[Span](), *self.groups]:
            call = self._caption_call(name, spans)
            if call.job in self._results:
                outcome = {"parts": static.mark_phrases(self._results[call.job], self.example.phrases(spans))}
                check = self._support_call(name, spans)
                captions[static.group_key(spans)] = outcome | {
                    "support": check and self._results.get(check.job)
                }
            else:
                captions[static.group_key(spans)] = {
                    **self._progress(call),
                    "draft": self._drafts.get(call.job, ""),
                }
        return {"name": name, "note": note_on(self._captioners[name], self.subject), "captions": captions}

    def _describe_heat(self) -> dict[str, Any]:
        call = self._relevance_call()
        if not self.show_relevance:
            is_predicted = any(self._captioners[name].predicts_relevance for name in self._writers())
            return {"offered": is_predicted or self._given_scores is not None}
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
