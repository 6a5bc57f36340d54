"""One image with its context, and highlights in that context."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import regex
from PIL.Image import Image

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import Span, one_line, word_spans

Highlight = str | Sequence[int]
MAX_CAPTION_CHARACTERS = 20_000
MAX_TEXT_CHARACTERS = 1_000_000
# What a keyboard gives, with what a word processor makes of it.
_LOOKALIKES = ("'’‘ʼ", '"“”„', "-‐‑–—−")


def check_length(name: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise InputError(f"{name} has {len(text):,} characters, over the limit of {limit:,}. Shorten it.")


def _any_spelling(word: str) -> str:
    """A pattern for all that looks like `word`: composed or not, with any quotes and unseen marks."""
    letters = []
    for letter in regex.findall(r"\X", regex.sub(r"\p{Cf}", "", word) or word):
        forms = {letter, unicodedata.normalize("NFC", letter), unicodedata.normalize("NFD", letter)}
        forms.update(*(group for group in _LOOKALIKES if letter in group))
        letters.append(f"(?:{'|'.join(map(regex.escape, sorted(forms)))})")
    return r"\p{Cf}*".join(letters)


@dataclass
class Example:
    """One record of a corpus. Offsets count code points of `section_text`."""

    image: str | Path | Image | None = None
    section_text: str = ""
    page_title: str = ""
    section_title: str = ""
    other_captions: list[str] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    highlight_sets: list[list[Span]] = field(default_factory=list)
    id: str = ""
    split: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.image, str | Path | Image | None):
            raise InputError(f"image is a {type(self.image).__name__}. Give a path, a PIL image or None.")
        for name in ("section_text", "page_title", "section_title", "id"):
            if not isinstance(getattr(self, name), str):
                raise InputError(f"{name} is {getattr(self, name)!r}. Give a string.")
            check_length(name, getattr(self, name), MAX_TEXT_CHARACTERS)
        for name in ("captions", "other_captions"):
            texts = getattr(self, name)
            if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
                raise InputError(f"{name} is {texts!r}. Give a list of strings.")
            check_length(name, max(texts, key=len, default=""), MAX_CAPTION_CHARACTERS)
        if self.split not in (None, "train", "val", "test"):
            raise InputError(f"split is {self.split!r}. Use 'train', 'val' or 'test'.")
        if not isinstance(self.highlight_sets, list | tuple):
            raise InputError(f"highlight_sets is {self.highlight_sets!r}. Give a list of lists of spans.")
        self.highlight_sets = [self.locate(highlights) for highlights in self.highlight_sets]

    @property
    def context(self) -> str:
        """All the text that a model may read."""
        return "\n".join([self.page_title, self.section_title, self.section_text, *self.other_captions])

    def locate(self, highlights: Iterable[Highlight] | str | None) -> list[Span]:
        """Checked spans, in text order, for phrases or (start, end) pairs."""
        if highlights is None:
            return []
        if isinstance(highlights, str):
            highlights = [highlights]
        if not isinstance(highlights, Iterable):
            raise InputError(f"highlights is {highlights!r}. Give a list of phrases or (start, end) spans.")
        return sorted(
            {self._find(item) if isinstance(item, str) else self._check(item) for item in highlights}
        )

    def phrases(self, spans: Iterable[Span]) -> list[str]:
        """The distinct texts of `spans`, each on one line."""
        return list(dict.fromkeys(one_line(span.of(self.section_text)) for span in spans))

    def _find(self, phrase: str) -> Span:
        if not phrase.strip():
            raise InputError(f"The highlight {phrase!r} is empty. Give a phrase from section_text.")
        for spelled in (regex.escape, _any_spelling):
            pattern = r"\s+".join(map(spelled, phrase.split()))
            # "art" means the word, not the middle of "party", where the text has both.
            for attempt in (rf"(?<!\w){pattern}(?!\w)", pattern, rf"(?i)(?<!\w){pattern}(?!\w)"):
                if match := regex.search(attempt, self.section_text):
                    return Span(*match.span())
        raise InputError(f"The highlight {phrase!r} is not in section_text. {self._nearest(phrase)}")

    def _nearest(self, phrase: str) -> str:
        from rapidfuzz import process

        words = word_spans(self.section_text)
        length = max(1, len(word_spans(phrase)))
        runs = [
            self.section_text[first.start : last.end]
            for first, last in zip(words, words[length - 1 :], strict=False)
        ]
        match = process.extractOne(phrase, runs, score_cutoff=70)
        return (
            f"Did you mean {match[0]!r}?" if match else "Copy it from the text, or give a (start, end) span."
        )

    def _check(self, span: Any) -> Span:
        is_pair = isinstance(span, Sequence) and len(span) == 2
        if not is_pair or not all(isinstance(end, Integral) and not isinstance(end, bool) for end in span):
            raise InputError(
                f"The highlight {span!r} is neither a phrase nor a (start, end) pair of whole numbers. "
                "Give a list, such as ['a phrase', (4, 9)]."
            )
        checked = Span(int(span[0]), int(span[1]))
        length = len(self.section_text)
        if not 0 <= checked.start <= checked.end <= length:
            raise InputError(
                f"The highlight {tuple(span)} is out of range. Use 0 <= start < end <= {length}."
            )
        if not checked.of(self.section_text).strip():
            raise InputError(f"The highlight {tuple(span)} is empty. Select at least one visible character.")
        return checked
