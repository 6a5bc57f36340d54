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
    grams: list[tuple[str, ...]] = []
    for caption in long_enough:
        words = caption.split()
        grams += zip(*(words[start:] for start in range(n)), strict=False)
    if not grams:
        return None
    total = sum(map(len, long_enough)) if per_character else len(grams)
    return 100 * len(set(grams)) / total


def is_bare(caption: str, phrases: Sequence[str], example: Example) -> bool:
    """No content word beyond the highlights and the page title."""
    return not content_words(caption) - content_words(" ".join([*phrases, example.page_title]))


def longest_copy(caption: str, text: str) -> int:
    """The most words in a row that the caption shares with `text`, whatever their case and punctuation."""
    caption_words = WORD.findall(caption.casefold())
    text_words = WORD.findall(text.casefold())
    return SequenceMatcher(None, caption_words, text_words, autojunk=False).find_longest_match().size


def invented(caption: str, example: Example) -> list[str]:
    """The caption's names and numbers that are nowhere in the context."""
    return [span.of(caption) for span in Grounding(example.context).unsupported(caption)]
