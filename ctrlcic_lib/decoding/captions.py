"""Whole captions for a batch of requests, from a decoder that has read their prompts."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.search import Goal, Hypothesis, search

REQUIRED_BEAMS = 2  # For each amount of required text said so far.


def write_captions(
    decoder: Decoder, goals: Sequence[Goal], tidy: Callable[[int, str], str] = lambda row, text: text
) -> list[list[str]]:
    """Up to `beams` captions for each goal. Phrases are forced only where the model does not say them itself."""

    def texts(goal: Goal, hypotheses: list[Hypothesis]) -> list[str]:
        """Tidied where that leaves the required phrases whole."""
        forms = (
            (one_line(tidy(goal.row, hypothesis.text)), one_line(hypothesis.text))
            for hypothesis in hypotheses
        )
        whole = ([form for form in pair if all(phrase in form for phrase in goal.required)] for pair in forms)
        return list(dict.fromkeys(pair[0] for pair in whole if pair))

    free = search(decoder, [replace(goal, required=(), opening="") for goal in goals])
    captions = [texts(goal, hypotheses) for goal, hypotheses in zip(goals, free, strict=True)]
    short = [index for index, goal in enumerate(goals) if goal.required and len(captions[index]) < goal.beams]
    forcing = [replace(goals[index], beams=max(goals[index].beams, REQUIRED_BEAMS)) for index in short]
    for index, hypotheses in zip(short, search(decoder, forcing), strict=True):
        captions[index] += texts(goals[index], hypotheses)
    return [list(dict.fromkeys(written))[: goal.beams] for goal, written in zip(goals, captions, strict=True)]
