"""A simulated typist, who sees what CaptionCompleter shows and pays for every key."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from ctrlcic_lib.core.suggestions import next_word, typed_along
from ctrlcic_lib.evaluation.statistics import Score, estimate

Suggest = Callable[[str], list[str]]  # The text so far -> whole sentences, best first.


class Stroke(NamedTuple):
    """One character typed, or one suggestion taken."""

    action: Literal["type", "word", "sentence"]
    text: str  # In the box afterwards.
    arrows: int = 0  # Presses of down, or of up if negative, before taking.
    rank: int = 0
    offered: Sequence[str] = ()

    @property
    def keys(self) -> int:
        return 1 + abs(self.arrows)


def type_out(sentence: str, suggest: Suggest) -> Iterator[Stroke]:
    """At each point it does what gains most: a suggestion only if that is correct and saves a key."""
    text = ""
    chosen = None
    answers: list[list[str]] = []
    while text != sentence:
        # As in the widget, typing along an earlier answer only narrows it.
        offered = next(filter(None, (typed_along(answer, text, "") for answer in reversed(answers))), None)
        if offered is None:
            offered = suggest(text)
            answers.append(offered)
        chosen = chosen if chosen in offered else None
        options = _correct_options(sentence, text, offered, offered.index(chosen) if chosen else 0)
        typed = Stroke("type", sentence[: len(text) + 1])
        stroke = max([typed, *options], key=lambda option: len(option.text) - option.keys)
        if stroke.action != "type":
            chosen = offered[stroke.rank - 1] if stroke.action == "word" else None
        text = stroke.text
        yield stroke


def _correct_options(sentence: str, text: str, offered: list[str], position: int) -> Iterator[Stroke]:
    for index, suggestion in enumerate(offered):
        down = (index - position) % len(offered)
        arrows = min(down, down - len(offered), key=abs)  # The list wraps around.
        if sentence.startswith(suggestion):
            yield Stroke("sentence", suggestion, arrows, index + 1, offered)
        if suggestion.startswith(text):
            longer = text + next_word(suggestion, text, "")
            if sentence.startswith(longer):
                yield Stroke("word", longer, arrows, index + 1, offered)


def savings(sentences: Sequence[str], strokes: Sequence[Sequence[Stroke]]) -> dict[str, Score]:
    """Against typing every character, over all the sentences together, x100."""

    def saved(cost: Callable[[Stroke], int]) -> Score:
        rows = [
            (sum(map(cost, sentence_strokes)), len(text))
            for text, sentence_strokes in zip(sentences, strokes, strict=True)
        ]
        return estimate(rows, lambda sample: 100 * (1 - sample[:, 0].sum() / sample[:, 1].sum()))

    return {
        "keys": saved(lambda stroke: stroke.keys),
        "characters": saved(lambda stroke: stroke.action == "type"),
    }
