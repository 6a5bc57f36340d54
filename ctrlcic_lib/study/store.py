"""The study log: one SQLite file of captions, keystrokes and ratings, which several people can share.

Each call opens the file, commits and closes it, so whatever has returned survives a killed kernel.
"""

import json
import math
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import digest
from ctrlcic_lib.data.export import relative_image
from ctrlcic_lib.data.image_paths import moved
from ctrlcic_lib.data.images import image_bytes
from ctrlcic_lib.evaluation.edits import Edit

SCHEMA_VERSION = 1
APPLICATION_ID = 0x69436170  # "iCap"
TICK_SECONDS = 0.2
BUSY_SECONDS = 30
_SCHEMA = """
CREATE TABLE examples (id TEXT PRIMARY KEY, picture TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE work (
    id INTEGER PRIMARY KEY, annotator TEXT NOT NULL, example TEXT NOT NULL REFERENCES examples,
    model TEXT, caption TEXT, skipped INTEGER NOT NULL DEFAULT 0, ended REAL, UNIQUE (annotator, example));
CREATE TABLE states (
    work INTEGER NOT NULL REFERENCES work, tick INTEGER NOT NULL, text TEXT NOT NULL, caret INTEGER NOT NULL,
    PRIMARY KEY (work, tick));
CREATE TABLE selections (
    work INTEGER NOT NULL REFERENCES work, time REAL NOT NULL, rank INTEGER NOT NULL, word_only INTEGER NOT NULL,
    left_text TEXT NOT NULL, right_text TEXT NOT NULL, result TEXT NOT NULL, suggestions TEXT NOT NULL);
CREATE TABLE ratings (
    rater TEXT NOT NULL, pair TEXT NOT NULL, example TEXT NOT NULL REFERENCES examples, system TEXT NOT NULL,
    spans TEXT NOT NULL, caption TEXT NOT NULL, reference TEXT NOT NULL, reference_first INTEGER NOT NULL,
    caption_marks TEXT NOT NULL, reference_marks TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (rater, pair))
"""


def id_of(example: Example) -> str:
    """Its own id, else one made from its content."""
    return example.id or digest([_picture(example), example.context])[:16]


