"""What the writer learns from: facts, or captions that open with their subject, written for it or found in a corpus."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from ctrlcic_lib.core.errors import InputError, did_you_mean
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import Grounding, subject_of
from ctrlcic_lib.core.text import Span, content_words, mentions, one_line, sentence_spans, sentences_with
from ctrlcic_lib.data.caption_files import caption_rows
from ctrlcic_lib.highlights.pseudo import shared_phrases

MOST_WORDS, MOST_SUBJECT_WORDS = 16, 6
_APPOSITION = regex.compile(r", (?:an?|the|one|who|which|whose|where|\p{Ll}+ed)\b")


class Record(NamedTuple):
    example: Example
    subject: str  # Empty for a fact.
    spans: list[Span]
    caption: str


def written_records(path: Path, examples: Iterable[Example]) -> list[Record]:
    """A table with the columns id, subject, highlights and caption. The ids are those of `examples`.

    Where no row has a subject, the captions are facts, each of one sentence of the text.
    """
    by_id, records = {example.id: example for example in examples}, []
    rows = caption_rows(path, list(by_id.values()))
    has_subjects = any(row.subject for row in rows)
    for row in rows:
        if row.id not in by_id:
            raise InputError(
                f"{row.place}: no training example has the id {row.id!r}. {did_you_mean(row.id, by_id)}"
            )
        if has_subjects and not (row.subject and row.caption.startswith(row.subject)):
            raise InputError(f"{row.place}: the caption must open with the subject, {row.subject!r}.")
        example = by_id[row.id]
        records.append(Record(example, row.subject, spans := row.spans(example), row.caption))
        if not has_subjects and len(sentences_with(example.section_text, spans)) != 1:
            raise InputError(
                f"{row.place}: a fact needs highlights that lie in one sentence. "
                "For whole captions, give each row a subject."
            )
        if absent := [phrase for phrase in example.phrases(spans) if not mentions(row.caption, phrase)]:
            raise InputError(f"{row.place}: the caption lacks its highlight, {absent[0]!r}.")
    return records


def real_records(examples: Sequence[Example]) -> Iterator[Record]:
    """Real captions that have the shape already, and say nothing that the writer could not read."""
    for example in examples:
        text = example.section_text
        for caption in (one_line(caption).rstrip(".") for caption in example.captions):
            subject, count = subject_of(caption), len(caption.split())
            is_short = count <= MOST_WORDS and len(subject.split()) <= MOST_SUBJECT_WORDS
            if not (subject and is_short and len(sentence_spans(caption)) == 1) or regex.search(
                r"[():;]", caption
            ):
                continue
            rest, titles = caption[len(subject) :], f"{example.page_title} {example.section_title} {subject}"
            if Grounding(titles).holds_all(rest):
                if content_words(caption) & content_words(example.page_title):
                    yield Record(example, subject, [], caption)
            # "X in 1945" would teach that a highlight is in the picture. An apposition makes no such claim.
            elif _APPOSITION.match(rest):
                for span in shared_phrases(text, rest):
                    source = " ".join(sentence.of(text) for sentence in sentences_with(text, [span]))
                    if content_words(span.of(text)) - content_words(titles) and Grounding(
                        f"{titles} {source}"
                    ).holds_all(rest):
                        yield Record(example, subject, [span], caption)
                        break
