"""iCap's stage I for one completer: captions, suggestions for edits, and the typist's savings."""

from collections.abc import Sequence
from typing import Any

from ctrlcic_lib.core.bars import in_batches
from ctrlcic_lib.core.blank import FAILED, is_blank
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import one_line
from ctrlcic_lib.evaluation import edits, reference, typist
from ctrlcic_lib.evaluation.statistics import Score, estimate
from ctrlcic_lib.models.base import Scene
from ctrlcic_lib.models.icap.vocabulary import UNKNOWN_TEXT

Scores = dict[str, dict[str, Score]]
AS_TYPED, LOOKUP, NO_IMAGE, APPENDED = "as_typed", "lookup", "_no_image", "_appended"
_EDITS = {"end": edits.cut_short, "middle": edits.with_a_gap}


def score_completer(
    system: str, scenes: Sequence[Scene], examples: Sequence[Example], seen: Sequence[str], seed: int
) -> tuple[Scores, dict[str, Any]]:
    """Its scores, and what it wrote. `seen` holds the training captions."""
    sentences = [one_line(example.captions[0]) for example in examples]
    scores: Scores = {}
    outputs: dict[str, Any] = {"ids": [example.id for example in examples]}
    if system not in (AS_TYPED, LOOKUP) and not system.endswith(APPENDED):
        outputs["captions"] = [scene.caption() for scene in scenes]
        scores["captions"] = _caption_scores(outputs["captions"], examples)
    for place, make in _EDITS.items():
        if place == "end" and system.endswith(APPENDED):
            continue
        attempts = {row: make(text, seed) for row, text in enumerate(sentences)}
        cases = {row: edit for row, edit in attempts.items() if edit}
        suggestions = [suggest(system, scenes[row], edit) if scenes else [] for row, edit in cases.items()]
        scores[place] = edits.rank_scores(list(cases.values()), suggestions)
        outputs[place] = [[*edit, offered] for edit, offered in zip(cases.values(), suggestions, strict=True)]
    if _is_for_typing(system):
        scores |= _typed(system, scenes, sentences, set(seen))
    return scores, outputs


def _caption_scores(captions: Sequence[str], examples: Sequence[Example]) -> dict[str, Score]:
    rows = [row for row, caption in enumerate(captions) if not is_blank(caption)]
    # As one word, and not as three tokens.
    scored = [captions[row].replace(UNKNOWN_TEXT, "unk") for row in rows]
    references = [examples[row].captions for row in rows]
    scores = reference.coco_estimates(scored, references, orders=(1, 2, 3, 4)) if rows else {}
    scores["oov"] = estimate([100 * (UNKNOWN_TEXT in captions[row]) for row in rows])
    return scores | {FAILED: {"value": len(captions) - len(rows)}}


def _typed(system: str, scenes: Sequence[Scene], sentences: list[str], seen: set[str]) -> Scores:
    strokes = []
    for [row] in in_batches(range(len(scenes)), 1, f"Typing with {system}"):
        strokes.append(list(typist.type_out(sentences[row], scenes[row].complete)))
        scenes[row].encoded = None  # Frees the states that it kept.
    new = [row for row, sentence in enumerate(sentences) if sentence not in seen]
    return {
        "typist": typist.savings(sentences, strokes),
        "typist_unseen": typist.savings([sentences[row] for row in new], [strokes[row] for row in new]),
    }


def method_of(system: str) -> str:
    return system.removesuffix(NO_IMAGE).removesuffix(APPENDED)


def suggest(system: str, scene: Scene, edit: edits.Edit) -> list[str]:
    sentences = scene.complete(edit.left, edit.right, k=edits.RANKS)
    return [sentence + edit.right for sentence in sentences] if system.endswith(APPENDED) else sentences


def _is_for_typing(system: str) -> bool:
    """Ours, its baselines, and the model of the paper's study. Its word-level ones cannot finish a word."""
    return system in (LOOKUP, "abd_cap_char") or method_of(system).endswith("_infill")
