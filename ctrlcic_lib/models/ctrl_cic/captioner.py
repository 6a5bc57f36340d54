"""Ctrl-CIC's captioners on a T5-family model: CIC and Ext, Tune, P-Ctrl and R-Ctrl."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.pretrained import fetching
from ctrlcic_lib.core.text import Span, mentions, word_spans
from ctrlcic_lib.data.features import image_vector
from ctrlcic_lib.data.images import load_image
from ctrlcic_lib.decoding.captions import write_captions
from ctrlcic_lib.decoding.decoder import Decoder
from ctrlcic_lib.decoding.guidance import Guided, Strength
from ctrlcic_lib.decoding.infill import complete
from ctrlcic_lib.decoding.prompt_lookup import Drafting
from ctrlcic_lib.decoding.rules import restore_unknown
from ctrlcic_lib.decoding.search import Goal, search
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.models.base import Captioner, Request, Scene
from ctrlcic_lib.models.ctrl_cic.decoder import Projected, T5Decoder, Weigh
from ctrlcic_lib.models.ctrl_cic.layout import T5Input, T5Layout
from ctrlcic_lib.models.ctrl_cic.network import T5Network, WeightPredictor
from ctrlcic_lib.models.linear import speed_up_decoding
from ctrlcic_lib.models.methods import PREFIX_TOKENS, T5_METHODS
from ctrlcic_lib.models.spec import PREDICTOR_WEIGHTS, WEIGHTS, ModelSpec

# Adaptive recalibration: with each word that passes a highlight by, its boost grows by this share, up to a limit.
GROWTH, MOST_URGENCY = 0.1, 1.6
GUIDANCE = 0.5  # P-Ctrl's default strength. All three were chosen on validation examples.


@dataclass
class _Encoded:
    source: T5Input
    states: Tensor  # [position, width]
    projected: Projected
    weights: np.ndarray | None  # R-Ctrl's, as predicted.


@dataclass
class _Memory:
    image: Tensor | None
    windows: dict[T5Input, _Encoded] = field(default_factory=dict)


class T5Captioner(Captioner):
    def __init__(self, folder: Path, spec: ModelSpec, device: torch.device) -> None:
        from transformers import AutoTokenizer

        super().__init__()
        self.name, self.spec, self.device, self.method = spec.method, spec, device, T5_METHODS[spec.method]
        self.sees_images, self.default_strength = spec.image_encoder is not None, spec.strength
        if spec.method == "p_ctrl_phrase":
            self.default_strength = GUIDANCE
        self.note = (
            ""
            if self.sees_images
            else "It never saw a picture in training, so it writes from the text alone."
        )
        # Our controllers watch the caption as it is written, and steer only until it has said the highlight.
        self.adaptive = self.method.trained_on == "phrases"
        with fetching(spec.backbone):
            self.vocabulary = Vocabulary(AutoTokenizer.from_pretrained(spec.backbone))
        self.layout = T5Layout(self.vocabulary, spec.context_tokens)
        self.network = T5Network(spec).for_inference(folder / WEIGHTS, device)
        speed_up_decoding(self.network.model)
        self.predictor, self.predicts_relevance = None, self.method.control == "weights"
        if self.method.control == "weights":
            self.predictor = WeightPredictor(spec).for_inference(folder / PREDICTOR_WEIGHTS, device)

    def parameter_count(self) -> int:
        networks = filter(None, [self.network, self.predictor])
        return sum(parameter.numel() for network in networks for parameter in network.parameters())

    def encode(self, example: Example) -> _Memory:
        image = None if example.image is None else load_image(example.image)
        if image is not None and not self.sees_images:
            self.say_image_is_unused()
        encoder = self.spec.image_encoder
        memory = _Memory(image_vector(encoder, self.device, image) if image and encoder else None)
        self._window(memory, self.layout.read(example))
        return memory

    def write(self, requests: Sequence[Request]) -> list[list[str]]:
        unknown = frozenset([] if self.vocabulary.unknown is None else [self.vocabulary.unknown])
        goals = [
            Goal(row, self.spec.caption_tokens, request.k, request.required, markers=unknown)
            for row, request in enumerate(requests)
        ]
        return write_captions(
            self._prompted(requests),
            goals,
            lambda row, text: restore_unknown(text, requests[row].scene.example.context),
        )

    def fill(self, request: Request, left: str, right: str) -> list[str]:
        def start(tokens: list[int]) -> T5Decoder:
            decoder = self._decoder([request], typed=(left, right))
            decoder.read([0], [self._prompts([request])[0] + tokens])
            return decoder

        context, limit = request.scene.example.context, self.spec.caption_tokens
        return complete(start, self.vocabulary, left, right, context=context, k=request.k, max_tokens=limit)

    def relevance(self, scene: Scene) -> list[tuple[Span, float]] | None:
        with self.lock:
            encoded = self._encoded(Request(scene))
        if encoded.weights is None:
            return None
        scores = 2 * encoded.weights[encoded.source.section] - 1
        return list(zip(encoded.source.section_spans, scores.tolist(), strict=True))

    @torch.no_grad()
    def attention(self, scene: Scene, spans: list[Span]) -> tuple[np.ndarray, list[str], list[str]]:
        """Mean cross-attention as [caption token, section token], with the texts of both, at a constant boost."""
        request, model = Request(scene, spans), self.network.model
        caption = self.vocabulary.encode(scene.caption(spans))
        with self.lock:
            encoded, prompt = self._encoded(request), self._prompts([request])[0]
            weights = self._weigh(request, encoded, ("", ""))("") if self.predictor else torch.ones(1)
            config = model.get_decoder().config
            usual, config._attn_implementation = (
                config._attn_implementation,
                "eager",
            )  # The others keep no weights.
            try:
                layers = model(
                    encoder_outputs=(encoded.states[None] * weights.to(self.device)[:, None],),
                    decoder_input_ids=torch.tensor([prompt + caption[:-1]], device=self.device),
                    output_attentions=True,
                ).cross_attentions
            finally:
                config._attn_implementation = usual
        mean = torch.cat(layers).mean(dim=(0, 1))[len(prompt) - 1 :, encoded.source.section]
        read = [self.vocabulary.text([token]) for token in encoded.source.tokens[encoded.source.section]]
        return mean.cpu().numpy(), read, [self.vocabulary.text([token]) for token in caption]

    @torch.no_grad()
    def _window(self, memory: _Memory, source: T5Input) -> _Encoded:
        if source not in memory.windows:
            tokens = torch.tensor([source.tokens], device=self.device)
            inputs, weights = (tokens, torch.ones_like(tokens), memory.image), None
            if self.predictor:
                predicted = self.predictor.logits(*inputs)[0].sigmoid().cpu().numpy()
                weights = source.weights(predicted[source.section].clip(min=1e-3))
            states = self.network.encode(*inputs)[0]
            memory.windows[source] = _Encoded(
                source, states, Projected.of(self.network.model, states), weights
            )
        return memory.windows[source]

    def _encoded(self, request: Request) -> _Encoded:
        source = self.layout.read(
            request.scene.example, request.spans, extract=self.method.control == "extract"
        )
        if request.spans and not source.marks(request.spans).any():
            raise InputError(
                f"The highlight {request.phrases[0]!r} is invisible to this model. Select a word."
            )
        return self._window(request.scene.encoded, source)

    def _prompted(self, requests: Sequence[Request]) -> Decoder:
        """A decoder that is about to write each request's caption."""
        prompts, copies = self._prompts(requests), 1
        is_guided = self.adaptive and self.method.control == "prefix"
        if is_guided and any(request.spans and self._strength(request) for request in requests):
            prompts, copies = prompts + [prompts[0][:1] + self.layout.prefix([])] * len(requests), 2
        decoder = self._decoder(requests)
        decoder.read(list(range(len(requests))) * copies, prompts)
        if self.predictor:  # Its weights may change with each token, which would outdate a draft.
            return decoder
        drafting = Drafting(decoder, [self._encoded(request).source.tokens for request in requests] * copies)
        return Guided(drafting, list(map(self._guidance, requests))) if copies == 2 else drafting

    def _decoder(self, requests: Sequence[Request], typed: tuple[str, str] = ("", "")) -> T5Decoder:
        encoded = [self._encoded(request) for request in requests]
        weigh = (
            [self._weigh(*pair, typed) for pair in zip(requests, encoded, strict=True)]
            if self.predictor
            else None
        )
        return T5Decoder(self.network.model, self.vocabulary, [one.projected for one in encoded], weigh)

    def _strength(self, request: Request) -> float:
        return (self.default_strength or 0.0) if request.strength is None else request.strength

    def _guidance(self, request: Request) -> Strength:
        spelt = [self.vocabulary.text(self.vocabulary.encode(phrase)) for phrase in request.phrases]
        return lambda caption: (
            0.0 if all(mentions(caption, phrase) for phrase in spelt) else self._strength(request)
        )

    def _weigh(self, request: Request, encoded: _Encoded, typed: tuple[str, str]) -> Weigh:
        strength = self._strength(request)
        text, predicted = request.scene.example.section_text, np.asarray(encoded.weights)
        marks = [encoded.source.marks([span]) for span in request.spans]
        spelt = [self.vocabulary.text(self.vocabulary.encode(span.of(text))) for span in request.spans]

        def weigh(caption: str) -> Tensor:
            boosted = np.zeros(len(encoded.states), dtype=np.float32)
            for span, mark, phrase in zip(request.spans, marks, spelt, strict=True):
                said = mentions(caption, phrase) or any(mentions(side, span.of(text)) for side in typed)
                boosted = boosted if self.adaptive and said else np.maximum(boosted, mark)
            urgency = min(1 + GROWTH * len(word_spans(caption)), MOST_URGENCY) if self.adaptive else 1
            return torch.from_numpy(predicted + strength * urgency * boosted)

        return weigh

    def _prompts(self, requests: Sequence[Request]) -> list[list[int]]:
        start, layout = [self.vocabulary.tokenizer.pad_token_id], self.layout
        if self.method.control != "prefix":
            return [start] * len(requests)
        prompts = [start + layout.prefix(request.phrases) for request in requests]
        # With no highlight, the paper's P-Ctrl writes its own prompt first.
        rows = [row for row, request in enumerate(requests) if not request.spans]
        if rows and self.method.trained_on == "words":
            decoder = self._decoder([requests[row] for row in rows])
            decoder.read(list(range(len(rows))), [[*start, layout.open]] * len(rows))
            markers = frozenset([layout.separator])
            goals = [
                Goal(index, PREFIX_TOKENS, rule=self._no_word_twice, end=layout.close, markers=markers)
                for index in range(len(rows))
            ]
            for row, (best, *_) in zip(rows, search(decoder, goals), strict=True):
                words = [token for token in best.tokens if token != layout.close]
                prompts[row] = [*start, layout.open, *words, layout.close]
        return prompts

    def _no_word_twice(self, text: str, whole: bool) -> bool:
        *words, last = (
            word.strip() for word in text.split(self.vocabulary.text([self.layout.separator]).strip())
        )
        return len(set(words)) == len(words) and not (whole and last in words)
