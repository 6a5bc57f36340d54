"""One annotator's way through a list of examples: what is left, and what is saved for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.study.catalogue import Catalogue
from ctrlcic_lib.study.status import CLAIMED, EDITED, MISSING, SKIPPED, SUBMITTED, TAKEN
from ctrlcic_lib.study.store import Row, StudyLog

CLAIM_SECONDS = 30 * 60


class Captioning:
    def __init__(
        self, log: StudyLog, examples: Sequence[Example], name: str, model: str | None, overlap: bool
    ) -> None:
        self.log, self.name, self.overlap, self._model = log, name, overlap, model
        self.catalogue = Catalogue(log, examples, log.submitted)
        self.has_namesake = False
        self._position = 0
        self._work: Row | None = None  # For the example on show, as it was last seen from here.
        self._mine: set[int] = set()
        self._claimed: str | None = None

    @property
    def submitted(self) -> str | None:
        """The caption of the example on show."""
        return self._work["caption"] if self._work else None

    def captions(self) -> dict[str, str]:
        """By the example's own id. A caption for a picture that is not in the list never takes one of those."""
        names, captions = dict[str | None, str](), {}
        for id_, identity in zip(self.catalogue.log_ids(), self.catalogue.identities, strict=True):
            names[id_] = identity.id
        uses = Counter(identity.id for identity in set(self.catalogue.identities))
        for id_, work in sorted(self._own_work().items(), key=lambda item: item[1]["id"]):
            is_named = id_ in names and (uses[names[id_]] == 1 or names[id_] == id_)
            if work["caption"] is not None:
                captions[names[id_] if is_named else id_ + " (earlier)" * (id_ in uses)] = work["caption"]
        return captions

    def statuses(self, time: float) -> list[str]:
        status = dict[str | None, str]()
        if not self.overlap:
            query = "SELECT example FROM claims WHERE annotator != ? AND time > ?"
            status |= {
                row["example"]: CLAIMED for row in self.log.rows(query, self.name, time - CLAIM_SECONDS)
            }
            status |= {row["example"]: TAKEN for row in self.log.submitted()}
        for id_, work in self._own_work().items():
            if work["caption"] is not None:
                status[id_] = SUBMITTED if work["draft"] is None else EDITED
            elif work["skipped"] and status.get(id_) != TAKEN:
                status[id_] = SKIPPED
        missing = self.catalogue.missing
        return [
            status.get(id_, MISSING * (row in missing)) for row, id_ in enumerate(self.catalogue.log_ids())
        ]

    def visit(self, position: int | None, time: float) -> tuple[Example, str]:
        """The example, and the draft that was left in its box, else its caption. None is the end of the list."""
        if position is None:
            self.release()
            self._work = None
            return Example(), ""
        example = self.catalogue.show(position)
        work = self._own_work().get(self.catalogue.log_ids()[position] or "")
        self.release()
        if not self.overlap and self.statuses(time)[position] in ("", SKIPPED):
            self._claimed = self.catalogue.enter(position)
            self._renew_claim(time)
        self._position, self._work = position, work
        texts = (work["draft"], work["caption"]) if work else ()
        return example, next((text for text in texts if text is not None), "")

    def release(self) -> None:
        if self._claimed:
            with self.log.transaction() as database:
                database.execute(
                    "DELETE FROM claims WHERE annotator = ? AND example = ?", (self.name, self._claimed)
                )
            self._claimed = None

    def record_state(self, time: float, text: str, caret: int) -> None:
        with self._working() as work:
            self.log.record_states(work, [(time, text, caret)])
            self._renew_claim(time)

    def record_selection(self, time: float, selection: Mapping[str, Any], result: str) -> None:
        with self._working() as work:
            self.log.record_selection(work, time, selection, result)

    def end(self, time: float, caption: str | None) -> None:
        with self._working() as work:
            self.log.end(work, time, caption)
            if caption is not None:
                self.catalogue.keep_shown()

    def _own_work(self) -> dict[str, Row]:
        """Where this name has several pieces of work on an example: the one written here, else the latest caption."""

        def rank(work: Row) -> tuple[bool, bool]:
            return work["id"] in self._mine and bool(work["caption"] or work["draft"]), bool(work["caption"])

        rows = self.log.rows("SELECT * FROM work WHERE annotator = ? ORDER BY id", self.name)
        return {work["example"]: work for work in sorted(rows, key=rank)}

    @contextmanager
    def _working(self) -> Iterator[int]:
        """The work to write to. Text that was not seen from here is never written over: a new piece begins."""
        with self.log.transaction():
            id_ = self._work["example"] if self._work else self.catalogue.enter(self._position)
            seen = (self._work["caption"], self._work["draft"]) if self._work else (None, None)
            rows = self.log.rows("SELECT * FROM work WHERE annotator = ? AND example = ?", self.name, id_)
            same = [
                work["id"]
                for work in rows
                if (work["caption"], work["draft"]) == seen
                and (not self._work or work["id"] == self._work["id"])
            ]
            number = same[0] if same else self.log.begin(self.name, id_, self._model)
            yield number
            [work] = self.log.rows("SELECT * FROM work WHERE id = ?", number)
        self._work = work
        self._mine.add(number)
        self.has_namesake |= bool(rows) and not same

    def _renew_claim(self, time: float) -> None:
        if self._claimed:
            with self.log.transaction() as database:
                database.execute("REPLACE INTO claims VALUES (?, ?, ?)", (self.name, self._claimed, time))
