"""The calls that every model answers."""

import math
import sys
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypedDict, Unpack

from ctrlcic_lib.core.errors import InputError, UnusedImageWarning
from ctrlcic_lib.core.example import Example, Highlight
from ctrlcic_lib.core.text import Span, one_line

Highlights = Iterable[Highlight] | None
DOUBTFUL = 0.5  # A subject that is less likely than this should be checked against the picture.
_METAL = threading.RLock()  # PyTorch aborts when two threads use Apple's GPU at once, even with two models.


class Options(TypedDict, total=False):
    require: bool
    strength: float | None
    subject: str | None
    max_words: int | None


@dataclass
class Request:
    """One checked call for captions."""

    scene: "Scene"
    spans: list[Span] = field(default_factory=list)
    k: int = 1
    require: bool = False
    strength: float | None = None
    subject: str | None = None
    max_words: int | None = None

    @property
    def phrases(self) -> list[str]:
        return self.scene.example.phrases(self.spans)

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(self.phrases) if self.require else ()


class Captioner(ABC):
    """A model. Subclasses implement `write`, and whichever other hooks they can honour."""

    name: str = "captioner"
    note: str = ""  # What a reader of its captions should know, such as that it never saw a picture.
    sees_images: bool = False
    takes_subject: bool = False  # Whether it honours `subject` and `max_words`, and implements `subjects`.
    predicts_relevance: bool = False
    default_strength: float | None = None  # None where the model has no strength to set.

    def __init__(self) -> None:
        # Widget callbacks may arrive on several threads.
        self.lock = _METAL if sys.platform == "darwin" else threading.RLock()

    def __repr__(self) -> str:
        return f"<Captioner {self.name}>"

    def prepare(self, example: Example) -> "Scene":
        """Encode the image and the context once, for any number of captions."""
        if not isinstance(example, Example):
            raise InputError(f"prepare got a {type(example).__name__}. Give it a ctrlcic_lib.Example.")
        scene = Scene(self, example)
        with self.lock:
            scene.encoded = self.encode(example)
        return scene

    def encode(self, example: Example) -> Any:
        return None

    @abstractmethod
    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        """For each request, between one and `k` distinct captions, best first."""

    def fill(self, request: Request, left: str, right: str) -> list[str]:
        raise InputError(f"{self.name} cannot complete captions. Use load_captioner() or a trained model.")

    def sketch(self, request: Request, left: str, right: str) -> list[str]:
        """What to offer at once, while `fill` is at work."""
        return []

    def subjects(self, scene: "Scene") -> list[tuple[str, float]]:
        raise InputError(f"{self.name} does not say what is pictured. Use load_captioner().")

    def relevance(self, scene: "Scene") -> list[tuple[Span, float]] | None:
        """Predicted relevance of the section's tokens, or None where the model predicts none."""
        return None

    def parameter_count(self) -> int | None:
        return None

    def say_image_is_unused(self) -> None:
        warnings.warn(f"{self.name} does not use the image. {self.note}", UnusedImageWarning, stacklevel=4)


class Scene:
    """One example as one model has encoded it."""

    def __init__(self, captioner: Captioner, example: Example) -> None:
        self.captioner, self.example = captioner, example
        self.encoded: Any = None

    def subjects(self, k: int = 3) -> list[tuple[str, float]]:
        """Up to `k` guesses at what is pictured, best first, each with its probability."""
        _check_count("k", k)
        with self.captioner.lock:
            return self.captioner.subjects(self)[:k]

    def caption(self, highlights: Highlights = (), **options: Unpack[Options]) -> str:
        """A caption that turns to the highlights.

        require: each highlight is certain to appear.
        strength: how hard a controller leans towards them.
        subject: what is pictured. The caption opens with it, as given.
        max_words: the caption is written to be no longer than this.
        """
        return self.candidates(highlights, k=1, **options)[0]

    def captions(self, highlight_sets: Iterable[Highlights], **options: Unpack[Options]) -> list[str]:
        """A caption for each set of highlights. Written together, they come sooner than one by one."""
        if isinstance(highlight_sets, str):
            raise InputError(
                f"highlight_sets is {highlight_sets!r}. Give a list of lists, such as [['a phrase'], []]."
            )
        requests = [self._request(highlights, 1, **options) for highlights in highlight_sets]
        with self.captioner.lock:
            return [best for best, *_ in self.captioner.write(requests)] if requests else []

    def candidates(self, highlights: Highlights = (), k: int = 5, **options: Unpack[Options]) -> list[str]:
        """Up to `k` distinct captions, best first."""
        request = self._request(highlights, k, **options)
        with self.captioner.lock:
            return self.captioner.write([request])[0]

    def complete(
        self,
        left: str,
        right: str = "",
        highlights: Highlights = (),
        k: int = 5,
        *,
        subject: str | None = None,
        max_words: int | None = None,
    ) -> list[str]:
        """Up to `k` distinct sentences that start with `left` and end with `right`, best first."""
        _check_sides(left, right)
        request = self._request(highlights, k, subject=subject, max_words=max_words)
        with self.captioner.lock:
            return self.captioner.fill(request, left, right)

    def suggest(
        self,
        left: str,
        right: str = "",
        highlights: Highlights = (),
        k: int = 5,
        *,
        subject: str | None = None,
        max_words: int | None = None,
    ) -> Iterator[list[str]]:
        """Lists as from `complete`: a rough one at once, where the model has one, and last that of `complete` itself."""
        _check_sides(left, right)
        request = self._request(highlights, k, subject=subject, max_words=max_words)

        def stages() -> Iterator[list[str]]:
            with self.captioner.lock:
                first = self.captioner.sketch(request, left, right)
            first = [sentence for sentence in first if len(sentence.split()) <= (max_words or math.inf)]
            if first:
                yield first
            yield self.complete(left, right, request.spans, k, subject=subject, max_words=max_words)

        return stages()

    def _request(
        self,
        highlights: Highlights,
        k: int,
        require: bool = False,
        strength: float | None = None,
        subject: str | None = None,
        max_words: int | None = None,
    ) -> Request:
        _check_count("k", k)
        if strength is not None:
            if self.captioner.default_strength is None:
                raise InputError(
                    f"{self.captioner.name} has no strength. Leave it out, or use p_ctrl_phrase or an R-Ctrl."
                )
            if not isinstance(strength, int | float) or not 0 <= strength < math.inf:
                raise InputError(f"strength is {strength!r}. Give a number, 0 or more.")
        if (subject, max_words) != (None, None) and not self.captioner.takes_subject:
            name = "max_words" if subject is None else "subject"
            raise InputError(f"{self.captioner.name} takes no {name}. Leave it out, or use load_captioner().")
        if subject is not None and not (isinstance(subject, str) and subject.strip()):
            raise InputError(f"subject is {subject!r}. Give a few words, or None to let the model guess.")
        if max_words is not None:
            _check_count("max_words", max_words)
        spans = self.example.locate(highlights)
        return Request(self, spans, k, require, strength, subject and one_line(subject), max_words)


def _check_sides(left: Any, right: Any) -> None:
    if not isinstance(left, str) or not isinstance(right, str):
        raise InputError(f"left and right are {left!r} and {right!r}. Give two strings.")


def _check_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number, 1 or more.")
