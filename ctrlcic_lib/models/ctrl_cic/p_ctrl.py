"""P-Ctrl, the prompting-based controller: the decoder reads the highlights before it writes the caption."""

import random

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.registry import register
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.highlights.pseudo import phrase_highlights
from ctrlcic_lib.models.ctrl_cic.controller import Controller


@register(name="p_ctrl", label="P-Ctrl, paper's recipe")
class PCtrl(Controller):
    """It learns to write the relevant words and then the caption. In use, the highlights take those words' place."""

    learns_prefix = True

    def prefix(self, phrases: list[str]) -> str:
        return "\n".join(phrases)


@register(name="p_ctrl_phrase", label="P-Ctrl, phrases and guidance (ours)")
class PCtrlPhrase(PCtrl):
    """It learns from phrases that the caption really holds, and is guided until it has said them."""

    learns_prefix = False  # A phrase drawn at random cannot be predicted.
    guided = True
    strength = 0.5  # Chosen on validation examples.
    uses = ()

    def highlights(
        self, example: Example, caption: str, relevant: list[Span], rng: random.Random
    ) -> list[Span]:
        return phrase_highlights(example, caption, rng)

    def urgency(self, caption: str, said: bool) -> float:
        return 0.0 if said else 1.0


class Unguided(PCtrlPhrase):
    """An ablation, for the same weights."""

    guided = False
