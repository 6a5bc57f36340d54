"""What a picture in an article might show, and what the text alone says for each."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import regex

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import WORD, content_words, one_line, sentence_spans, word_spans
from ctrlcic_lib.highlights.picker import names_and_nouns
from ctrlcic_lib.models.vlm.prompts import topic_of

READ_CHARACTERS = 3000
_TOPIC_FRAME = regex.compile(r"^(?:List|History|Timeline) of (?:the )?")


class Candidate(NamedTuple):
    subject: str  # As a caption would open with it.
    source: str  # topic, section, name, noun, kind or description.
    features: tuple[str, ...] = ()


def candidates(example: Example) -> list[Candidate]:
    """The page's topic, the section's title, and the section's names and noun phrases."""
    text, topic = example.section_text[:READ_CHARACTERS], _TOPIC_FRAME.sub("", topic_of(example))
    phrases = {topic: "topic"}
    phrases.setdefault(one_line(example.section_title), "section")
    for span in names_and_nouns(text):
        phrase = one_line(span.of(text))
        phrases.setdefault(phrase, "name" if phrase[0].isupper() else "noun")
    names = [content_words(phrase) for phrase, source in phrases.items() if source in ("topic", "name")]
    article, found = _Article(example, text, topic), dict[frozenset[str], Candidate]()
    for phrase, source in phrases.items():
        words = content_words(phrase)
        # "Douglas" is "Michael Douglas" again.
        is_short_form = source == "name" and len(words) == 1 and any(words < other for other in names)
        if words and not is_short_form and frozenset(words) not in found:
            found[frozenset(words)] = article.candidate(phrase, source)
    return list(found.values())


class _Mention(NamedTuple):
    start: int
    before: str
    written: str
    after: str


class _Article:
    def __init__(self, example: Example, text: str, topic: str) -> None:
        self.text, self.topic, self.spans = text, content_words(topic), word_spans(text)
        self.words, self.rows = (
            [span.of(text).lower() for span in self.spans],
            defaultdict[str, list[int]](list),
        )
        for row, word in enumerate(self.words):
            self.rows[word].append(row)
        self.section, self.others = (
            content_words(example.section_title),
            content_words(" ".join(example.other_captions)),
        )
        self.first = next((span.of(text) for span in sentence_spans(text[:600])), "")
        defines = regex.search(r" (?:is|was|are) (?:an?|the|one) ((?:[\w-]+ ){0,4}[\w-]+)", self.first)
        is_lead = defines and self.topic and self.topic <= content_words(self.first[: defines.start()])
        personal = sum(len(self.rows[word]) for word in ("he", "his", "she", "her"))
        self.traits = [
            f"lead:{bool(is_lead)}",
            f"personal:{_bucket(personal)}",
            f"length:{_bucket(len(text) // 200)}",
        ]
        self.about = [f"is_a:{word}" for word in content_words(defines[1])] if defines and is_lead else []

    def candidate(self, phrase: str, source: str) -> Candidate:
        words, parts = content_words(phrase), WORD.findall(phrase.lower())
        places = list(self._mentions(parts))
        features = [
            "any",
            *self.traits,
            f"words:{min(len(parts), 6)}",
            f"mentions:{_bucket(len(places))}",
            f"last_word_mentions:{_bucket(len(self.rows[parts[-1]]))}",
            f"place:{_bucket(places[0].start // 40) if places else None}",
            f"in_first_sentence:{phrase in self.first}",
            *(f"in_{name}:{round(2 * len(words & other) / len(words))}" for name, other in self._titles()),
            f"last:{parts[-1]}",
            f"first:{parts[0]}",
            *(f"before:{place.before}" for place in places[:1]),
            *(f"after:{place.after}" for place in places[:1]),
        ]
        if source == "topic":
            features += [*self.about, *(f"section:{word}" for word in self.section)]
        return Candidate(
            _as_subject(phrase, places), source, tuple(f"{source} {feature}" for feature in features)
        )

    def _mentions(self, parts: list[str]) -> Iterator[_Mention]:
        for row in self.rows[parts[0]]:
            if self.words[row : row + len(parts)] == parts:
                start, end = self.spans[row].start, self.spans[row + len(parts) - 1].end
                before, after = (
                    self.text[max(start - 24, 0) : start].split(),
                    self.text[end : end + 24].split(),
                )
                yield _Mention(
                    start,
                    "".join(before[-1:]).lower(),
                    one_line(self.text[start:end]),
                    "".join(after[:1]).lower(),
                )

    def _titles(self) -> list[tuple[str, set[str]]]:
        return [("topic", self.topic), ("section", self.section), ("other_captions", self.others)]


def _as_subject(phrase: str, places: list[_Mention]) -> str:
    """With the article that the text gives it: "The Falkland Islands", "A knife"."""
    uses = [(place.before, place.written) for place in places]
    for before, written in uses:
        if before in ("a", "an") and written[0].islower():
            return f"{before.capitalize()} {written}"
    definite = [written for before, written in uses if before == "the"]
    if 2 * len(definite) > len(uses) and not phrase.startswith("The "):
        return f"The {definite[0] if definite[0].lower() == phrase.lower() else phrase}"
    return phrase[0].upper() + phrase[1:] if phrase.split()[0].islower() else phrase


def _bucket(count: int) -> int:
    return min(int(math.log2(count + 1) * 1.5), 8)
