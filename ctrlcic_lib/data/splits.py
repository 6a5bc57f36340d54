"""Names of splits, and a stable split for records that have none."""

import hashlib
import re

from ctrlcic_lib.core.errors import InputError

SPLITS = ("train", "val", "test")
_OTHER_NAMES = {"training": "train", "restval": "train", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "dev"), "val"
)
SPLIT_WORD = re.compile(rf"(?<![a-z])(?:{'|'.join([*_OTHER_NAMES, *SPLITS])})(?![a-z])", re.IGNORECASE)


def standard_split(name: object) -> str:
    word = str(name).strip().lower()
    if word not in SPLITS and word not in _OTHER_NAMES:
        raise InputError(f"The split {name!r:.80} is unknown. Use 'train', 'val' or 'test'.")
    return _OTHER_NAMES.get(word, word)


def split_named_in(name: str) -> str | None:
    """The split in a name such as `captions_val2017.json`, if it names exactly one."""
    named = set(map(standard_split, SPLIT_WORD.findall(name)))
    return named.pop() if len(named) == 1 else None


def stable_split(page: str) -> str:
    """80% train, 10% val and 10% test. It depends on nothing else, so a growing corpus moves no page."""
    tenth = int.from_bytes(hashlib.sha256(page_key(page).encode()).digest()[:8]) % 10
    return {8: "val", 9: "test"}.get(tenth, "train")


def page_key(title: str) -> str:
    return " ".join(title.replace("_", " ").casefold().split())
