"""From marks to table 3, with what the paper leaves out: intervals, failures, position bias and paired tests."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from ctrlcic_lib.core.blank import FAILED, is_blank
from ctrlcic_lib.core.text import mentions
from ctrlcic_lib.evaluation.judge.criteria import CRITERIA, Judge, Pair, coin
from ctrlcic_lib.evaluation.statistics import Score, estimate, not_computed
from ctrlcic_lib.highlights.picker import highlight_sets

Judged = dict[str, Any]  # A pair without its example, and "replies": marks or a failure for each order.
SIGNIFICANCE = 0.05
FEWEST_PAIRS = math.ceil(-math.log2(SIGNIFICANCE))  # Chance wins all of fewer too often.
NO_CAPTION = "blank caption"  # The failure of a pair that the judge is not shown.
# In each sanity test the `caption` is the one that should win, on this criterion.
SANITY = {"sanity_picture": "IC", "sanity_highlight": "HR"}


def judge_pairs(judge: Judge, pairs: Sequence[Pair], both_orders: bool, seed: int) -> list[Judged]:
    """With one order, it is drawn for the example, so that every system meets the same one."""
    orders = [_orders(pair, both_orders, seed) for pair in pairs]
    verdicts = iter(
        judge.mark(
            [(pair, order) for pair, pair_orders in zip(pairs, orders, strict=True) for order in pair_orders]
        )
    )
    judged = []
    for pair, pair_orders in zip(pairs, orders, strict=True):
        replies: list[dict[str, Any]] = [] if pair_orders else [{"failure": NO_CAPTION}]
        for reference_first, verdict in zip(pair_orders, verdicts, strict=False):
            if isinstance(verdict, str):
                replies.append({"failure": verdict})
            else:
                caption, reference = verdict[::-1] if reference_first else verdict
                marks = {"caption_marks": caption, "reference_marks": reference}
                replies.append({"reference_first": reference_first, **marks})
        texts = {"caption": pair.caption, "reference": pair.reference}
        judged.append(
            {"system": pair.system, "id": pair.example.id, "spans": pair.spans, **texts, "replies": replies}
        )
    return judged


def _orders(pair: Pair, both_orders: bool, seed: int) -> tuple[bool, ...]:
    """For each showing, whether the reference comes first."""
    if is_blank(pair.caption):
        return ()
    return (True, False) if both_orders or pair.system in SANITY else (coin(seed, pair.example.id),)


def sanity_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """Pairs whose winner is known, made from one pair of each example."""
    distinct = list({pair.example.id: pair for pair in pairs}.values())
    tests = []
    for row, pair in enumerate(distinct):
        example = pair.example
        others = distinct[row + 1 :] + distinct[:row]
        strangers = [other for other in others if other.example.page_title != example.page_title] or others
        if strangers and strangers[0].reference != pair.reference:
            tests.append(Pair("sanity_picture", example, pair.spans, pair.reference, strangers[0].reference))
        # A reference that names its highlight already cannot gain from it, so another is tried.
        for spans in (pair.spans, *highlight_sets(example, 1)):
            if missing := [
                phrase for phrase in example.phrases(spans) if not mentions(pair.reference, phrase)
            ]:
                fuller = ", ".join([pair.reference.rstrip(". "), *missing])
                tests.append(Pair("sanity_highlight", example, spans, fuller, pair.reference))
                break
    return tests


def log_ratio(replies: Sequence[dict[str, Any]], criterion: str) -> float:
    return fmean(
        math.log(reply["caption_marks"][criterion] / reply["reference_marks"][criterion]) for reply in replies
    )


def answered(judged: Sequence[Judged]) -> list[Judged]:
    """A pair with one order missing would bring the bias of the other back, so it is left out whole."""
    return [pair for pair in judged if not any("failure" in reply for reply in pair["replies"])]


def system_scores(judged: Sequence[Judged]) -> dict[str, Score]:
    """For each criterion, the geometric mean of the caption's mark over the reference's."""
    good = answered(judged)
    scores = {
        criterion: estimate(
            [log_ratio(pair["replies"], criterion) for pair in good], lambda logs: np.exp(logs.mean())
        )
        for criterion in CRITERIA
    }
    return scores | {"pairs": {"value": len(good)}, FAILED: {"value": len(judged) - len(good)}}


def sanity_score(judged: Sequence[Judged], criterion: str) -> Score:
    """The share of pairs that the right caption wins, x100, with a tie as half. A sign test decides `passed`."""
    from scipy.stats import binomtest

    signs = [np.sign(round(log_ratio(pair["replies"], criterion), 9)) for pair in answered(judged)]
    wins, losses = signs.count(1), signs.count(-1)
    passed = wins > 0 and binomtest(wins, wins + losses, alternative="greater").pvalue < SIGNIFICANCE
    return estimate([50 + 50 * sign for sign in signs]) | {"passed": bool(passed)}


def position_bias(judged: Sequence[Judged]) -> dict[str, Score]:
    """On overall quality: the first place's lead in marks, and how often swapping the captions swaps the winner."""
    leads, flips = [], []
    for pair in answered(judged):
        margins = [reply["caption_marks"]["OQ"] - reply["reference_marks"]["OQ"] for reply in pair["replies"]]
        signs = [-1 if reply["reference_first"] else 1 for reply in pair["replies"]]
        leads.append(float(np.mean(np.multiply(margins, signs))))
        if len(margins) == 2:
            flips.append(100 * (margins[0] * margins[1] < 0))
    return {"lead": estimate(leads), "flips": estimate(flips) if flips else not_computed("one order only")}


def paired_tests(by_system: dict[str, list[Judged]]) -> list[dict[str, Any]]:
    """For each two systems and criterion: the ratio of their scores on shared examples, and Wilcoxon's p."""
    from scipy.stats import wilcoxon

    replies = {
        system: {pair["id"]: pair["replies"] for pair in answered(judged)}
        for system, judged in by_system.items()
    }
    tests = []
    for other, system in combinations(replies, 2):
        shared = [id_ for id_ in replies[system] if id_ in replies[other]]
        if not shared:
            continue
        for criterion in CRITERIA:
            gaps = [
                log_ratio(replies[system][id_], criterion) - log_ratio(replies[other][id_], criterion)
                for id_ in shared
            ]
            gaps = np.round(gaps, 9).tolist()
            p = float(wilcoxon(gaps).pvalue) if any(gaps) else 1.0
            names = {"system": system, "other": other, "criterion": criterion}
            tests.append(names | {"ratio": math.exp(fmean(gaps)), "p": p, "n": len(shared)})
    return tests


def summarise(judged: Sequence[Judged]) -> dict[str, Any]:
    groups: dict[str, list[Judged]] = {}
    for pair in judged:
        groups.setdefault(pair["system"], []).append(pair)
    systems = {system: pairs for system, pairs in groups.items() if system not in SANITY}
    return {
        "systems": {system: system_scores(pairs) for system, pairs in systems.items()},
        "sanity": {test: sanity_score(groups.get(test, []), criterion) for test, criterion in SANITY.items()},
        "position": position_bias([pair for pairs in systems.values() for pair in pairs]),
        "paired": paired_tests(systems),
        "failures": dict(
            Counter(reply["failure"] for pair in judged for reply in pair["replies"] if "failure" in reply)
        ),
    }
