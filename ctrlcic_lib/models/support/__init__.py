"""Whether a section supports what a caption says: the metric `supported`, and the ready model's check."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctrlcic_lib.core.errors import InputError, NotComputed
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import Grounding, subject_of
from ctrlcic_lib.core.text import Span, sentence_spans

if TYPE_CHECKING:
    from ctrlcic_lib.models.support.model import SupportModel

DEFAULT_SUPPORT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MIN_SUPPORT = 0.5  # Below this, a caption is marked as doubtful.
Claim = tuple[str, Example, Sequence[Span]]  # A caption, its example and its highlights.


def support_model_name() -> str | None:
    """One choice serves the ready model, the metric, the picker and the commands."""
    name = os.environ.get("CTRLCIC_SUPPORT_MODEL") or DEFAULT_SUPPORT_MODEL
    return None if name == "none" else name


def load_support_model(device: str = "auto", quantize: bool = True) -> "SupportModel":
    if (name := support_model_name()) is None:
        raise NotComputed("CTRLCIC_SUPPORT_MODEL is none.")
    from ctrlcic_lib.core.pretrained import pick_device
    from ctrlcic_lib.models.support.model import shared_model

    chosen = pick_device(device)
    try:
        return shared_model(name, chosen, quantize and chosen.type == "cpu")
    except InputError as error:
        raise NotComputed(str(error)) from error


def support_of(claims: Sequence[Claim], device: str = "auto") -> list[float | None]:
    """The probability that each caption is supported. None where there is no caption, or no section to ask."""
    results: list[float | None] = [None] * len(claims)
    doubted = []
    for row, (caption, example, _) in enumerate(claims):
        if not (caption.strip() and example.section_text.strip()):
            continue
        if _is_only_a_name(caption, example):
            results[row] = 1.0
        else:
            doubted.append(row)
    if doubted:
        probabilities = load_support_model(device)([claims[row] for row in doubted])
        for row, probability in zip(doubted, probabilities, strict=True):
            caption, example, _ = claims[row]
            results[row] = 0.0 if _adds_a_name(caption, example) else probability
    return results


def _adds_a_name(caption: str, example: Example) -> bool:
    """A name or number from outside the article. The model would take "X with Y" for a subject, whatever Y is."""
    opening, *later = sentence_spans(caption)
    subject_end = opening.end if later else len(subject_of(caption))
    return any(span.start >= subject_end for span in Grounding(example.context).unsupported(caption))


def _is_only_a_name(caption: str, example: Example) -> bool:
    """The page's title, or a name as the section has it, claims nothing."""
    name = caption.strip(" .")
    is_title = name.casefold() == example.page_title.casefold().strip(" .")
    return is_title or (name.istitle() and name in example.section_text)
