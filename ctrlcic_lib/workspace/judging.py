"""The judge of a run: which pairs it sees, and judge.json."""

import random
from collections.abc import Sequence
from typing import Any

from ctrlcic_lib.core.blank import is_blank
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import read_versioned, write_versioned
from ctrlcic_lib.evaluation.judge.criteria import Pair
from ctrlcic_lib.evaluation.judge.remote import RemoteJudge
from ctrlcic_lib.evaluation.judge.scores import NO_CAPTION, judge_pairs, sanity_pairs, summarise
from ctrlcic_lib.evaluation.predictions import Prediction
from ctrlcic_lib.workspace.remote import allowance_of, client_for, scored_examples
from ctrlcic_lib.workspace.run import Run, exclusive

_NOT_JUDGED = ("reference", "copy", "page_title", "page_title_clause")


def sampled_pairs(run: Run, predictions: Sequence[Prediction]) -> list[Pair]:
    """Every system's caption for one seeded highlight of each of a seeded sample. Raters get the same pairs."""
    by_example: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        is_free_single = prediction.setting == "one" and prediction.variant == "free"
        if is_free_single and prediction.system not in _NOT_JUDGED:
            by_example.setdefault(prediction.id, []).append(prediction)
    usable = [
        example
        for example in scored_examples(run)
        if example.captions and example.image is not None and example.id in by_example
    ]
    rng = random.Random(run.test_seed)
    pairs = []
    for example in rng.sample(usable, len(usable))[: run.params.judge_examples]:
        spans = rng.choice(sorted({tuple(prediction.spans) for prediction in by_example[example.id]}))
        chosen = (prediction for prediction in by_example[example.id] if tuple(prediction.spans) == spans)
        pairs += [
            Pair(prediction.system, example, prediction.spans, prediction.caption, example.captions[0])
            for prediction in chosen
        ]
    return pairs


@exclusive
def judge_run(run: Run, predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """Give the judge its sanity tests and the systems' captions. None where no judge is set."""
    params = run.params
    path = run.folder / "judge.json"
    if path.exists():  # It must not pass for the marks of new captions, but its judge may be gone for good.
        path.replace(run.folder / "judge.earlier.json")
    if params.judge is None:
        return None
    pairs = sampled_pairs(run, predictions)
    if not pairs:
        raise InputError(
            "The judge needs test examples with an image, a caption and a highlight. Set judge to none."
        )
    judge = RemoteJudge(client_for(run, params.judge))
    judged = judge_pairs(judge, sanity_pairs(pairs) + pairs, params.judge_both_orders, run.test_seed)
    order = (
        "Each pair was shown in both orders."
        if params.judge_both_orders
        else "The order was seeded at random."
    )
    heading = {"judge": judge.name, "order": order, "usage": dict(+allowance_of(run).used)}
    write_versioned(path, heading | summarise(judged) | {"pairs": judged})
    return saved_judgement(run)


def saved_judgement(run: Run) -> dict[str, Any] | None:
    path = run.folder / "judge.json"
    if not path.exists():
        return None
    results = read_versioned(path)
    # Earlier releases had blank captions marked.
    if blanks := [pair for pair in results["pairs"] if is_blank(pair["caption"])]:
        for pair in blanks:
            pair["replies"] = [{"failure": NO_CAPTION}]
        results |= summarise(results["pairs"])
    return results
