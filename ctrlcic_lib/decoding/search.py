"""Beam search for many captions at once, with required phrases and a fixed beginning.

Hypotheses compete only with those that have said as much of the required phrases, so a phrase is
tried at every place in the sentence and stays where the whole reads best.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctrlcic_lib.core.listening import tell
from ctrlcic_lib.core.text import STOP_WORDS, WORD
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.rules import Rule, no_loops

CHOICES = 40  # Tokens tried for each hypothesis before it counts as a dead end.
LENGTH_POWER = 0.7


@dataclass(frozen=True)
class Goal:
    row: int  # The decoder's row that it starts from.
    max_tokens: int
    beams: int = 1
    required: tuple[str, ...] = ()
    begins: str = ""  # The text must start with this, however it is split into tokens.
    rule: Rule = no_loops
    end: int | None = None  # In place of the decoder's own end token.
    markers: frozenset[int] = frozenset()  # Special tokens that may be written.
    opening: str | None = None  # If the text is a caption, what stands before it there.


@dataclass(frozen=True)
class Hypothesis:
    goal: int
    tokens: tuple[int, ...] = ()
    score: float = 0.0
    text: str = ""
    # A required phrase enters the text as typed, not as decoded, so decoding restarts after it.
    fixed_text: str = ""
    fixed_tokens: int = 0
    owed: tuple[int, ...] = ()  # The rest of a required phrase.

    @property
    def rank(self) -> float:
        return self.score / max(len(self.tokens), 1) ** LENGTH_POWER


Watch = Callable[[Hypothesis, Tensor], None]


def search(decoder: Decoder, goals: Sequence[Goal], watch: Watch | None = None) -> list[list[Hypothesis]]:
    """For each goal, its finished hypotheses with distinct texts, best first."""
    return _Search(decoder.fork(), goals).run(watch)


class _Search:
    def __init__(self, decoder: Decoder, goals: Sequence[Goal]) -> None:
        self.decoder, self.goals, self.vocabulary = decoder, goals, decoder.vocabulary
        self.spelling = {
            phrase: self.vocabulary.encode(" " + phrase) for goal in goals for phrase in goal.required
        }
        self.finished: list[dict[str, Hypothesis]] = [{} for _ in goals]
        self.last_resort = [Hypothesis(index) for index in range(len(goals))]

    def run(self, watch: Watch | None) -> list[list[Hypothesis]]:
        alive = [(goal.row, Hypothesis(index)) for index, goal in enumerate(self.goals)]
        while alive:
            banks: dict[tuple[int, int], list[tuple[int, Hypothesis, bool]]] = defaultdict(list)
            for row, hypothesis in alive:
                logprobs = self.decoder.logprobs[row, : len(self.vocabulary)]
                if watch:
                    watch(hypothesis, logprobs)
                for child, ended in self._children(hypothesis, logprobs):
                    banks[child.goal, self._required_tokens_left(child)].append((row, child, ended))
            kept = [survivor for bank in banks.values() for survivor in self._best(bank)]
            promising = {child.goal for _, child in kept if self._may_improve(child)}
            kept = [(row, child) for row, child in kept if child.goal in promising]
            if kept:
                leader = max((child for _, child in kept), key=lambda child: child.score)
                opening = self.goals[leader.goal].opening
                tell(None if opening is None else opening + leader.text)
                self.decoder.notice([child.text for _, child in kept])
                self.decoder.read([row for row, _ in kept], [child.tokens[-1:] for _, child in kept])
            alive = [(row, child) for row, (_, child) in enumerate(kept)]
        return [
            sorted(finished.values(), key=lambda hypothesis: -hypothesis.rank) or [self._salvage(fallback)]
            for finished, fallback in zip(self.finished, self.last_resort, strict=True)
        ]

    def _missing(self, hypothesis: Hypothesis) -> list[str]:
        return [phrase for phrase in self.goals[hypothesis.goal].required if phrase not in hypothesis.text]

    def _required_tokens_left(self, hypothesis: Hypothesis) -> int:
        """Tokens of required phrases still to be written."""
        return len(hypothesis.owed) + sum(
            len(self.spelling[phrase]) or 1 for phrase in self._missing(hypothesis)
        )

    def _children(self, parent: Hypothesis, logprobs: Tensor) -> Iterator[tuple[Hypothesis, bool]]:
        if parent.owed:
            yield self._force(parent, parent.owed, parent.text, logprobs), False
            return
        goal = self.goals[parent.goal]
        missing = self._missing(parent)
        for phrase in missing:
            if self.spelling[phrase] and goal.rule(parent.text, True):
                yield self._force(parent, self.spelling[phrase], f"{parent.text} {phrase}", logprobs), False
        if len(parent.tokens) < goal.max_tokens + sum(len(self.spelling[phrase]) for phrase in goal.required):
            yield from self._free_children(parent, logprobs, may_end=not missing)

    def _force(self, parent: Hypothesis, tokens: Sequence[int], text: str, logprobs: Tensor) -> Hypothesis:
        written = (*parent.tokens, tokens[0])
        score = parent.score + logprobs[tokens[0]].item()
        return Hypothesis(parent.goal, written, score, text, text, len(written), tuple(tokens[1:]))

    def _free_children(
        self, parent: Hypothesis, logprobs: Tensor, may_end: bool
    ) -> Iterator[tuple[Hypothesis, bool]]:
        goal = self.goals[parent.goal]
        wanted = goal.beams
        end = self.decoder.end if goal.end is None else goal.end
        if unwritten := goal.begins[len(parent.text) :]:
            allowed = self.vocabulary.continuing(unwritten)
            logprobs = torch.full_like(logprobs, -torch.inf).index_copy(0, allowed, logprobs[allowed])
        best = logprobs.topk(min(max(CHOICES, 2 * wanted), len(logprobs)))
        for logprob, token in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            if not wanted or logprob == -torch.inf:
                return
            child = replace(parent, tokens=(*parent.tokens, token), score=parent.score + logprob)
            if token == end:
                has_words = goal.end is not None or WORD.search(parent.text)
                if may_end and has_words and goal.rule(parent.text, True):
                    wanted -= 1
                    yield child, True
            elif token not in self.vocabulary.special or token in goal.markers:
                added = self.vocabulary.text(child.tokens[parent.fixed_tokens :])
                child = replace(child, text=parent.fixed_text + added)
                runs_on = parent.fixed_text[-1:].isalnum() and added[:1].isalnum()
                if not runs_on and "\n" not in added and (unwritten or goal.rule(child.text, False)):
                    wanted -= 1
                    yield child, False

    def _best(self, bank: list[tuple[int, Hypothesis, bool]]) -> Iterator[tuple[int, Hypothesis]]:
        seen: set[tuple[str, bool]] = set()
        for row, child, ended in sorted(bank, key=lambda entry: -entry[1].score):
            if len(seen) == self.goals[child.goal].beams:
                return
            if (child.text, ended) in seen:
                continue
            seen.add((child.text, ended))
            if ended:
                self.finished[child.goal].setdefault(child.text.strip(), child)
                continue
            fallback = self.last_resort[child.goal]
            progress = (-self._required_tokens_left(child), len(child.tokens))
            fallback_progress = (-self._required_tokens_left(fallback), len(fallback.tokens))
            if progress > fallback_progress:
                self.last_resort[child.goal] = child
            yield row, child

    def _may_improve(self, hypothesis: Hypothesis) -> bool:
        ranks = sorted((done.rank for done in self.finished[hypothesis.goal].values()), reverse=True)
        beams = self.goals[hypothesis.goal].beams
        return len(ranks) < beams or hypothesis.rank > ranks[beams - 1]

    def _salvage(self, hypothesis: Hypothesis) -> Hypothesis:
        """Nothing reached an end: keep the longest try, without a last word that may be half written."""
        goal = self.goals[hypothesis.goal]
        text = hypothesis.text
        keep = max(len(hypothesis.fixed_text), len(goal.begins))
        while (cut := text.rstrip().rfind(" ")) >= max(keep, 1):
            text = text[:cut]
            if goal.rule(text, True) and text.rpartition(" ")[2].lower() not in STOP_WORDS:
                break
        text = text[:keep] + text[keep:].rstrip(",;:( ")
        text = text if text.startswith(goal.begins) else goal.begins
        for phrase in goal.required:
            if phrase not in text:
                text += f", {phrase}"
        return replace(hypothesis, text=text.lstrip(","))
