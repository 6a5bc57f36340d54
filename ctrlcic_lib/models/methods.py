"""The trainable methods: Ctrl-CIC's by how they take and learn highlights, and iCap's completers."""

from dataclasses import dataclass
from typing import Literal

VLM = "p_ctrl_vlm"
PREFIX_TOKENS = 64  # The paper's allowance for a P-Ctrl prompt.


@dataclass(frozen=True)
class T5Method:
    control: Literal["extract", "prefix", "weights"]
    trained_on: Literal["nothing", "words", "phrases"]


T5_METHODS = {
    "cic": T5Method("extract", "nothing"),  # Given a highlight, it is the paper's Ext baseline.
    "tune": T5Method("extract", "words"),
    "p_ctrl": T5Method("prefix", "words"),
    "r_ctrl": T5Method("weights", "nothing"),
    "p_ctrl_phrase": T5Method("prefix", "phrases"),
    "r_ctrl_boost": T5Method("weights", "phrases"),
}


@dataclass(frozen=True)
class CompleterMethod:
    kind: Literal["forward", "backward", "abd", "infill"]
    level: str
    label: str


COMPLETERS = {
    name.format(level): CompleterMethod(kind, level, f"{label}, {level}")  # type: ignore[arg-type]
    for name, kind, label in (
        ("show_and_tell_{}", "forward", "Show-and-Tell"),
        ("show_and_tell_backward_{}", "backward", "Show-and-Tell, backward"),
        ("abd_cap_{}", "abd", "ABD-Cap"),
        ("abd_cap_{}_infill", "infill", "Infilling (ours)"),
    )
    for level in ("word", "char")
}
