"""Registers the built-in methods and systems, in the order of the tables' rows."""

from dataclasses import dataclass

import ctrlcic_lib.models.trivial  # isort: split

import ctrlcic_lib.models.ctrl_cic.baselines
import ctrlcic_lib.models.icap.methods  # noqa: F401
from ctrlcic_lib.core.registry import register
from ctrlcic_lib.models.ctrl_cic.controller import Controller
from ctrlcic_lib.models.ctrl_cic.p_ctrl import Unguided
from ctrlcic_lib.models.ctrl_cic.r_ctrl import ConstantBoost
from ctrlcic_lib.models.ready.method import WriterMethod
from ctrlcic_lib.models.vlm.method import VLM, VisionLanguagePCtrl


@dataclass(frozen=True)
class Ablation:
    """A method's weights under a plainer controller, to show what its decoding adds."""

    method: str
    controller: type[Controller]
    registry_kind = "system"


class Pretrained:
    """A model that `load_captioner` knows by this name."""

    registry_kind = "system"


register(Ablation("p_ctrl_phrase", Unguided), name="p_ctrl_phrase_unguided", label="P-Ctrl, phrases (ours)")
register(
    Ablation("r_ctrl_boost", ConstantBoost), name="r_ctrl_boost_constant", label="R-Ctrl, boosted (ours)"
)
register(Pretrained, name="text_only", label="Vision-language, text only")
register(Pretrained, name="zero_shot", label="Vision-language, zero-shot")
register(Pretrained, name="remote_described", label="Remote model, from a description")
register(Pretrained, name="remote", label="Remote model, from the image")
register(VisionLanguagePCtrl, name=VLM, label="Vision-language P-Ctrl (ours)")
register(WriterMethod, name="writer", label="Ready model, trained here")
register(Pretrained, name="ready", label="Ready model (ours)")
