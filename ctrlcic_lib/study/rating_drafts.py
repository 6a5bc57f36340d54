"""Marks that a rater has given and not yet submitted. They are kept in the log, so a restart loses none."""

import json
from typing import NamedTuple

from ctrlcic_lib.study.store import StudyLog

Marks = list[dict[str, int]]  # The caption's, then the reference's.

# No result is read from this table, so a log has it only once someone has left a draft.
_TABLE = """
    CREATE TABLE IF NOT EXISTS rating_drafts (
        rater TEXT NOT NULL, task TEXT NOT NULL, marks TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (rater, task))
"""


class Draft(NamedTuple):
    marks: Marks
    time: float


def read_drafts(log: StudyLog, rater: str) -> dict[str, Draft]:
    """By task, oldest first."""
    if not _has_table(log):
        return {}
    rows = log.rows("SELECT * FROM rating_drafts WHERE rater = ? ORDER BY rowid", rater)
    return {row["task"]: Draft(json.loads(row["marks"]), row["time"]) for row in rows}


def save_draft(log: StudyLog, rater: str, task: str, draft: Draft) -> None:
    with log.transaction() as database:
        database.execute(_TABLE)
        values = rater, task, json.dumps(draft.marks), draft.time
        database.execute("REPLACE INTO rating_drafts VALUES (?, ?, ?, ?)", values)


def drop_draft(log: StudyLog, rater: str, task: str) -> None:
    with log.transaction() as database:
        if _has_table(log):
            database.execute("DELETE FROM rating_drafts WHERE rater = ? AND task = ?", (rater, task))


def _has_table(log: StudyLog) -> bool:
    return bool(log.rows("SELECT 1 FROM sqlite_master WHERE name = 'rating_drafts'"))
