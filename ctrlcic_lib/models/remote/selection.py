"""Test highlights chosen by a language model, from the text alone (section 4 of Ctrl-CIC)."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from ctrlcic_lib.core.blank import is_blank
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.highlights.picker import seeded_sets
from ctrlcic_lib.models.remote.client import ChatClient
from ctrlcic_lib.models.remote.messages import CONTEXT_CHARACTERS, Form, Question

CANDIDATES = 10
_TASK = (
    f"A reader marks words in a section of an article, to steer the caption of its picture. List {CANDIDATES} words "
    "or short phrases that a reader might mark, each on a different matter. Copy each exactly from the section."
)


class Phrases(Form):
    phrases: list[str]

    def answers(self, question: Question) -> bool:
        section = Example(section_text=question.data["section_text"])
        return bool(usable_spans(section, self.phrases[:CANDIDATES]))


def usable_spans(example: Example, phrases: Iterable[str]) -> list[Span]:
    """Without the phrases that are absent, repeated or overlapping. The earlier in the list wins."""
    kept: dict[str, Span] = {}
    for phrase in phrases:
        with suppress(InputError):
            [span] = example.locate([phrase])
            if not any(map(span.overlaps, kept.values())):
                kept.setdefault(span.of(example.section_text).casefold(), span)
    return sorted(kept.values())


def with_selected_highlights(
    client: ChatClient, examples: Sequence[Example], singles: int, pairs: int, seed: int
) -> list[Example]:
    """The examples with new `highlight_sets`. One whose reply failed has none."""
    rows = [row for row, example in enumerate(examples) if not is_blank(example.section_text)]
    questions = [
        Question(_TASK, {"section_text": examples[row].section_text[:CONTEXT_CHARACTERS]}) for row in rows
    ]
    answers = {row: reply.answer for row, reply in zip(rows, client.ask(questions, Phrases), strict=True)}
    chosen = []
    for row, example in enumerate(examples):
        answer = answers.get(row)
        spans = usable_spans(example, answer.phrases[:CANDIDATES] if answer else [])
        sets = seeded_sets(spans, 1, singles, f"{seed} {example.id}") + seeded_sets(
            spans, 2, pairs, f"{seed} {example.id}"
        )
        chosen.append(replace(example, highlight_sets=sets))
    return chosen
