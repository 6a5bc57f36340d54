"""All the scores of one system. Each is a mean over examples, so an image counts once however many captions it has."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.evaluation import control
from ctrlcic_lib.evaluation.clip import ClipScorer
from ctrlcic_lib.evaluation.predictions import Prediction
from ctrlcic_lib.evaluation.reference import cider, coco_estimates, coco_tokens, paper_estimates
from ctrlcic_lib.evaluation.statistics import Score, estimate, not_computed

Groups = dict[str, list[Prediction]]  # By example id.
Examples = Mapping[str, Example]


def score_system(
    predictions: Sequence[Prediction], examples: Examples, clip: ClipScorer | str
) -> dict[str, dict[str, Score]]:
    """`clip` is a scorer, or the reason why there is none."""
    by_case: dict[tuple[str, str], Groups] = defaultdict(dict)
    for prediction in predictions:
        by_case[prediction.setting, prediction.variant].setdefault(prediction.id, []).append(prediction)

    scores = {setting: _control(by_case[setting, "free"], examples, clip) for setting in ("one", "two")}
    for setting in ("one", "two"):
        if required := by_case[setting, "required"]:
            scores[setting]["recall_required"] = _mean(
                required, lambda p: control.recall(p.caption, p.highlights)
            )
    plain = [group[0] for group in by_case["plain", "free"].values() if examples[group[0].id].captions]
    if plain:
        candidates, references = [p.caption for p in plain], [examples[p.id].captions for p in plain]
        scores["plain_coco"] = coco_estimates(candidates, references)
        scores["plain_paper"] = paper_estimates(candidates, references)
    scores["swap"] = {
        f"{name}_{setting}": score
        for setting in ("plain", "one")
        for name, score in _swap(by_case[setting, "free"], by_case[setting, "swapped"], examples).items()
    }
    return scores


def _mean(groups: Groups, value: Callable[[Prediction], float | None]) -> Score:
    values = ([number for number in map(value, group) if number is not None] for group in groups.values())
    return estimate([fmean(numbers) for numbers in values if numbers])


def _control(groups: Groups, examples: Examples, clip: ClipScorer | str) -> dict[str, Score]:
    scores = {
        "recall": _mean(groups, lambda p: control.recall(p.caption, p.highlights)),
        "bare": _mean(groups, lambda p: 100 * control.is_bare(p.caption, p.highlights, examples[p.id])),
        "invented": _mean(groups, lambda p: 100 * bool(control.invented(p.caption, examples[p.id]))),
        "words": _mean(groups, lambda p: len(p.caption.split())),
        "cider": estimate([fmean(values) for values in _ciders(groups, examples).values()]),
    }
    several = [[p.caption for p in group] for group in groups.values() if len(group) > 1]
    for n in (1, 2):
        for name, per_character in ((f"div{n}", False), (f"div{n}_paper", True)):
            values = [control.diversity(captions, n, per_character) for captions in several]
            scores[name] = estimate([value for value in values if value is not None])
    if isinstance(clip, str):
        return scores | dict.fromkeys(("clip_score", "clip_score_sent"), not_computed(clip))
    return scores | {
        "clip_score": _mean(groups, lambda p: clip.image_score(p.caption, examples[p.id])),
        "clip_score_sent": _mean(groups, lambda p: clip.sentence_score(p.caption, examples[p.id], p.spans)),
    }


def _ciders(groups: Groups, examples: Examples) -> dict[str, list[float]]:
    """All first captions are scored as one corpus, then all second ones, so that no image counts twice in one."""
    scores: dict[str, list[float]] = defaultdict(list)
    for rank in range(max(map(len, groups.values()), default=0)):
        corpus = [
            group[rank] for id_, group in groups.items() if rank < len(group) and examples[id_].captions
        ]
        if len(corpus) > 1:
            references = [[coco_tokens(text) for text in examples[p.id].captions] for p in corpus]
            for p, score in zip(
                corpus, cider([coco_tokens(p.caption) for p in corpus], references), strict=True
            ):
                scores[p.id].append(score)
    return scores


def _swap(own: Groups, swapped: Groups, examples: Examples) -> dict[str, Score]:
    if not swapped:
        return dict.fromkeys(
            ("changed", "cider_change"), not_computed("the system sees no image, or none to swap")
        )
    before = {id_: own[id_][:1] for id_ in swapped}
    first, second = _ciders(before, examples), _ciders(swapped, examples)
    return {
        "changed": _mean(swapped, lambda p: 100 * (p.caption != before[p.id][0].caption)),
        "cider_change": estimate([second[id_][0] - first[id_][0] for id_ in first]),
    }
