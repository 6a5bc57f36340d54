"""The tables of a run, from its metrics, with the paper's figures beneath ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.registry import label_of
from ctrlcic_lib.display.markup import render
from ctrlcic_lib.evaluation.published import PUBLISHED, PUBLISHED_ON
from ctrlcic_lib.evaluation.statistics import Score

_SHAPE = {"words": "Words", "one_sentence": "One sentence %", "longest_copy": "Longest copy"}
_CONTROL = {
    "recall": "Recall",
    "bare": "Bare %",
    "invented": "Invented %",
    "cider": "CIDEr",
    **_SHAPE,
    "div1_paper": "Div-1 (paper)",
    "div2_paper": "Div-2 (paper)",
    "div1": "Div-1",
    "div2": "Div-2",
    "clip_score": "CLIPScore",
    "clip_score_sent": "CLIPScore-Sent",
    "recall_required": "Recall with require",
}
_REFERENCE = {"bleu4": "BLEU-4", "rouge_l": "ROUGE-L", "cider": "CIDEr", "meteor": "METEOR"} | _SHAPE
_COST = {"million_parameters": "Parameters (M)", "seconds": "Seconds", "relative_time": "Time, relative"}
_SWAP = {
    "changed_plain": "Plain: changed %",
    "cider_change_plain": "Plain: CIDEr change",
    "changed_one": "Highlighted: changed %",
    "cider_change_one": "Highlighted: CIDEr change",
}
# Title, columns, and the entries of metrics["variants"] that explain them.
TABLES = {
    "one": ("Table 1. One highlight", _CONTROL, ("highlights", "diversity", "clip")),
    "two": ("Table 2. Two highlights", _CONTROL, ("highlights", "diversity", "clip")),
    "cost": ("Table 4. Cost of one caption", _COST, ("cost",)),
    "plain_paper": ("Table 6. No highlight, the paper's metric variants", _REFERENCE, ("paper", "meteor")),
    "plain_coco": ("Table 6 again, with COCO's variants", _REFERENCE, ("coco", "meteor")),
    "swap": ("With another example's image", _SWAP, ()),
}


@dataclass
class Table:
    title: str
    ours: pd.DataFrame
    published: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: list[str] = field(default_factory=list)
    published_on: str = ""

    def __repr__(self) -> str:
        return "\n".join([self.title, self.ours.to_string(), *self.notes])

    def _repr_html_(self) -> str:
        return render("table.html", table=self)


def table(metrics: dict[str, Any], name: str) -> Table:
    if name not in TABLES:
        raise InputError(f"There is no table {name!r}. {did_you_mean(name, TABLES)}")
    title, columns, variants = TABLES[name]
    systems = {label_of(system): scores.get(name) for system, scores in metrics["systems"].items()}
    if name != "swap" and name != "cost":  # A user's own metrics come last.
        known = {*_CONTROL, *columns}
        own = (key for scores in systems.values() for key in scores or () if key not in known)
        columns = columns | {key: label_of(key, "metric") for key in own}
    notes = [metrics["variants"][key] for key in variants if key in metrics["variants"]]
    return score_table(
        title, {label: scores for label, scores in systems.items() if scores}, columns, notes, name
    )


def score_table(
    title: str,
    rows: Mapping[str, Mapping[str, Score]],
    columns: Mapping[str, str],
    notes: list[str],
    published: str = "",
    digits: int = 1,
) -> Table:
    """`columns` holds a heading for each key of a row. `published` names the paper's figures to put beneath."""
    columns = {
        key: heading for key, heading in columns.items() if any(key in scores for scores in rows.values())
    }
    ours = {
        label: [format_score(scores.get(key), digits) for key in columns] for label, scores in rows.items()
    }
    theirs = {
        label: [f"{round(values[key], 2):g}" if key in values else "" for key in columns]
        for label, values in PUBLISHED.get(published, {}).items()
        if rows
    }
    shown = [(columns[key], scores[key]) for scores in rows.values() for key in columns if key in scores]
    if counts := [score["n"] for _, score in shown if "n" in score]:
        notes = [f"{max(counts)} examples. Brackets hold 95% bootstrap intervals over examples.", *notes]
    for reason in dict.fromkeys(score["reason"] for _, score in shown if score["value"] is None):
        headings = dict.fromkeys(heading for heading, score in shown if score.get("reason") == reason)
        notes = [*notes, f"Not computed ({', '.join(headings)}): {reason.rstrip('.')}."]
    own, paper = (
        pd.DataFrame.from_dict(cells, "index", columns=list(columns.values())) for cells in (ours, theirs)
    )
    notes = notes if rows else ["No system in this run has these scores."]
    return Table(title, own, paper, notes, PUBLISHED_ON.get(published, "WikiWeb2M"))


def format_score(score: Score | None, digits: int = 1) -> str:
    if score is None:
        return ""
    if score["value"] is None:
        return "not computed"
    if "low" not in score:
        return f"{score['value']:.2f}".removesuffix(".00")
    return f"{score['value']:.{digits}f} [{score['low']:.{digits}f}, {score['high']:.{digits}f}]"
