"""What the writer reads. Its weights depend on this, word for word."""

from collections.abc import Sequence

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, one_line, sentence_spans
from ctrlcic_lib.decoding.vocabulary import Vocabulary
from ctrlcic_lib.models.vlm.prompts import excerpt, topic_of

PASSAGE_TOKENS = 56  # For each highlight.
SHORT_SENTENCE = 150  # Characters. One this short may lean on the sentence before it.
TITLE_CHARACTERS = 80


def passage(example: Example, spans: Sequence[Span], vocabulary: Vocabulary) -> str:
    """The highlights' own sentences, cut to the words nearest to them."""
    text, parts = example.section_text, []
    sentences = sentence_spans(text, spans)
    for index, sentence in enumerate(sentences):
        if own := [span for span in spans if span.overlaps(sentence)]:
            opens_run = index and not any(map(sentences[index - 1].overlaps, spans))
            start = (
                sentences[index - 1].start
                if opens_run and len(sentence.of(text)) < SHORT_SENTENCE
                else sentence.start
            )
            inside = [Span(span.start - start, span.end - start) for span in own]
            marked = sum(len(vocabulary.encode(span.of(text))) for span in own)
            parts.append(excerpt(text[start : sentence.end], inside, vocabulary, PASSAGE_TOKENS + marked))
    return " ".join(parts)


def prompt(
    example: Example, subject: str, spans: Sequence[Span], words: int | None, vocabulary: Vocabulary
) -> str:
    """With no highlight, the passage is the sentence that names the subject, or else the first."""
    text = example.section_text
    named = text.find(subject.removeprefix("The "))
    anchor = max(named, len(text) - len(text.lstrip()))
    parts = {
        "Page": topic_of(example)[:TITLE_CHARACTERS],
        "Section": one_line(example.section_title)[:TITLE_CHARACTERS],
        "Text": passage(example, spans or [Span(anchor, anchor + 1)], vocabulary),
        "Picture": subject,
        "Mention": "; ".join(example.phrases(spans)),
        "Words": words,
    }
    return " ".join(f"{label}: {value}" for label, value in parts.items() if value)
