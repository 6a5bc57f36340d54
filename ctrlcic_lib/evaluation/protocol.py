"""The paper's tables for one system: no, one and two highlights, and the picture swapped."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ctrlcic_lib.core.blank import FAILED
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.evaluation.clip import ClipScorer
from ctrlcic_lib.evaluation.evaluate import evaluate
from ctrlcic_lib.evaluation.metrics import DEFAULT_METRICS, Captioned, cider, clip_metrics
from ctrlcic_lib.evaluation.predictions import Prediction
from ctrlcic_lib.evaluation.reference import coco_estimates, paper_estimates
from ctrlcic_lib.evaluation.statistics import Score, estimate, not_computed

METRICS = (*DEFAULT_METRICS, "div1_paper", "div2_paper", "div1", "div2")
_CHANGES = ("changed", "cider_change")
Examples = Mapping[str, Example]


def score_system(
    predictions: Sequence[Prediction],
    examples: Examples,
    clip: ClipScorer | str,
    extra: Sequence[str] = (),
    device: str = "auto",
) -> tuple[dict[str, dict[str, Score]], pd.DataFrame]:
    """The scores of each table, and the values of each caption. `clip` is a scorer, or why there is none."""

    def of(setting: str, variant: str = "free") -> list[Prediction]:
        return [p for p in predictions if (p.setting, p.variant) == (setting, variant)]

    def scored(chosen: list[Prediction], metrics: Mapping[str, Any]) -> Any:
        return evaluate({chosen[0].system: chosen}, list(examples.values()), metrics, device=device)

    metrics: dict[str, Any] = {name: name for name in (*METRICS, *extra)}
    metrics |= {} if isinstance(clip, str) else clip_metrics(lambda: clip)
    scores: dict[str, dict[str, Score]] = {}
    values = []
    for setting in ("plain", "one", "two"):
        scores[setting] = dict.fromkeys(metrics, estimate([]))
        if chosen := of(setting):
            # No table of plain captions shows it, and it is the dearest metric.
            unused = {"supported"} - set(extra) if setting == "plain" else set()
            results = scored(chosen, {name: metrics[name] for name in metrics if name not in unused})
            scores[setting] = results._scores(chosen[0].system)
            values.append(
                results._values.drop(columns="bleu4", errors="ignore").assign(setting=setting)
            )  # It holds counts.
        if required := of(setting, "required"):
            scores[setting] |= scored(required, {"recall_required": "recall"})._scores(required[0].system)
        scores[setting][FAILED] = {"value": sum(p.failed for p in chosen + required)}
        if isinstance(clip, str):
            scores[setting] |= dict.fromkeys(("clip_score", "clip_score_sent"), not_computed(clip))
    if plain := [p for p in of("plain") if examples[p.id].captions]:
        written = [p for p in plain if not p.failed]
        candidates, references = [p.caption for p in written], [examples[p.id].captions for p in written]
        shape = {name: scores["plain"][name] for name in ("words", "one_sentence", "longest_copy", *extra)}
        shape[FAILED] = {"value": len(plain) - len(written)}
        scores["plain_coco"] = shape | (coco_estimates(candidates, references) if written else {})
        scores["plain_paper"] = shape | (paper_estimates(candidates, references) if written else {})
    scores["swap"] = {FAILED: {"value": 0}}
    for setting in ("plain", "one"):
        first = {p.id: p for p in reversed(of(setting))}
        pairs = [(first[p.id], p) for p in of(setting, "swapped")]
        whole = [(before, after) for before, after in pairs if not (before.failed or after.failed)]
        scores["swap"][FAILED]["value"] += len(pairs) - len(whole)
        unpaired = "its captions are blank" if pairs else "the system sees no image, or none to swap"
        changes = _swap(whole, examples) if whole else dict.fromkeys(_CHANGES, not_computed(unpaired))
        scores["swap"] |= {f"{name}_{setting}": score for name, score in changes.items()}
    return scores, pd.concat(values) if values else pd.DataFrame()


def _swap(pairs: list[tuple[Prediction, Prediction]], examples: Examples) -> dict[str, Score]:
    """Each pair is a caption with the example's own picture, and one with another."""
    before, swapped = zip(*pairs, strict=True)
    ciders = (
        cider.values([Captioned(p.caption, examples[p.id], p.spans) for p in side])
        for side in (before, swapped)
    )
    return {
        "changed": estimate([100 * (a.caption != b.caption) for a, b in zip(before, swapped, strict=True)]),
        "cider_change": estimate([b - a for a, b in zip(*ciders, strict=True) if a is not None]),
    }
