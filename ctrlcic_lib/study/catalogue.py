"""A list of examples, matched by content with those of a log."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data.image_hashes import ImageHashes
from ctrlcic_lib.study.earlier_exports import coco_folder_of
from ctrlcic_lib.study.identity import Identity, file_content, holds, identities, match
from ctrlcic_lib.study.store import Entry, Row, StudyLog

_NAMED_FILES = 3


def listed(what: str, paths: Sequence[str]) -> list[str]:
    """A sentence that names the first few files, or none if there are none."""
    names = ["/".join(Path(path).parts[-2:]) for path in paths[:_NAMED_FILES]]
    rest = f" and {len(paths) - _NAMED_FILES} more" if len(paths) > _NAMED_FILES else ""
    return [f"{what}: {', '.join(names)}{rest}."] if paths else []


def _is_exported_copy(path: str, original: str) -> bool:
    """In an export among the photos. One that lies apart from them may be annotated as a folder of its own."""
    folder = coco_folder_of(Path(path))
    return folder is not None and (
        Path(original).is_relative_to(folder) or folder.is_relative_to(Path(original).parent)
    )


class Catalogue:
    def __init__(self, log: StudyLog, examples: Sequence[Example], answers: Callable[[], list[Row]]) -> None:
        """`answers` reads the log's captions or its ratings: a change is noted only if it touches those."""
        self.log, self.examples, self._answers = log, examples, answers
        self.identities = identities(examples)
        self.missing: set[int] = set()  # The positions whose file has gone since the list was made.
        self._leftovers: set[int] = set()  # Those that are only an export's copy of a deleted photo.
        self._entries: dict[str, Entry] = {}
        self._ids: dict[Identity, str] = {}
        self._seen: tuple[str, bytes] | None = None
        self._moved: list[str] = []
        self._reconcile()

    def log_ids(self) -> list[str | None]:
        """The log's id for each example, or None where nobody has worked on it."""
        if len(self.log.rows("SELECT rowid FROM examples")) != len(self._entries):
            self._match()
        return list(map(self._ids.get, self.identities))

    def enter(self, position: int) -> str:
        with self.log.transaction():
            return self.log_ids()[position] or self.log.add(
                self.examples[position], self.identities[position]
            )

    def has_changed(self, position: int) -> bool:
        """Whether the file is no longer what it was. If so, every file is looked at again."""
        [now] = identities([self.examples[position]])
        before = self.identities[position]
        if now.picture == ("" if position in self.missing else before.picture):
            return False
        pairs = list(zip(self.identities, identities(self.examples), strict=True))
        self.missing = {row for row, (old, new) in enumerate(pairs) if old.picture and not new.picture}
        # A file that has gone may be here under another name, and is then that example and not its twin.
        present = {(new.picture, new.text): new for _, new in pairs if new.picture}
        self.identities = [
            new if new.picture else present.get((old.picture, old.text), old) for old, new in pairs
        ]
        self._reconcile()
        return True

    def show(self, position: int) -> Example:
        """Remembers the picture for `keep_shown`, since its file may change while someone is looking at it."""
        self.has_changed(position)
        example = self.examples[position]
        identity = self.identities[position]
        self._seen = None
        if identity.picture and example.image is not None and position not in self.missing:
            self._seen = identity.picture, file_content(example.image)
        elif (id_ := self.log_ids()[position]) and (copy := self.log.copy_of(self._entries[id_].identity)):
            return replace(example, image=copy)
        return example

    def keep_shown(self) -> None:
        if self._seen:
            self.log.keep(*self._seen)

    @property
    def notes(self) -> list[str]:
        gone = [str(self.examples[position].image) for position in sorted(self.missing - self._leftovers)]
        return self._changes + listed(
            "Gone since this widget opened (run its cell again to find any that moved)", gone
        )

    def _match(self) -> None:
        self._entries = self.log.entries()
        self._ids = match(self.identities, {id_: entry.identity for id_, entry in self._entries.items()})

    def _reconcile(self) -> None:
        """Follow the pictures that moved, copy those that an old log lacks, and note what else has changed."""
        self._match()
        logged = {id_: entry.identity for id_, entry in self._entries.items() if entry.identity.picture}
        answered = {row["example"] for row in self._answers()}
        kept = {row["picture"] for row in self.log.rows("SELECT picture FROM pictures")}
        with ImageHashes() as hashes:
            here = {id_: now for now, id_ in self._ids.items() if holds(now.path, now.picture, hashes)}
            away = [
                id_ for id_, old in logged.items() if old.path and not holds(old.path, old.picture, hashes)
            ]
        leftovers = {
            here.pop(id_)
            for id_ in away
            if id_ in here and _is_exported_copy(here[id_].path, logged[id_].path)
        }
        self._leftovers = {row for row, identity in enumerate(self.identities) if identity in leftovers}
        self.missing |= self._leftovers
        moved = [id_ for id_ in away if id_ in here]
        if os.access(self.log.path, os.W_OK):
            for id_ in moved:
                self.log.move(id_, here[id_].path)
            for now in (here[id_] for id_ in answered & here.keys() if here[id_].picture not in kept):
                self.log.keep(now.picture, file_content(now.path))
        self._moved += [here[id_].path for id_ in moved if id_ in answered]
        lost = [logged[id_].path for id_ in away if id_ in answered and id_ not in here]
        earlier = {
            (old.picture, old.path) for id_, old in logged.items() if id_ in answered and id_ not in here
        }
        reworded = [
            now.path
            for now in self.identities
            if now.path and now not in self._ids and (now.picture, now.path) in earlier
        ]
        self._changes = [
            *listed("Moved, and matched with the work on them", self._moved),
            *listed("Replaced (earlier work stays with the old picture)", [*filter(os.path.exists, lost)]),
            *listed("No longer there (the work on them is kept)", [*filterfalse(os.path.exists, lost)]),
            *listed("Offered again, because the text beside them has changed", reworded),
        ]
