"""The calls that every model answers."""

import math
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ctrlcic_lib.core.errors import InputError, UnusedImageWarning
from ctrlcic_lib.core.example import Example, Highlight
from ctrlcic_lib.core.text import Span

Highlights = Iterable[Highlight] | None


@dataclass
class Request:
    """One checked call for captions."""

    scene: "Scene"
    spans: list[Span] = field(default_factory=list)
    k: int = 1
    require: bool = False
    strength: float | None = None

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
    default_strength: float | None = None  # None where the model has no strength to set.

    def __init__(self) -> None:
        # Widget callbacks may arrive on several threads.
        self.lock = threading.RLock()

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

    def caption(
        self, highlights: Highlights = (), *, require: bool = False, strength: float | None = None
    ) -> str:
        """A caption that turns to the highlights. With `require`, each of them is certain to appear."""
        return self.candidates(highlights, k=1, require=require, strength=strength)[0]

    def captions(
        self, highlight_sets: Iterable[Highlights], *, require: bool = False, strength: float | None = None
    ) -> list[str]:
        """A caption for each set of highlights. Written together, they come sooner than one by one."""
        if isinstance(highlight_sets, str):
            raise InputError(
                f"highlight_sets is {highlight_sets!r}. Give a list of lists, such as [['a phrase'], []]."
            )
        requests = [self._request(highlights, 1, require, strength) for highlights in highlight_sets]
        with self.captioner.lock:
            return [best for best, *_ in self.captioner.write(requests)] if requests else []

    def candidates(
        self, highlights: Highlights = (), k: int = 5, *, require: bool = False, strength: float | None = None
    ) -> list[str]:
        """Up to `k` distinct captions, best first."""
        request = self._request(highlights, k, require, strength)
        with self.captioner.lock:
            return self.captioner.write([request])[0]

    def complete(self, left: str, right: str = "", highlights: Highlights = (), k: int = 5) -> list[str]:
        """Up to `k` distinct sentences that start with `left` and end with `right`, best first."""
        if not isinstance(left, str) or not isinstance(right, str):
            raise InputError(f"left and right are {left!r} and {right!r}. Give two strings.")
        request = self._request(highlights, k, False, None)
        with self.captioner.lock:
            return self.captioner.fill(request, left, right)

    def _request(self, highlights: Highlights, k: int, require: bool, strength: float | None) -> Request:
        if isinstance(k, bool) or not isinstance(k, int) or k < 1:
            raise InputError(f"k is {k!r}. Give a whole number, 1 or more.")
        if strength is not None:
            if self.captioner.default_strength is None:
                raise InputError(
                    f"{self.captioner.name} has no strength. Leave it out, or use p_ctrl_phrase or an R-Ctrl."
                )
            if not isinstance(strength, int | float) or not 0 <= strength < math.inf:
                raise InputError(f"strength is {strength!r}. Give a number, 0 or more.")
        return Request(self, self.example.locate(highlights), k, require, strength)
