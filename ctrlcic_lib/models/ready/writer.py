"""Writing the rest of a caption, once its subject is settled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.grounding import Grounding
from ctrlcic_lib.core.pretrained import config_of
from ctrlcic_lib.core.text import is_balanced, mentions, one_line
from ctrlcic_lib.decoding.rules import Rule, grounded, restore_unknown
from ctrlcic_lib.decoding.search import Goal, Hypothesis, search
from ctrlcic_lib.decoding.t5_decoder import T5Decoder
from ctrlcic_lib.decoding.t5_engine import T5Engine, TorchT5
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.models.base import Request
from ctrlcic_lib.models.ready.network import WriterNetwork
from ctrlcic_lib.models.ready.prompt import prompt
from ctrlcic_lib.models.spec import WEIGHTS, ModelSpec
from ctrlcic_lib.runtime.t5 import RuntimeT5, is_supported
from ctrlcic_lib.runtime.threads import beside_runtime

BEAMS = 3
PLAIN_WORDS = 4  # After the subject. Chosen on validation pictures.
REQUESTS_AT_ONCE = 12  # Each holds some megabytes of keys and values.
WILLING = math.log(0.15)  # A less likely token is one that a rule has forced.


class Writer:
    """Every request has its subject by now. That is read, never written, so it stays exactly as given."""

    reranks = True  # Whether a beam that holds the highlights goes before a likelier one that does not.

    def __init__(self, folder: Path, spec: ModelSpec, device: torch.device, quantize: bool) -> None:
        self.spec, self.device, self.vocabulary = spec, device, Vocabulary.of(spec.backbone)

        def unmerged() -> Any:
            (network := WriterNetwork(spec)).load_weights(folder / WEIGHTS)
            return network.model

        self.on_runtime = quantize and is_supported(config_of(spec.backbone))
        if self.on_runtime:
            self.engine: T5Engine = RuntimeT5(spec.backbone, folder / WEIGHTS, unmerged)
        else:
            self.engine = TorchT5(WriterNetwork(spec).for_inference(folder / WEIGHTS, device).model)

    @beside_runtime
    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        batches = (
            requests[start : start + REQUESTS_AT_ONCE] for start in range(0, len(requests), REQUESTS_AT_ONCE)
        )
        return [captions for batch in batches for captions in self._write(batch)]

    def _write(self, requests: Sequence[Request]) -> list[list[str]]:
        requests = list(map(_with_plain_limit, requests))
        decoder, unknown = self._decoder(requests), frozenset({self.vocabulary.unknown or 0})
        goals = [
            Goal(
                row,
                self.spec.caption_tokens,
                max(request.k, BEAMS),
                rule=_rule(request),
                end=decoder.end,
                markers=unknown,
                opening=request.subject,
            )
            for row, request in enumerate(requests)
        ]
        found = self._search(decoder, goals, requests)
        forcing = [
            replace(
                goal,
                required=tuple(phrase for phrase in request.required if phrase not in str(request.subject)),
            )
            for goal, request, captions in zip(goals, requests, found, strict=True)
            if request.required and sum(_holds_required(caption, request) for caption in captions) < request.k
        ]
        for goal, captions in zip(forcing, self._search(decoder, forcing, requests), strict=True):
            found[goal.row] += captions
        return [self._best(captions, request) for captions, request in zip(found, requests, strict=True)]

    @torch.no_grad()
    def _decoder(self, requests: Sequence[Request]) -> T5Decoder:
        engine, vocabulary, tokenizer = self.engine, self.vocabulary, self.vocabulary.tokenizer
        prompts = (
            prompt(one.scene.example, str(one.subject), one.spans, one.max_words, vocabulary)
            for one in requests
        )
        rows = (
            torch.tensor([*vocabulary.encode(text), tokenizer.eos_token_id], device=self.device)
            for text in prompts
        )
        sources = [engine.source(engine.encode(engine.embed(row))) for row in rows]
        decoder = T5Decoder(engine, vocabulary, sources, None)
        openings = [
            [tokenizer.pad_token_id, *vocabulary.encode(str(request.subject))] for request in requests
        ]
        decoder.read(list(range(len(requests))), openings)
        return decoder

    def _search(
        self, decoder: T5Decoder, goals: Sequence[Goal], requests: Sequence[Request]
    ) -> list[list[str]]:
        """Only captions whose last word and end the model itself chose, and not the word limit."""
        unlikely: dict[tuple[int, tuple[int, ...]], Tensor] = {}
        at_limit = set()

        def watch(one: Hypothesis, logprobs: Tensor) -> None:
            request = requests[goals[one.goal].row]
            unlikely[one.goal, one.tokens] = logprobs < WILLING
            if not _fits(f"{request.subject}{one.text} more", request):
                at_limit.add((one.goal, one.tokens))

        def is_willing(one: Hypothesis) -> bool:
            steps = [((one.goal, one.tokens[:place]), token) for place, token in enumerate(one.tokens)]
            return one.tokens[-1:] == (decoder.end,) and not any(
                unlikely[before][token]
                for before, token in steps
                if before in at_limit or token == decoder.end
            )

        return [
            [_caption(requests[goal.row], one.text) for one in hypotheses if is_willing(one)]
            for goal, hypotheses in zip(goals, search(decoder, goals, watch), strict=True)
        ]

    def _best(self, captions: list[str], request: Request) -> list[str]:
        captions = [
            caption
            for caption in dict.fromkeys(captions)
            if _holds_required(caption, request) and _fits(caption, request)
        ]
        if self.reranks:
            captions.sort(
                key=lambda caption: sum(not mentions(caption, phrase) for phrase in request.phrases)
            )
        if captions:
            return captions[: request.k]
        # Where the limit left no room for a sentence, the highlights may still fit.
        has_room = request.max_words and _fits(" ".join([str(request.subject), *request.phrases]), request)
        return [bare_caption(request, request.phrases if has_room else request.required)]


def bare_caption(request: Request, phrases: Sequence[str]) -> str:
    """The subject and the phrases, where no sentence can be written."""
    subject = str(request.subject)
    caption = ", ".join(filter(None, [subject, *(phrase for phrase in phrases if phrase not in subject)]))
    if not _fits(caption, request):
        raise InputError(
            f"max_words is {request.max_words}, but {caption!r} is longer already. Allow more words."
        )
    return caption


def _with_plain_limit(request: Request) -> Request:
    """With no highlight to relate, a longer caption only adds a clause, which is often wrong."""
    if request.spans:
        return request
    limit = len(str(request.subject).split()) + PLAIN_WORDS
    return replace(request, max_words=min(limit, request.max_words or limit))


def _caption(request: Request, rest: str) -> str:
    return one_line(f"{request.subject}{restore_unknown(rest, request.scene.example.context)}")


def _fits(caption: str, request: Request) -> bool:
    return request.max_words is None or len(caption.split()) <= request.max_words


def _holds_required(caption: str, request: Request) -> bool:
    return all(phrase in caption for phrase in request.required)


def _rule(request: Request) -> Rule:
    """No loop, no name or number from outside the article, nothing left open, and no more words than allowed."""
    subject = str(request.subject)
    is_grounded = grounded(Grounding(f"{request.scene.example.context} {subject}"))
    can_balance = all(map(is_balanced, request.phrases))

    def rule(rest: str, whole: bool) -> bool:
        if (
            rest[:1].isalnum()
            or not _fits(subject + rest, request)
            or (whole and can_balance and not is_balanced(rest))
        ):
            return False
        return not rest.strip() or is_grounded(subject + rest, whole)

    return rule
