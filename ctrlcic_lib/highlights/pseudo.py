"""Training highlights, derived from a caption since nobody has marked any."""

import random
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.registry import register
from ctrlcic_lib.core.text import STOP_WORDS, Span, content_words, word_spans

if TYPE_CHECKING:
    from ctrlcic_lib.highlights.relevance import TokenScores

MAX_PHRASE_WORDS = 5  # Highlights that people and models choose are seldom longer.


@register
def word_overlap(example: Example, words: list[str]) -> list[float]:
    """A scorer with no model: 1 for a content word that the caption holds."""
    caption_words = content_words(example.captions[0])
    return [float(word.casefold() in caption_words) for word in words]


def word_highlights(text: str, scores: "TokenScores", theta: float, limit: int = 40) -> list[Span]:
    """The paper's recipe: the best `limit` distinct words that score above theta, in text order."""
    best: dict[str, Span] = {}
    for word, score in sorted(scores.words(text), key=lambda item: -item[1]):
        if score > theta and len(best) < limit:
            best.setdefault(word.of(text), word)
    return sorted(best.values())


def shared_phrases(text: str, caption: str) -> list[Span]:
    """The longest runs of words that `text` shares with `caption`, as spans of `text`."""
    spans, caption_spans = word_spans(text), word_spans(caption)
    words = [span.of(text).lower() for span in spans]
    matcher = SequenceMatcher(
        None, [span.of(caption).lower() for span in caption_spans], words, autojunk=False
    )
    shared = []
    stretches = [(0, len(caption_spans))]
    while stretches:
        low, high = stretches.pop()
        in_caption, first, size = matcher.find_longest_match(low, high, 0, len(words))
        if size:
            stretches += [(low, in_caption), (in_caption + size, high)]
            kept = [index for index in range(first, first + size) if words[index] not in STOP_WORDS]
            kept = [index for index in kept if index > kept[-1] - MAX_PHRASE_WORDS]
            if kept:
                shared.append(Span(spans[kept[0]].start, spans[kept[-1]].end))
    return sorted(
        {span for span in shared if span.end - span.start > 1 and span.of(text).lower() in caption.lower()}
    )


def phrase_highlights(example: Example, caption: str, rng: random.Random) -> list[Span]:
    """Our recipe: one or two shared phrases, or none, so that plain captions are learnt too."""
    text = example.section_text
    title = content_words(example.page_title)
    caption_words = content_words(caption)
    # A highlight that is the whole caption would teach copying.
    phrases = [
        span for span in shared_phrases(text, caption) if caption_words - title - content_words(span.of(text))
    ]
    if not phrases or rng.random() < 0.08:
        return []

    def draw(pool: list[Span]) -> Span:
        # Users mark phrases that add to the title; the model would say the title unasked.
        news = [len(content_words(span.of(text)) - title) for span in pool]
        return rng.choices(pool, [0.1 + count**2 for count in news])[0]

    chosen = [draw(phrases)]
    others = [span for span in phrases if not span.overlaps(chosen[0])]
    if others and rng.random() < 0.3:
        chosen.append(draw(others))
    return sorted(chosen)
