"""Captioners with no model. Their rows show what a metric gives for no understanding at all."""

from collections.abc import Callable, Sequence

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.registry import register
from ctrlcic_lib.core.text import one_line, sentences_with
from ctrlcic_lib.highlights.clauses import clause_around, focused
from ctrlcic_lib.models.base import Captioner, Request


class FunctionCaptioner(Captioner):
    """A function of (example, phrases), behind the common interface."""

    def __init__(self, name: str, function: Callable[[Example, list[str]], str]) -> None:
        super().__init__()
        self.name = name
        self.function = function
        self.note = function.__doc__ or ""

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        return [[self._caption(request)] for request in requests]

    def _caption(self, request: Request) -> str:
        caption = self.function(request.scene.example, request.phrases)
        if not isinstance(caption, str):
            raise InputError(
                f"The system {self.name!r} returned {caption!r:.80}. Return a caption, as a string."
            )
        if not all(phrase in caption for phrase in request.required):
            raise InputError(
                f"{self.name} is a function, so no phrase can be made certain. Leave require out."
            )
        return caption


@register(label="Reference caption")
def reference(example: Example, phrases: list[str]) -> str:
    """Repeats the corpus's first caption, whatever the highlight."""
    return "".join(example.captions[:1])


@register(label="Copy the highlight")
def copy(example: Example, phrases: list[str]) -> str:
    """Copies the highlight, or the page title where there is none."""
    return ", ".join(phrases) or example.page_title


@register(label="Page title")
def page_title(example: Example, phrases: list[str]) -> str:
    """Writes the page title, whatever the highlight."""
    return example.page_title


@register(label="Page title, highlight")
def template(example: Example, phrases: list[str]) -> str:
    """Writes the page title, then the highlight."""
    return ", ".join(filter(None, [example.page_title, *phrases]))


@register(label="Page title. clause")
def page_title_clause(example: Example, phrases: list[str]) -> str:
    """Writes the page title, then pastes the clause around each highlight."""
    text = example.section_text
    spans = example.locate(phrases)
    parts = [example.page_title]
    for sentence in sentences_with(text, spans):
        words = one_line(sentence.of(text))
        inside = example.phrases(filter(sentence.overlaps, spans))
        parts.append(clause_around(words, inside) or focused(words, inside).rstrip("."))
    return ". ".join(filter(None, parts))


TRIVIAL = ("reference", "copy", "page_title", "template", "page_title_clause")
