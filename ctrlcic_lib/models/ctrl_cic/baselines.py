"""The paper's baselines. They control a caption by cutting the text to the sentences that hold a highlight."""

from typing import Any

from ctrlcic_lib.core.registry import register
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.models.ctrl_cic.controller import Controller


@register(name="cic", label="CIC / Ext")
class Ext(Controller):
    """A plain contextual captioner. It learns from whole sections, and meets a cut one only when it is used."""

    extracts = True
    uses = ()

    def highlights(self, *_: Any) -> list[Span]:
        return []


@register(name="tune", label="Tune")
class Tune(Controller):
    """It learns from cut sections too."""

    extracts = True
