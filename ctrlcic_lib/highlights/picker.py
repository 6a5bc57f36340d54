"""An offline phrase picker, for texts that come with no test highlights."""

import random
from collections.abc import Iterator
from itertools import combinations

import regex

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import HAN, STOP_WORDS, Span, content_words, sentence_spans

_NAME_WORD = r"\p{Lu}(?:\.|[\p{L}\p{M}\p{N}]*(?:[-–'’]\p{L}{2,})*)"
NAME = regex.compile(
    rf"\b{_NAME_WORD}(?: (?:(?:of the|of|de|van|von) )?{_NAME_WORD})*(?: \d{{1,2}}\b(?![,.]\d))?"
)
_YEAR = regex.compile(r"(?<![\d,.])(?:1\d|20)\d\ds?\b")
# With no tagger at hand, the words after a determiner or preposition are the likeliest noun phrase.
_AFTER_DETERMINER = regex.compile(
    r"(?<=\b(?:[Aa]n?|[Tt]he|its|his|her|their|of|with|for|from|in) )\p{Ll}[\p{Ll}-]{2,}(?: \p{Ll}[\p{Ll}-]+){0,2}\b"
)
_NOT_A_NOUN = regex.compile(r"(?:[^e]ed|ly)$")


def candidate_phrases(text: str) -> list[Span]:
    """Distinct names, years and noun phrases that do not overlap, in text order."""
    chosen: dict[str, Span] = {}
    taken: set[int] = set()
    for span in [*_names(text), *(Span(*year.span()) for year in _YEAR.finditer(text)), *_nouns(text)]:
        if taken.isdisjoint(range(*span)) and span.of(text).casefold() not in chosen:
            chosen[span.of(text).casefold()] = span
            taken.update(range(*span))
    return sorted(chosen.values())


def names_and_nouns(text: str) -> list[Span]:
    """Every name, then every noun phrase. They may repeat and overlap."""
    return [*_names(text), *_nouns(text)]


def pick_highlights(example: Example, count: int = 5, seed: int = 0) -> list[Span]:
    """Up to `count` phrases that add to the page title. Neither image nor caption is consulted."""
    text = example.section_text
    title = content_words(example.page_title)
    phrases = [span for span in candidate_phrases(text) if content_words(span.of(text)) - title]
    return sorted(random.Random(f"{seed} {text}").sample(phrases, min(count, len(phrases))))


def highlight_sets(example: Example, size: int, count: int = 5, seed: int = 0) -> list[list[Span]]:
    """Test sets of `size` highlights: the example's own, else combinations of its own or of picked ones."""
    if given_sets := [spans for spans in example.highlight_sets if len(spans) == size]:
        return given_sets[:count]
    pool = sorted({span for spans in example.highlight_sets for span in spans})
    pool = pool or pick_highlights(example, max(count, size), seed)
    return seeded_sets(pool, size, count, f"{seed} {example.id}")


def seeded_sets(pool: list[Span], size: int, count: int, seed: str) -> list[list[Span]]:
    """Up to `count` distinct sets of `size` spans that do not overlap."""
    sets = [
        list(spans)
        for spans in combinations(pool, size)
        if not any(a.overlaps(b) for a, b in combinations(spans, 2))
    ]
    return sorted(random.Random(seed).sample(sets, min(count, len(sets))))


def _names(text: str) -> Iterator[Span]:
    openings = {sentence.start for sentence in sentence_spans(text)}
    for match in NAME.finditer(text):
        start, end = match.span()
        first, _, rest = match[0].partition(" ")
        if first.lower() in STOP_WORDS:
            if rest[:1].isupper():
                yield Span(end - len(rest), end)
        elif (rest or start not in openings) and end - start > 2:
            yield Span(start, end)


def _nouns(text: str) -> Iterator[Span]:
    for match in _AFTER_DETERMINER.finditer(text):
        words: list[str] = []
        for word in match[0].split():
            if word in STOP_WORDS or (words and (_NOT_A_NOUN.search(word) or words[-1].endswith("s"))):
                break
            words.append(word)
        phrase = " ".join(words)
        if words and not _NOT_A_NOUN.search(words[-1]) and len(phrase) > 4:
            yield Span(match.start(), match.start() + len(phrase))
    if HAN.search(text):
        import rjieba

        offset = 0
        for word, tag in rjieba.tag(text):
            if tag.startswith("n") and len(word) > 1:
                yield Span(offset, offset + len(word))
            offset += len(word)
