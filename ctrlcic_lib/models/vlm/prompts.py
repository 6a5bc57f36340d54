"""What a vision-language model is asked. An adapter depends on the caption and relation tasks, word for word."""

from collections.abc import Sequence

import regex

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, mentions, one_line, sentences_with
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.highlights.clauses import clause_around, focused, naming_the_topic, without_lead_ins
from ctrlcic_lib.highlights.window import window

SOURCE_TOKENS = 320
TITLE_CHARACTERS = 200
IDENTIFY = "What is this a picture of?"
DESCRIBE = "Describe this picture in a few words."
DESCRIPTION_OPENS = "In this image we can see"  # What follows is plain, and seldom guesses at a name.


def topic_of(example: Example) -> str:
    """The page title without a bracket such as "(film)"."""
    return regex.sub(r" \([^()]*\)$", "", one_line(example.page_title))[:TITLE_CHARACTERS]


def excerpt(text: str, highlights: Sequence[Span], vocabulary: Vocabulary, room: int) -> str:
    """At most `room` tokens of `text`, with every highlight."""
    spans = vocabulary.encode_with_spans(text)[1]
    kept = window(spans, highlights, room)
    breaks = [
        position for position, index in enumerate(kept) if position == 0 or kept[position - 1] != index - 1
    ]
    runs = [kept[start:end] for start, end in zip(breaks, [*breaks[1:], len(kept)], strict=False)]
    return " … ".join(one_line(text[spans[run[0]].start : spans[run[-1]].end]) for run in runs)


def article(example: Example, highlights: Sequence[Span], vocabulary: Vocabulary, room: int) -> str:
    lines = {
        "Page": one_line(example.page_title)[:TITLE_CHARACTERS],
        "Section": one_line(example.section_title)[:TITLE_CHARACTERS],
        "Text": excerpt(example.section_text, highlights, vocabulary, room),
    }
    return "".join(f"{label}: {value}\n" for label, value in lines.items() if value)


def caption_task(phrases: Sequence[str]) -> str:
    """Follows the article."""
    return "Caption the picture." + (f"\nMention: {' | '.join(phrases)}" if phrases else "")


def relation_task(example: Example, subject: str, highlights: Sequence[Span], source: str) -> str:
    """Stands alone: the subject is settled, and only the highlights' own sentences are needed."""
    mention = " | ".join(example.phrases(highlights))
    return f"Page: {topic_of(example)}\nSource: {source}\nPicture: {subject}\nMention: {mention}"


def relation_source(
    example: Example, highlights: Sequence[Span], vocabulary: Vocabulary, shorten: bool = False
) -> str:
    """The highlights' own sentences.

    The adapter learns from whole sentences. In use it gets them shortened, since it copies most of what it reads.
    """
    text = example.section_text
    topic = topic_of(example)
    source = []
    for sentence in sentences_with(text, highlights):
        inside = [Span(span.start - sentence.start, span.end - sentence.start) for span in highlights]
        words = excerpt(sentence.of(text), inside, vocabulary, SOURCE_TOKENS)
        if shorten:
            phrases = example.phrases(filter(sentence.overlaps, highlights))
            clause = clause_around(words, phrases)
            words = without_lead_ins(f"{clause}." if clause else focused(words, phrases), phrases)
            named = naming_the_topic(words, without_lead_ins(text[: sentence.start]), topic) or words
            words = named if all(mentions(named, phrase) for phrase in phrases) else words
        source.append(words)
    return " ".join(source)


def zero_shot_task(phrases: Sequence[str], with_image: bool) -> str:
    """Follows the article, for a model with no adapter."""
    picture = "the picture" if with_image else "a picture that illustrates this text"
    quoted = " and ".join(f'"{phrase}"' for phrase in phrases)
    return f"Write a one-sentence caption for {picture}." + (
        f" The caption must mention {quoted}." if phrases else ""
    )
