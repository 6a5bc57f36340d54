"""Table 3, and the checks on the judge behind it."""

from typing import Any

import pandas as pd

from ctrlcic_lib.core.registry import label_of
from ctrlcic_lib.display.markup import Html, note, warning
from ctrlcic_lib.evaluation.judge.criteria import CRITERIA
from ctrlcic_lib.evaluation.tables import Table, format_score, score_table

_SANITY = {
    "sanity_picture": "The reference beats another picture's caption (IC)",
    "sanity_highlight": "A caption gains from naming the highlight (HR)",
}


def judge_report(results: dict[str, Any] | None) -> Html:
    if results is None:
        return note("No judge is set, so there is no table 3. Set `judge`; docs/judge.md says how.")
    parts = [
        warning(
            f"{results['judge']} did no better than chance on this test, so do not trust its marks: {label}."
        )
        for test, label in _SANITY.items()
        if not results["sanity"][test]["passed"]
    ]
    tables = [checks(results), judge_table(results), *([paired_table(results)] if results["paired"] else [])]
    return Html("".join([*parts, *(table._repr_html_() for table in tables)]))


def judge_table(results: dict[str, Any]) -> Table:
    columns = {key: key for key in CRITERIA} | {"pairs": "Pairs marked", "failed": "Pairs failed"}
    failures = ", ".join(f"{count} {reason}" for reason, count in results["failures"].items()) or "none"
    notes = [
        f"Marks over the reference's, as a geometric mean: 1 is as good as the reference. {results['order']}",
        "; ".join(f"{key}: {name.lower()}" for key, (name, _) in CRITERIA.items()) + ".",
        f"Failed replies, sanity tests included: {failures}. They are left out, and never count as 0.",
    ]
    if usage := results["usage"]:
        notes.append(
            "This pass: " + ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in usage.items()) + "."
        )
    rows = {label_of(system): scores for system, scores in results["systems"].items()}
    return score_table(f"Table 3. Judged by {results['judge']}", rows, columns, notes, "judge", digits=2)


def checks(results: dict[str, Any]) -> Table:
    rows = {f"{label}, %": (results["sanity"][test], "50") for test, label in _SANITY.items()}
    rows["The first place's lead in OQ marks"] = results["position"]["lead"], "0"
    rows["Swapping the captions swaps the OQ winner, %"] = results["position"]["flips"], ""
    cells = {
        label: [format_score(score, 2), str(score.get("n", 0)), by] for label, (score, by) in rows.items()
    }
    frame = pd.DataFrame.from_dict(cells, "index", columns=["Result", "Pairs", "By chance"])
    return Table(
        "Can the judge be trusted?", frame, notes=["Brackets hold 95% bootstrap intervals over pairs."]
    )


def paired_table(results: dict[str, Any]) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for test in results["paired"]:
        label = f"{label_of(test['system'])} / {label_of(test['other'])}"
        cells.setdefault(label, {})[test["criterion"]] = f"{test['ratio']:.2f} [p = {test['p']:.2g}]"
    explanation = (
        "The ratio of two scores, with Wilcoxon's signed-rank p, not corrected for the number of tests."
    )
    return Table("One system against another", pd.DataFrame.from_dict(cells, "index"), notes=[explanation])
