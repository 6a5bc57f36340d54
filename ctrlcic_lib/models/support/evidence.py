"""The few sentences of a section that a caption is checked against. The adapter depends on their layout."""

from collections.abc import Sequence

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, content_words, one_line, points_back, sentence_spans
from ctrlcic_lib.models.vlm.prompts import TITLE_CHARACTERS, topic_of

FURTHER_SENTENCES = 2  # Beside those of the highlights.
SENTENCE_CHARACTERS = 600


def evidence(example: Example, caption: str, highlights: Sequence[Span] = ()) -> str:
    """The titles, the sentences that share most with the caption, and those that their pronouns point back to."""
    text, topic = example.section_text, topic_of(example)
    sentences = sentence_spans(text, highlights)
    words = [content_words(sentence.of(text)) for sentence in sentences]
    claimed = content_words(caption) - content_words(topic)

    chosen = {
        row
        for row, sentence in enumerate(sentences)
        if any(map(sentence.overlaps, highlights)) and words[row] & claimed
    }
    for _ in range(FURTHER_SENTENCES):
        uncovered = claimed.difference(*(words[row] for row in chosen))
        gains = [len(uncovered & sentence_words) for sentence_words in words]
        if any(gains):
            chosen.add(gains.index(max(gains)))
    chosen |= {row - 1 for row in chosen if row and points_back(sentences[row].of(text))}

    section = one_line(example.section_title)[:TITLE_CHARACTERS]
    titles = f"From the article on {topic}" if topic else "From an article"
    titles += f", section {section}" if section else ""
    quoted = (_near_the_claim(sentences[row].of(text), claimed) for row in sorted(chosen or {0}))
    return f"{titles}: {' '.join(quoted)}"


def _near_the_claim(sentence: str, claimed: set[str]) -> str:
    """Text without full stops, such as a table, can be one endless sentence."""
    sentence = one_line(sentence)
    starts = range(0, len(sentence), SENTENCE_CHARACTERS // 2)
    stretches = [sentence[start : start + SENTENCE_CHARACTERS] for start in starts]
    return max(stretches, key=lambda stretch: len(content_words(stretch) & claimed))
