"""One training item for a controller, or for the weight predictor."""

import random

import numpy as np

from ctrlcic_lib.core.registry import resolve
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.highlights.pseudo import word_highlights
from ctrlcic_lib.highlights.relevance import weights
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.ctrl_cic.layout import PREFIX_TOKENS, T5Input, T5Layout
from ctrlcic_lib.models.ctrl_cic.text_for_image import StandIns
from ctrlcic_lib.training.data import IGNORED, Item, TrainingData
from ctrlcic_lib.training.settings import ControllerSettings


class T5Recipes:
    def __init__(
        self, data: TrainingData, settings: ControllerSettings, stand_ins: StandIns | None = None
    ) -> None:
        assert data.scores is not None
        self.data = data
        self.scores = data.scores
        self.settings = settings
        self.stand_ins = stand_ins
        self.layout = T5Layout(
            Vocabulary.of(settings.backbone), settings.context_tokens, settings.whole_titles
        )
        self.theta = self.scores.theta(settings.theta)
        self.mean_weight = float(weights(self.scores.mean))

    def highlights(self, method: str | Controller, index: int) -> list[Span]:
        example, caption = self.data.pair(index)
        limit, visible = self.settings.max_highlight_words, self.layout.read(example).section_spans
        words = word_highlights(example.section_text, self.scores[index], self.theta, limit)
        relevant = [word for word in words if visible and word.end <= visible[-1].end]
        rng = random.Random(f"{self.settings.seed} {index}")
        return example.locate(resolve(method, "method").value.highlights(example, caption, relevant, rng))

    def captioner_item(self, method: str | Controller, index: int) -> Item:
        example, caption = self.data.pair(index)
        controller, layout = resolve(method, "method").value, self.layout
        highlights = self.highlights(controller, index)
        source = layout.read(example, highlights, extract=controller.extracts)
        target = [*layout.vocabulary.encode(caption), layout.end][: self.settings.caption_tokens]
        prefix = layout.prefix(controller.checked_prefix(example.phrases(highlights)))
        if len(prefix) > PREFIX_TOKENS:
            prefix = [*prefix[: PREFIX_TOKENS - 1], layout.close]

        item = self._source(source, index)
        item["decoder_tokens"] = [layout.vocabulary.tokenizer.pad_token_id, *prefix, *target[:-1]]
        item["labels"] = [*(prefix if controller.learns_prefix else [IGNORED] * len(prefix)), *target]
        if controller.overrides("recalibrate"):
            default = controller.default_strength(self.settings, self.scores)
            item["highlighted"] = source.marks(highlights)
            item["relevance"] = self.true_weights(source, index)
            item["strength"] = [
                float(controller.training_strength(1.0 if default is None else default, random.Random(index)))
            ]
        return item

    def predictor_item(self, index: int) -> Item:
        source = self.layout.read(self.data.pair(index)[0])
        scored = np.zeros(len(source.tokens), dtype=np.float32)
        scored[source.section] = np.isfinite(self.scores[index].over(source.section_spans))
        return self._source(source, index) | {"weights": self.true_weights(source, index), "scored": scored}

    def image(self, index: int, clean: bool = False) -> np.ndarray | None:
        real = None if self.data.features is None else self.data.features[self.data.pairs[index][0]]
        return (
            self.stand_ins.of(index, clean) if self.stand_ins and (real is None or not real.any()) else real
        )

    def _source(self, source: T5Input, index: int) -> Item:
        item: Item = {"tokens": source.tokens}
        image = self.image(index)
        if image is not None:
            item["image"] = image
        return item

    def true_weights(self, source: T5Input, index: int) -> np.ndarray:
        # Scores cover the opening of a section; a window further on gets the mean.
        known = weights(self.scores[index].over(source.section_spans))
        return source.weights(np.nan_to_num(known, nan=self.mean_weight))
