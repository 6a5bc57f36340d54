"""The words or characters of a completer. A word carries the space before it, so pieces join to the exact text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import regex

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.storage import read_versioned, write_versioned
from ctrlcic_lib.core.text import HAN, whole_words

END, UNKNOWN = 0, 1
UNKNOWN_TEXT = "<unk>"
_FIRST_PIECE = 2
_FILE = "vocabulary.json"


def split(text: str, level: str) -> list[str]:
    """Pieces that join to `text`, with each run of white space as one space."""
    text = regex.sub(r"\s+", " ", text)
    if level == "char":
        return list(text)
    pieces = []
    start = 0
    for word in [*whole_words(text), None]:
        opens = len(text) if word is None else word.start
        if word is not None and text.endswith(" ", start, word.start):
            opens -= 1  # A word carries the space before it.
        pieces += regex.findall(r" ?\S| ", text[start:opens])
        if word is not None:
            pieces.append(text[opens : word.end])
            start = word.end
    return pieces


class LstmVocabulary:
    def __init__(self, pieces: Iterable[str], level: str) -> None:
        # Sorted, so that the words that finish a half-typed one have consecutive numbers.
        self.pieces = sorted(pieces)
        self.level = level
        self._tokens = {piece: token for token, piece in enumerate(self.pieces, _FIRST_PIECE)}

    @classmethod
    def of(cls, captions: Iterable[str], level: str, least_count: int) -> Self:
        """Every character, or every word that occurs `least_count` times."""
        counts = Counter(piece for caption in captions for piece in split(caption, level))
        pieces = [piece for piece, count in counts.items() if level == "char" or count >= least_count]
        if not pieces:
            raise InputError(f"No word occurs {least_count} times in the captions. Lower min_word_count.")
        return cls(pieces, level)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**read_versioned(folder / _FILE))
        except (OSError, TypeError) as error:
            raise InputError(f"Cannot load {folder / _FILE}: {error}. Restore it or train again.") from error

    def save(self, folder: Path) -> None:
        write_versioned(folder / _FILE, {"level": self.level, "pieces": self.pieces})

    def __len__(self) -> int:
        return len(self.pieces) + _FIRST_PIECE

    def split(self, text: str) -> list[str]:
        return split(text, self.level)

    def tokens(self, pieces: Iterable[str]) -> list[int]:
        return [self._tokens.get(piece, UNKNOWN) for piece in pieces]

    def encode(self, text: str) -> list[int]:
        return self.tokens(self.split(text))

    def piece(self, token: int) -> str:
        return self.pieces[token - _FIRST_PIECE] if token >= _FIRST_PIECE else ""

    def text(self, tokens: Sequence[int], after: str = "") -> str:
        """What `tokens` add to the text `after`."""
        text = after
        for token in tokens:
            if token == UNKNOWN and text[-1:].strip() and not HAN.search(text):
                text += " "
            text += UNKNOWN_TEXT if token == UNKNOWN else self.piece(token)
        return text[len(after) :]

    def starting_with(self, prefix: str) -> range:
        first = bisect_left(self.pieces, prefix)
        last = bisect_left(self.pieces, True, first, key=lambda piece: not piece.startswith(prefix))
        return range(first + _FIRST_PIECE, last + _FIRST_PIECE)
