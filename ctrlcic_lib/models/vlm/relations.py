"""Training captions that name a subject, then say of a highlight only what the article says.

A real caption that holds a phrase of the article usually pictures that phrase, so a model that learns from
real captions alone takes every highlight for the thing pictured. These are cut from the article by rule.
"""

import random
from collections.abc import Sequence

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import (
    Span,
    content_words,
    mentions,
    one_line,
    sentences_with,
)
from ctrlcic_lib.highlights.clauses import clause_around, joined, naming_the_topic
from ctrlcic_lib.highlights.picker import candidate_phrases
from ctrlcic_lib.models.vlm.prompts import topic_of

OPENING_CHARACTERS = 700  # Where the article's topic is most often a sentence's subject.


def draw_stated(example: Example, subject: str, rng: random.Random) -> tuple[list[Span], str] | None:
    """One or two highlights chosen with no sight of the real caption, and a caption for them."""
    text = example.section_text
    topic = content_words(topic_of(example))
    pool = candidate_phrases(text[:OPENING_CHARACTERS])[:-1]  # The last may be cut.
    pool = [span for span in pool if content_words(span.of(text)) - topic]
    count = min(len(pool), 2 if rng.random() < 0.2 else 1)
    if not count or not subject:
        return None
    for _ in range(4):
        spans = sorted(rng.sample(pool, count))
        if caption := stated_caption(example, subject, spans):
            return spans, caption
    return None


def stated_caption(example: Example, subject: str, highlights: Sequence[Span]) -> str | None:
    """`subject`, then the clause around each highlight. None where the rules find no short, whole clause."""
    text = example.section_text
    topic = topic_of(example)
    clauses = []
    for sentence in sentences_with(text, highlights):
        phrases = example.phrases(span for span in highlights if span.overlaps(sentence))
        clause = clause_around(one_line(sentence.of(text)), phrases)
        if clause:
            clause = naming_the_topic(clause, text[: sentence.start], topic)
        if not clause:
            return None
        clauses.append(clause)
    caption = ". ".join([joined(subject, clauses[0]), *clauses[1:]])
    return caption if all(mentions(caption, phrase) for phrase in example.phrases(highlights)) else None
