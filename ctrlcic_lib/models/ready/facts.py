"""Turning a sentence of the article into a short fact that stands alone, and checking it before it is shown."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import regex

from ctrlcic_lib.core.errors import NotComputed
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, mentions, one_line, sentences_with
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.prompt_lookup import PromptLookup
from ctrlcic_lib.decoding.rules import restore_unknown
from ctrlcic_lib.decoding.search import Goal
from ctrlcic_lib.decoding.steering import Steering
from ctrlcic_lib.models.ready.prompt import fact_prompt, own_sentence
from ctrlcic_lib.models.ready.writer import PROMPTS_AT_ONCE, Writer, fits, writing_rule
from ctrlcic_lib.models.support import load_support_model
from ctrlcic_lib.models.support.model import SupportModel

MIN_FACT_SUPPORT = 0.9  # Strict, since another fact can be had. Chosen on validation pictures.
FURTHER_CANDIDATES = 4
_OWNER = regex.compile(r"(\w+)['’]s\b")
_POSSESSIVE_PRONOUN = regex.compile(r"(?i)\b(?:his|her|its|their)\b")
_CUT_QUOTATION = regex.compile(
    r' ["”]\.?$'
)  # The writer meant to stop, and a rule made it close the quotation.


@dataclass(eq=False)
class Task:
    """A call for facts from one sentence, and its answer."""

    example: Example
    spans: list[Span]
    k: int = 1
    require: bool = False  # Whether the highlights must keep their case.
    max_words: int | None = None
    steering: Steering | None = None
    facts: list[str] = field(default_factory=list)  # Best first.
    tried: set[str] = field(default_factory=set)
    is_done: bool = False

    @property
    def phrases(self) -> list[str]:
        return self.example.phrases(self.spans)

    def is_writable(self, text: str) -> bool:
        return self.steering is None or self.steering.allows(text)

    def allows(self, fact: str) -> bool:
        wanted = filter(self.is_writable, self.phrases)
        holds = (phrase in fact if self.require else mentions(fact, phrase) for phrase in wanted)
        is_whole = fits(fact, self.max_words) and not _CUT_QUOTATION.search(fact)
        return all(holds) and is_whole and not adds_an_owner(fact, self.example, self.spans)


def adds_an_owner(fact: str, example: Example, spans: Sequence[Span]) -> bool:
    """The writer likes to hand a thing to the page's topic, and the checker, which reads the title, lets that pass."""
    text = example.section_text
    source = " ".join([example.page_title, *(sentence.of(text) for sentence in sentences_with(text, spans))])
    new_owners = set(_OWNER.findall(fact)) - set(_OWNER.findall(source))
    return bool(new_owners) and not _POSSESSIVE_PRONOUN.search(source)


class FactWriter(Writer):
    @cached_property
    def checker(self) -> SupportModel | None:
        try:
            return load_support_model(str(self.device), self.on_runtime)
        except NotComputed as error:
            warnings.warn(f"Facts cannot be checked, so captions quote the article. {error}", stacklevel=2)
            return None

    def write(self, tasks: Sequence[Task]) -> None:
        """Fill in each task's facts. Where none passes the check, the article's own sentence stands, if it fits."""
        tasks = [task for task in dict.fromkeys(tasks) if not task.is_done]
        if tasks and self.checker:
            for start in range(0, len(tasks), PROMPTS_AT_ONCE):
                self._write(tasks[start : start + PROMPTS_AT_ONCE], self.checker)
        for task in tasks:
            sentence = own_sentence(task.example, task.spans, self.vocabulary)
            if not task.facts and fits(sentence, task.max_words) and task.is_writable(sentence):
                task.facts.append(sentence)
            task.is_done = True

    def prompt(self, task: Task) -> str:
        return fact_prompt(task.example, task.spans, task.max_words, self.vocabulary)

    def _write(self, tasks: Sequence[Task], checker: SupportModel) -> None:
        prompts = [self.prompt(task) for task in tasks]
        decoder = self.read(prompts, [""] * len(tasks))
        # A fact mostly copies its sentence, so a lone beam can read several tokens in a step.
        copying = PromptLookup(decoder, [self.vocabulary.encode(prompt) for prompt in prompts])
        self._try(copying, dict(enumerate(tasks)), 1, checker)
        if short := {row: task for row, task in enumerate(tasks) if len(task.facts) < task.k}:
            beams = max(FURTHER_CANDIDATES, *(task.k for task in short.values()))
            self._try(decoder, short, beams, checker)

    def _try(self, decoder: Decoder, tasks: dict[int, Task], beams: int, checker: SupportModel) -> None:
        """Search from each task's row, and keep the facts that pass."""
        goals = []
        for row, task in tasks.items():
            rule = writing_rule(task.example.context, "", task.phrases, task.max_words)
            goals.append(
                Goal(
                    row,
                    self.spec.caption_tokens,
                    beams,
                    rule=rule,
                    markers=self.markers,
                    opening="",
                    steering=task.steering,
                )
            )
        written = self.search(decoder, goals, [task.max_words for task in tasks.values()])
        for task, texts in zip(tasks.values(), written, strict=True):
            for text in texts:
                fact = one_line(restore_unknown(text, task.example.context))
                if len(task.facts) == task.k or fact in task.tried or not task.allows(fact):
                    continue
                task.tried.add(fact)
                [support] = checker([(fact, task.example, task.spans)])
                if support >= MIN_FACT_SUPPORT:
                    task.facts.append(fact)
