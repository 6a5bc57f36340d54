"""What the writer reads. Its weights depend on this, word for word."""

from collections.abc import Sequence

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, content_words, one_line, points_back, sentence_spans
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.models.vlm.prompts import excerpt, topic_of

TITLE_CHARACTERS = 80
SENTENCE_TOKENS = 80  # For a fact, beside those of the highlights.
EARLIER_TOKENS = 32  # Of the sentence before, whose opening says what a pronoun means.
PASSAGE_TOKENS = 56  # For a whole caption, for each highlight.
SHORT_SENTENCE = 150  # Characters. One this short may lean on the sentence before it.


def fact_prompt(example: Example, spans: Sequence[Span], words: int | None, vocabulary: Vocabulary) -> str:
    """Asks for a fact of at most `words` words, from the one sentence that holds the spans."""
    return _prompt(example, _fact_passage(example, spans, vocabulary), None, spans, words)


def caption_prompt(
    example: Example, subject: str, spans: Sequence[Span], words: int | None, vocabulary: Vocabulary
) -> str:
    """Asks for a whole caption. With no highlight, it quotes the sentence that names the subject, or the first."""
    text = example.section_text
    named = text.find(subject.removeprefix("The "))
    anchor = max(named, len(text) - len(text.lstrip()))
    passage = _caption_passage(example, spans or [Span(anchor, anchor + 1)], vocabulary)
    return _prompt(example, passage, subject, spans, words)


def own_sentence(example: Example, spans: Sequence[Span], vocabulary: Vocabulary) -> str:
    """The sentence that holds the spans. A very long one is cut to the words near them."""
    text = example.section_text
    sentence = next(sentence for sentence in sentence_spans(text, spans) if sentence.overlaps(spans[0]))
    inside = [Span(span.start - sentence.start, span.end - sentence.start) for span in spans]
    room = SENTENCE_TOKENS + sum(len(vocabulary.encode(span.of(text))) + 2 for span in spans)
    return excerpt(sentence.of(text), inside, vocabulary, room)


def _prompt(
    example: Example, passage: str, subject: str | None, spans: Sequence[Span], words: int | None
) -> str:
    parts = {
        "Page": topic_of(example)[:TITLE_CHARACTERS],
        "Section": one_line(example.section_title)[:TITLE_CHARACTERS],
        "Text": passage,
        "Picture": subject,
        "Mention": "; ".join(example.phrases(spans)),
        "Words": words,
    }
    return " ".join(f"{label}: {value}" for label, value in parts.items() if value)


def _fact_passage(example: Example, spans: Sequence[Span], vocabulary: Vocabulary) -> str:
    """The spans' sentence, after the one before it where it cannot stand alone."""
    text, sentence = example.section_text, own_sentence(example, spans, vocabulary)
    earlier = [other for other in sentence_spans(text, spans) if other.end <= spans[0].start]
    names_topic = content_words(sentence) & content_words(topic_of(example))
    if not earlier or (names_topic and not points_back(sentence)):
        return sentence
    before = one_line(earlier[-1].of(text))
    opening = excerpt(before, [], vocabulary, EARLIER_TOKENS)
    if opening == before:
        return f"{before} {sentence}"
    return f"{opening.rpartition(' ')[0]}; {sentence}"


def _caption_passage(example: Example, spans: Sequence[Span], vocabulary: Vocabulary) -> str:
    """The highlights' own sentences, cut to the words nearest to them."""
    text, parts = example.section_text, []
    sentences = sentence_spans(text, spans)
    for index, sentence in enumerate(sentences):
        if held := [span for span in spans if span.overlaps(sentence)]:
            start = sentence.start
            opens_run = index and not any(map(sentences[index - 1].overlaps, spans))
            if opens_run and len(sentence.of(text)) < SHORT_SENTENCE:
                start = sentences[index - 1].start
            inside = [Span(span.start - start, span.end - start) for span in held]
            marked = sum(len(vocabulary.encode(span.of(text))) for span in held)
            parts.append(excerpt(text[start : sentence.end], inside, vocabulary, PASSAGE_TOKENS + marked))
    return " ".join(parts)
