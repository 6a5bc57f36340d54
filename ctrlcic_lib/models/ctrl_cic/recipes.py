"""One training item for each T5 method, and for the weight predictor."""

import random

import numpy as np

from ctrlcic_lib.core.text import Span
from ctrlcic_lib.highlights.pseudo import phrase_highlights, word_highlights
from ctrlcic_lib.highlights.relevance import weights
from ctrlcic_lib.models.ctrl_cic.layout import T5Input, T5Layout
from ctrlcic_lib.models.methods import PREFIX_TOKENS, T5_METHODS
from ctrlcic_lib.training.data import IGNORED, Item, TrainingData
from ctrlcic_lib.workspace.config import Params


class T5Recipes:
    def __init__(self, data: TrainingData, layout: T5Layout, params: Params) -> None:
        assert data.scores is not None
        self.data, self.scores, self.layout, self.params = data, data.scores, layout, params
        self.theta = self.scores.theta(params.theta)
        self.mean_weight = float(weights(self.scores.scores.mean()))

    def highlights(self, method: str, index: int) -> list[Span]:
        example, caption = self.data.pair(index)
        trained_on = T5_METHODS[method].trained_on
        if trained_on == "phrases":
            return phrase_highlights(example, caption, random.Random(f"{self.params.seed} {index}"))
        if trained_on == "words":
            limit, visible = self.params.max_highlight_words, self.layout.read(example).section_spans
            words = word_highlights(example.section_text, self.scores[index], self.theta, limit)
            return [word for word in words if visible and word.end <= visible[-1].end]
        return []

    def captioner_item(self, method: str, index: int) -> Item:
        example, caption = self.data.pair(index)
        recipe, highlights = T5_METHODS[method], self.highlights(method, index)
        source = self.layout.read(example, highlights, extract=recipe.control == "extract")
        target = [*self.layout.vocabulary.encode(caption), self.layout.end][: self.params.caption_tokens]
        prefix = self.layout.prefix(example.phrases(highlights)) if recipe.control == "prefix" else []
        if len(prefix) > PREFIX_TOKENS:
            prefix = [*prefix[: PREFIX_TOKENS - 1], self.layout.close]

        item = self._source(source, index)
        item["decoder_tokens"] = [self.layout.vocabulary.tokenizer.pad_token_id, *prefix, *target[:-1]]
        # The paper's model learns to write its own prompt. A random phrase cannot be predicted.
        item["labels"] = [*(prefix if recipe.trained_on == "words" else [IGNORED] * len(prefix)), *target]
        if recipe.control == "weights":
            # A range of boosts in training gives the strength setting a meaning afterwards.
            boost = self.params.boost * random.Random(index).uniform(0.6, 1.2)
            item["weights"] = self.true_weights(source, index) + boost * source.marks(highlights)
        return item

    def predictor_item(self, index: int) -> Item:
        source = self.layout.read(self.data.pair(index)[0])
        scored = np.zeros(len(source.tokens), dtype=np.float32)
        scored[source.section] = np.isfinite(self.scores[index].over(source.section_spans))
        return self._source(source, index) | {"weights": self.true_weights(source, index), "scored": scored}

    def _source(self, source: T5Input, index: int) -> Item:
        if self.data.features is None:
            return {"tokens": source.tokens}
        return {"tokens": source.tokens, "image": self.data.features[self.data.pairs[index][0]]}

    def true_weights(self, source: T5Input, index: int) -> np.ndarray:
        # Scores cover the opening of a section; a window further on gets the mean.
        known = weights(self.scores[index].over(source.section_spans))
        return source.weights(np.nan_to_num(known, nan=self.mean_weight))
