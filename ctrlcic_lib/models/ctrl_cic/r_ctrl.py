"""R-Ctrl, the recalibration-based controller: each encoder state is scaled by its token's relevance."""

import copy
import random
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.registry import register
from ctrlcic_lib.core.text import Span, word_spans
from ctrlcic_lib.highlights.pseudo import phrase_highlights
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.spec import ModelSpec
from ctrlcic_lib.training.settings import ControllerSettings

if TYPE_CHECKING:
    from torch import Tensor, device

    from ctrlcic_lib.highlights.relevance import ScoreTable
    from ctrlcic_lib.models.base import Captioner
    from ctrlcic_lib.training.loop import Place
    from ctrlcic_lib.training.plan import Plan

UNRECORDED_GROWTH = [0.1, 1.6]  # Of a model whose model.json has none.


@register(name="r_ctrl", label="R-Ctrl, paper's recipe")
class RCtrl(Controller):
    """It learns under the true weights. In use they are predicted, and a highlighted token gets alpha more."""

    uses: tuple[str, ...] = ("alpha",)

    def recalibrate(
        self, states: "Tensor", highlighted: "Tensor", relevance: "Tensor", strength: "Tensor"
    ) -> "Tensor":
        weights = relevance + strength * highlighted
        return states * weights[..., None]

    def highlights(
        self, example: Example, caption: str, relevant: list[Span], rng: random.Random
    ) -> list[Span]:
        return []

    def default_strength(self, settings: ControllerSettings, scores: "ScoreTable") -> float:
        return scores.alpha(settings.alpha)


class ConstantBoost(RCtrl):
    """It meets boosted highlights in training too, so the boost can be far larger than alpha."""

    uses = ("boost",)

    def highlights(
        self, example: Example, caption: str, relevant: list[Span], rng: random.Random
    ) -> list[Span]:
        return phrase_highlights(example, caption, rng)

    def default_strength(self, settings: ControllerSettings, scores: "ScoreTable") -> float:
        return settings.boost

    def training_strength(self, default: float, rng: random.Random) -> float:
        return default * rng.uniform(0.6, 1.2)  # A range gives `strength` a meaning afterwards.


@register(name="r_ctrl_boost", label="R-Ctrl, boosted and adaptive (ours)")
class RCtrlBoost(ConstantBoost):
    """The boost grows with each word that passes the highlight by, and goes once it has been said."""

    growth, most = 0.2, 3.0  # Chosen on validation examples.

    def urgency(self, caption: str, said: bool) -> float:
        return 0.0 if said else min(1 + self.growth * len(word_spans(caption)), self.most)

    def fit(self, plan: "Plan", place: "Place") -> ModelSpec:
        return replace(super().fit(plan, place), boost_growth=[self.growth, self.most])

    def load(self, folder: Path, spec: ModelSpec, device: "device", quantize: bool) -> "Captioner":
        """A model keeps the growth that it was stored with, so its captions stay the same."""
        own = copy.copy(self)
        own.growth, own.most = spec.boost_growth or UNRECORDED_GROWTH
        return ConstantBoost.load(own, folder, spec, device, quantize)
