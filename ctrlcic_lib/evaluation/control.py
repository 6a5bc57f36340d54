"""Whether captions follow their highlights, and the guards that show when they only seem to."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import Grounding
from ctrlcic_lib.core.text import WORD, content_words, mentions


def recall(caption: str, phrases: Sequence[str]) -> float:
    """The share of `phrases` that the caption holds whole, x100."""
    return 100 * sum(mentions(caption, phrase) for phrase in phrases) / len(phrases)


def diversity(captions: Sequence[str], n: int, per_character: bool = False) -> float | None:
    """Div-n, x100: distinct n-grams over all n-grams, or over characters as in the paper's tables."""
    long_enough = [caption for caption in captions if len(caption.split()) >= n]
    grams = [
        gram
        for words in map(str.split, long_enough)
        for gram in zip(*(words[i:] for i in range(n)), strict=False)
    ]
    return (
        100 * len(set(grams)) / (sum(map(len, long_enough)) if per_character else len(grams))
        if grams
        else None
    )


def is_bare(caption: str, phrases: Sequence[str], example: Example) -> bool:
    """No content word beyond the highlights and the page title."""
    return not content_words(caption) - content_words(" ".join([*phrases, example.page_title]))


def longest_copy(caption: str, text: str) -> int:
    """The most words in a row that the caption shares with `text`, whatever their case and punctuation."""
    ours, theirs = (WORD.findall(one.casefold()) for one in (caption, text))
    return SequenceMatcher(None, ours, theirs, autojunk=False).find_longest_match().size


def invented(caption: str, example: Example) -> list[str]:
    """The caption's names and numbers that are nowhere in the context."""
    return [span.of(caption) for span in Grounding(example.context).unsupported(caption)]
