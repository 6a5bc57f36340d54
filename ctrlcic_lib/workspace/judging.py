"""The judge of a run: which pairs it sees, and judge.json."""

import random
from collections.abc import Sequence
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import read_versioned, write_versioned
from ctrlcic_lib.evaluation.judge.criteria import Judge, Pair
from ctrlcic_lib.evaluation.judge.remote import RemoteJudge
from ctrlcic_lib.evaluation.judge.scores import judge_pairs, sanity_pairs, summarise
from ctrlcic_lib.evaluation.predictions import Prediction
from ctrlcic_lib.workspace.remote import allowance_of, client_for, scored_examples
from ctrlcic_lib.workspace.run import Run, exclusive

_NOT_JUDGED = ("reference", "copy", "page_title", "page_title_clause")


def sampled_pairs(run: Run, predictions: Sequence[Prediction]) -> list[Pair]:
    """Every system's caption for one seeded highlight of each of a seeded sample. Raters get the same pairs."""
    by_example: dict[str, list[Prediction]] = {}
    for p in predictions:
        if (p.setting, p.variant) == ("one", "free") and p.system not in _NOT_JUDGED:
            by_example.setdefault(p.id, []).append(p)
    usable = [e for e in scored_examples(run) if e.captions and e.image is not None and e.id in by_example]
    rng, pairs = random.Random(run.params.seed), []
    for example in rng.sample(usable, len(usable))[: run.params.judge_examples]:
        spans = rng.choice(sorted({tuple(p.spans) for p in by_example[example.id]}))
        chosen = (p for p in by_example[example.id] if tuple(p.spans) == spans)
        pairs += [Pair(p.system, example, p.spans, p.caption, example.captions[0]) for p in chosen]
    return pairs


@exclusive
def judge_run(run: Run, predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """Give the judge its sanity tests and the systems' captions. None where no judge is set."""
    params, path = run.params, run.folder / "judge.json"
    path.unlink(missing_ok=True)  # It is rebuilt from the cached replies, and must not outlive its captions.
    if params.judge is None:
        return None
    if not (pairs := sampled_pairs(run, predictions)):
        raise InputError(
            "The judge needs test examples with an image, a caption and a highlight. Set judge to none."
        )
    judge = _load_judge(run, params.judge)
    judged = judge_pairs(judge, sanity_pairs(pairs) + pairs, params.judge_both_orders, params.seed)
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
    return read_versioned(path) if path.exists() else None


def _load_judge(run: Run, name: str) -> Judge:
    if run.params.judges_remotely:
        return RemoteJudge(client_for(run, name))
    from ctrlcic_lib.evaluation.judge.local import LocalJudge

    return LocalJudge(name.partition(":")[2] or run.params.vlm_backbone, run.device, run.folder / "replies")
