"""One annotator's way through a list of examples: what is left, and what is saved for each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.study.catalogue import Catalogue
from ctrlcic_lib.study.status import CLAIMED, DRAFT, EDITED, MISSING, SKIPPED, SUBMITTED, TAKEN, TO_DO
from ctrlcic_lib.study.store import Row, StudyLog, tick_of

CLAIM_SECONDS = 30 * 60


class Captioning:
    def __init__(
        self, log: StudyLog, examples: Sequence[Example], name: str, model: str | None, overlap: bool
    ) -> None:
        self.log = log
        self.name = name
        self.overlap = overlap
        self._model = model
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
        names: dict[str | None, str] = {}
        captions = {}
        for id_, identity in zip(self.catalogue.log_ids(), self.catalogue.identities, strict=True):
            names[id_] = identity.id
        uses = Counter(identity.id for identity in set(self.catalogue.identities))
        for id_, work in sorted(self._own_work().items(), key=lambda item: item[1]["id"]):
            is_named = id_ in names and (uses[names[id_]] == 1 or names[id_] == id_)
            unlisted_name = f"{id_} (earlier)" if id_ in uses else id_
            if work["caption"] is not None:
                captions[names[id_] if is_named else unlisted_name] = work["caption"]
        return captions

    def statuses(self, time: float) -> list[str]:
        status = dict[str | None, str]()
        if not self.overlap:
            query = "SELECT example FROM claims WHERE annotator != ? AND time > ?"
            status |= {
                row["example"]: CLAIMED for row in self.log.rows(query, self.name, time - CLAIM_SECONDS)
            }
            status |= {row["example"]: TAKEN for row in self.log.submitted()}
        drafts = set()
        for id_, work in self._own_work().items():
            if work["caption"] is not None:
                status[id_] = SUBMITTED if work["draft"] is None else EDITED
            elif work["skipped"] and status.get(id_) != TAKEN:
                status[id_] = SKIPPED
            elif work["draft"]:
                drafts.add(id_)

        def status_of(position: int, id_: str | None) -> str:
            if id_ in status:
                return status[id_]
            if position in self.catalogue.missing:
                return MISSING
            return DRAFT if id_ in drafts else ""

        return [status_of(position, id_) for position, id_ in enumerate(self.catalogue.log_ids())]

    def interrupted_at(self, time: float) -> int | None:
        """The position of the draft that this annotator was typing, if that is the last thing that they did."""
        typed = self.log.rows(
            "SELECT work.*, tick FROM states JOIN work ON work.id = states.work "
            "WHERE annotator = ? ORDER BY tick DESC, states.rowid DESC LIMIT 1",
            self.name,
        )
        ids = self.catalogue.log_ids()
        if not typed or typed[0]["draft"] is None or typed[0]["example"] not in ids:
            return None
        last = typed[0]
        position = ids.index(typed[0]["example"])
        [latest] = self.log.rows("SELECT max(ended) AS ended FROM work WHERE annotator = ?", self.name)
        has_gone_on = tick_of(latest["ended"] or 0) > last["tick"]
        was_skipped = last["skipped"] and (last["caption"] or tick_of(last["ended"]) >= last["tick"])
        if has_gone_on or was_skipped or self.statuses(time)[position] in (TAKEN, CLAIMED):
            return None
        return position

    def visit(self, position: int | None, time: float) -> tuple[Example, str]:
        """The example, and the draft that was left in its box, else its caption. None is the end of the list."""
        if position is None:
            self.release()
            self._work = None
            return Example(), ""
        example = self.catalogue.show(position)
        work = self._own_work().get(self.catalogue.log_ids()[position] or "")
        self.release()
        if not self.overlap and self.statuses(time)[position] in (*TO_DO, SKIPPED):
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

    def record_state(self, time: float, text: str, caret: int, *, now: float) -> None:
        """`time` is when it was typed, which can be long before `now`."""
        with self._working() as work:
            self.log.record_states(work, [(time, text, caret)])
            self._set_edit_aside(work, False)
            self._renew_claim(now)

    def record_selection(self, time: float, selection: Mapping[str, Any], result: str) -> None:
        with self._working() as work:
            self.log.record_selection(work, time, selection, result)

    def end(self, time: float, caption: str | None) -> None:
        with self._working() as work:
            self.log.end(work, time, caption)
            if caption is not None:
                self.catalogue.keep_shown()
            else:
                self._set_edit_aside(work, True)

    def _set_edit_aside(self, work: int, is_aside: bool) -> None:
        """A submitted caption keeps its time, so only this flag tells that its edit was skipped."""
        with self.log.transaction() as database:
            query = "UPDATE work SET skipped = ? WHERE id = ? AND caption IS NOT NULL AND draft IS NOT NULL"
            database.execute(query, (is_aside, work))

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
