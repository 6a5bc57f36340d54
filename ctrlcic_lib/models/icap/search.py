"""Beam search for the LSTM completers, light enough to run on every keystroke."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ctrlcic_lib.models.icap.vocabulary import END


@dataclass(frozen=True)
class Limits:
    beams: int
    max_tokens: int
    first: range | None = None  # The tokens that may come first.
    retyped: int | None = None  # A first token that the user has typed in full, and so adds nothing.
    banned: tuple[int, ...] = ()
    must_add: bool = False
    no_repeat: int = 0  # No run of this many tokens may occur twice.
    # Each line opens differently and ranks by that opening, since a typist takes one word at a time.
    distinct_openings: bool = False


class _Line(NamedTuple):
    score: float
    tokens: tuple[int, ...]
    parent: int | None  # The row that it goes on from, or None once it has ended.


def beam_search(
    network: Any, state: Any, context: Any, read: tuple[int, ...], limits: Limits
) -> list[tuple[int, ...]]:
    """The best continuations of the tokens `read`, which led to `state`. Scores are not normalised for length."""
    live = [_Line(0.0, (), 0)]
    ended: list[_Line] = []
    for step in range(limits.max_tokens):
        logprobs = network.logits(state[0], context).log_softmax(dim=-1)
        for token in limits.banned:
            logprobs[:, token] = -torch.inf
        offered = limits.first if step == 0 and limits.first else range(logprobs.shape[1])
        best = logprobs[:, offered.start : offered.stop].topk(min(limits.beams + 2, len(offered)))
        lines = list(ended)
        for row, (line, scores, tokens) in enumerate(
            zip(live, best[0].tolist(), best[1].tolist(), strict=True)
        ):
            choices = [(score, offered[token]) for score, token in zip(scores, tokens, strict=True)]
            lines += _children(line, row, choices, read, limits)
        lines = sorted(lines, key=lambda line: -line.score)[: limits.beams]
        live = [line for line in lines if line.parent is not None]
        ended = [line for line in lines if line.parent is None]
        if not live:
            break
        device = state[0].device
        rows = torch.tensor([line.parent for line in live], device=device)
        last = torch.tensor([line.tokens[-1] for line in live], device=device)
        state = network.advance(last, (state[0][rows], state[1][rows]), context)
    return [line.tokens for line in (*ended, *live)]


def _children(
    line: _Line, row: int, choices: list[tuple[float, int]], read: tuple[int, ...], limits: Limits
) -> list[_Line]:
    has_added = line.tokens not in ((), (limits.retyped,))
    children = []
    for score, token in choices:
        tokens = (*line.tokens, token)
        if score == -torch.inf or (token == END and limits.must_add and not has_added):
            continue
        if token != END and has_added and _repeats(read + tokens, limits.no_repeat):
            continue
        total = line.score + score
        child = _Line(total, line.tokens, None) if token == END else _Line(total, tokens, row)
        if has_added and limits.distinct_openings:
            return [child._replace(score=line.score)]
        children.append(child)
    return children


def _repeats(tokens: tuple[int, ...], run: int) -> bool:
    return run > 0 and any(tokens[start : start + run] == tokens[-run:] for start in range(len(tokens) - run))
