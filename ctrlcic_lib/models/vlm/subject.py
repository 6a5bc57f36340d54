"""Settling what a picture shows, before any highlight is heard of.

The adapter proposes captions from picture and article. The published model, which sees only the picture, says how
much the picture supports the subject of each. Where none convinces, a plain description is the true thing to say.
"""

from collections import Counter
from dataclasses import dataclass

import regex

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import Grounding
from ctrlcic_lib.core.text import STOP_WORDS, WORD, content_words, one_line
from ctrlcic_lib.decoding.prefix import Prefix
from ctrlcic_lib.decoding.rules import grounded
from ctrlcic_lib.decoding.search import Goal, search
from ctrlcic_lib.highlights.picker import NAME
from ctrlcic_lib.models.vlm import prompts as vlm_prompts
from ctrlcic_lib.models.vlm.decoder import VisionLanguageDecoder
from ctrlcic_lib.models.vlm.network import VisionLanguageNetwork

# Chosen by reading the proposals for the validation pictures.
SUPPORT_WEIGHT, MOST_SUPPORT = 0.2, 5.0
STRANGER_PENALTY = 1.2  # A small model cannot tell one of an article's other people or places from the next.
LEAST_EVIDENCE = -1.15
DESCRIPTION_TOKENS = 10

_COLOUR = "black|white|grey|gray|red|orange|yellow|green|blue|purple|pink|brown"
_DETAIL = regex.compile(
    rf"[,.;]|(?<!{_COLOUR}) and\b| (?:there|which|is|are|of the|in front|in the background)\b"
)
_UNFINISHED = regex.compile(rf"(?: (?:an?|the|and|with|of|on|in|wearing|holding|covered|{_COLOUR}))+$")
_MAN, _WOMAN = {"man", "boy"}, {"woman", "girl", "lady"}
_SOMEONE = {"person", "child", "kid", "baby", "astronaut", "player", "soldier"}
_LIKENESS = {
    "people",
    "persons",
    "men",
    "women",
    "statue",
    "sculpture",
    "painting",
    "portrait",
    "photo",
    "sketch",
}
_PERSONAL_NAME = regex.compile(
    r"(?!The |\p{Lu}{2})(?:(?:\p{Lu}[\p{L}'’.-]*|de|van|von) ){1,3}\p{Lu}[\p{L}'’.-]+"
)


@dataclass
class Reading:
    """One idea of what the picture shows."""

    caption: str
    subject: str
    evidence: float  # At first the caption's log-probability, normalised for length.


def names_a_stranger(subject: str, example: Example) -> bool:
    """Whether `subject` holds a name other than that of the article's topic."""
    opening = NAME.search(example.section_text)
    topic = content_words(vlm_prompts.topic_of(example) or (opening[0] if opening else ""))
    for position, word in enumerate(WORD.findall(subject)):
        # A first word has a capital anyway; it is a name if the article capitalises it mid-sentence.
        is_name = position or regex.search(rf"[\w,] {regex.escape(word)}\b", example.section_text)
        if word[0].isupper() and is_name and word.casefold() not in topic | STOP_WORDS:
            return True
    return False


def contradicts(description: str, subject: str, example: Example) -> bool:
    """Whether `subject` is the topic's name, and the picture shows something of another kind.

    No picture can confirm a name, but it can rule one out: a cat is not an astronaut, nor a man a novel.
    """
    topic, seen = vlm_prompts.topic_of(example), set(WORD.findall(description.casefold()))
    if not content_words(subject) & content_words(topic) or content_words(subject) & seen:
        return False
    if not _PERSONAL_NAME.fullmatch(topic):
        is_portrait = not seen.isdisjoint(_MAN | _WOMAN) and seen.isdisjoint(_LIKENESS)
        is_title = topic.startswith("The ") or topic != example.page_title
        return is_portrait and is_title and content_words(subject) <= content_words(topic)
    words = Counter(WORD.findall(example.section_text.casefold()))
    he, she = words["he"] + words["his"], words["she"] + words["her"]
    if max(he, she) <= words["it"] + words["its"] or seen & {"ship", "boat"}:
        return False  # Places have names like people's, and ships are called "she".
    fitting = (_MAN if he else set()) | (_WOMAN if she else set()) | _SOMEONE | _LIKENESS
    return seen.isdisjoint(fitting)


def ranked(readings: list[Reading], description: str, example: Example) -> list[Reading]:
    """Best first. The plain description leads where no proposal is convincing."""
    if description:
        readings = [one for one in readings if not contradicts(description, one.subject, example)]
        if all(one.evidence < LEAST_EVIDENCE for one in readings):
            others = [one for one in readings if one.caption != description]
            readings = [Reading(description, description, LEAST_EVIDENCE), *others]
    return sorted(readings, key=lambda one: -one.evidence) or [Reading("", "", 0.0)]


def weigh(
    network: VisionLanguageNetwork, picture: Prefix, no_picture: Prefix, readings: list[Reading]
) -> None:
    """Add to each reading's evidence its support: log p(subject | picture) - log p(subject)."""
    subjects = list(dict.fromkeys(reading.subject for reading in readings))
    rows, question = (
        [network.answer(subject)[:-1] for subject in subjects],
        network.question(vlm_prompts.IDENTIFY),
    )
    with network.adapter_off():
        decoder = VisionLanguageDecoder(network, [picture, no_picture], [question] * 2)
        scores = decoder.score([0] * len(rows) + [1] * len(rows), rows * 2)
    for reading in readings:
        row = subjects.index(reading.subject)
        reading.evidence += SUPPORT_WEIGHT * min(scores[row] - scores[row + len(rows)], MOST_SUPPORT)


def describe(network: VisionLanguageNetwork, pictures: list[Prefix]) -> list[str]:
    """A short noun phrase with no name in it, such as "A statue of a man", for each picture."""
    if not pictures:
        return []
    prompt = network.question(vlm_prompts.DESCRIBE) + network.answer(vlm_prompts.DESCRIPTION_OPENS)[:-1]
    goals = [Goal(row, DESCRIPTION_TOKENS, rule=grounded(Grounding(""))) for row in range(len(pictures))]
    with network.adapter_off():
        found = search(VisionLanguageDecoder(network, pictures, [prompt] * len(pictures)), goals)
    return [opening_phrase(best.text) for best, *_ in found]


def opening_phrase(description: str) -> str:
    phrase = _UNFINISHED.sub("", _DETAIL.split(one_line(description))[0])
    return phrase[:1].upper() + phrase[1:]