class StudyLog:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()

    def rows(self, query: str, *values: Any) -> list[dict[str, Any]]:
        """Reading never creates the file."""
        if not self.path.exists():
            return []
        with self._open() as database:
            return [dict(row) for row in database.execute(query, values)]

    def example(self, id_: str) -> Example:
        record = json.loads(self.rows("SELECT record FROM examples WHERE id = ?", id_)[0]["record"])
        image = record["image"] and moved(str((self.path.parent.resolve() / record["image"]).resolve()))
        return Example(**record | {"image": image})

    def check(self, example: Example) -> None:
        """Two folders may both hold an IMG_0001, and one's caption must not land on the other."""
        known = self.rows("SELECT picture FROM examples WHERE id = ?", id_of(example))
        if known and (picture := _picture(example)) and known[0]["picture"] not in ("", picture):
            raise InputError(
                f"{self.path} already holds another picture with the id {id_of(example)!r}. "
                "Give this corpus a log of its own."
            )

    def begin(self, annotator: str, example: Example, model: str | None) -> int:
        """The number of this annotator's work on this example, the same on every visit."""
        with self._open() as database:
            names = annotator, self._add(database, example)
            database.execute(
                "INSERT OR IGNORE INTO work (annotator, example, model) VALUES (?, ?, ?)", (*names, model)
            )
            return database.execute(
                "SELECT id FROM work WHERE annotator = ? AND example = ?", names
            ).fetchone()[0]

    def record_states(self, work: int, states: Sequence[tuple[float, str, int]]) -> None:
        """(time, text, caret). The last of each tick is kept, which is what a scan every 0.2 s would see."""
        rows = [(work, math.ceil(time / TICK_SECONDS), text, caret) for time, text, caret in states]
        with self._open() as database:
            database.executemany("INSERT OR REPLACE INTO states VALUES (?, ?, ?, ?)", rows)

    def record_selection(self, work: int, time: float, selection: Mapping[str, Any], result: str) -> None:
        circumstances = [selection[name] for name in ("rank", "word_only", "left", "right")]
        offered = json.dumps(selection["suggestions"], ensure_ascii=False)
        with self._open() as database:
            database.execute(
                "INSERT INTO selections VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (work, time, *circumstances, result, offered),
            )

    def end(self, work: int, time: float, caption: str | None) -> None:
        """Submit a caption, or skip with None. Skipping never takes back a caption."""
        with self._open() as database:
            database.execute(
                "UPDATE work SET caption = coalesce(:caption, caption), ended = :time, "
                "skipped = coalesce(:caption, caption) IS NULL WHERE id = :work",
                {"caption": caption, "time": time, "work": work},
            )

    def record_rating(self, example: Example, rating: Mapping[str, Any]) -> None:
        """`rating` has the other columns of its table. Rating a pair again replaces the marks."""
        with self._open() as database:
            values = {
                name: json.dumps(rating[name]) for name in ("spans", "caption_marks", "reference_marks")
            }
            database.execute(
                "INSERT OR REPLACE INTO ratings VALUES (:rater, :pair, :example, :system, :spans, :caption, "
                ":reference, :reference_first, :caption_marks, :reference_marks, :time)",
                {**rating, **values, "example": self._add(database, example)},
            )

    def submitted(self) -> list[dict[str, Any]]:
        return self.rows("SELECT * FROM work WHERE caption IS NOT NULL ORDER BY id")

    def last_text(self, annotator: str, example: Example) -> str:
        """The submitted caption, else the draft that was left in the box."""
        found = self.rows(
            "SELECT coalesce(caption, (SELECT text FROM states WHERE work = id ORDER BY tick DESC), '') AS text "
            "FROM work WHERE annotator = ? AND example = ?",
            annotator,
            id_of(example),
        )
        return found[0]["text"] if found else ""

    def selections(self) -> list[dict[str, Any]]:
        """Those that led to a submitted caption, each with that caption."""
        return self.rows(
            "SELECT selections.*, example, caption FROM selections JOIN work ON work.id = work "
            "WHERE caption IS NOT NULL ORDER BY selections.rowid"
        )

    def replays(self) -> list[tuple[Example, Edit]]:
        selections = self.selections()
        examples = {id_: self.example(id_) for id_ in {row["example"] for row in selections}}
        return [
            (examples[row["example"]], Edit(row["left_text"], row["right_text"], row["caption"]))
            for row in selections
        ]

    def ratings(self) -> list[dict[str, Any]]:
        return [
            row | {name: json.loads(row[name]) for name in ("spans", "caption_marks", "reference_marks")}
            for row in self.rows("SELECT * FROM ratings ORDER BY time")
        ]

    def _add(self, database: sqlite3.Connection, example: Example) -> str:
        named = replace(example, id=id_of(example))
        record = vars(named) | {"image": relative_image(example.image, self.path.parent.resolve())}
        values = named.id, _picture(example), json.dumps(record, ensure_ascii=False, default=str)
        database.execute(
            "INSERT OR REPLACE INTO examples VALUES (?, ?, ?)", values
        )  # The files may have moved.
        return named.id

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=BUSY_SECONDS)) as database, database:
                database.row_factory = sqlite3.Row
                self._check_schema(database)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"Cannot use the log {self.path}: {error}. Check that it is a study log and that you may write to it."
            ) from error

    def _check_schema(self, database: sqlite3.Connection) -> None:
        def is_empty() -> bool:
            return not database.execute("SELECT 1 FROM sqlite_master").fetchall()

        if is_empty():
            database.execute("BEGIN IMMEDIATE")  # Someone else may be creating it too.
            if is_empty():
                marks = f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {SCHEMA_VERSION}"
                for statement in (*_SCHEMA.split(";"), *marks):
                    database.execute(statement)
            database.commit()
        owner, version = database.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database. Choose another file for the log.")
        if version != SCHEMA_VERSION:
            raise InputError(
                f"{self.path} has schema version {version}; this release reads {SCHEMA_VERSION}. Upgrade ctrlcic."
            )


def _picture(example: Example) -> str:
    """Empty where there is no picture, or none that can be read."""
    with suppress(OSError):
        return "" if example.image is None else digest([image_bytes(example.image)])
    return ""
