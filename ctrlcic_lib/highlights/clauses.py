"""The part of an English sentence that bears on a highlight, found by rule."""

from collections.abc import Sequence

import regex

from ctrlcic_lib.core.text import STOP_WORDS, content_words, mentions, sentence_spans

MAX_WORDS = 24
# In words. A small model that must copy more than this before a highlight tends to stop short of it.
LONG_RUN_UP = 16

PARTICIPLE = (
    r"\p{Ll}{2,}ed|built|made|born|known|found|held|written|given|taken|shown|seen|set|sold|drawn|grown"
)
VERB = regex.compile(
    r"(?<!\b(?:[Aa]n?|[Tt]he|to|of|its|his|her|their|who|which|that|being|been|having) |[-,] ?)"
    r"\b(?:is|are|was|were|has|have|had|can|may|will|would|could|did|became|began|won|took|made|wrote|led|met|gave"
    r"|went|came|saw|left|grew|held|ran|sent|built|found|said|lies|runs|includes?|contains?|consists?|serves?"
    r"|features|uses|provides?|remains?|forms|covers|stands|flows|occurs?|\p{Ll}{2,}[^e\W]ed)\b(?!-)"
)
_RELATIVE = regex.compile(r"(?:which|who|whose|where|including|such as|an?|the)\b")
_PARENTHESIS = regex.compile(r" ?(?:\([^()]*\)|\[[^\[\]]*\])")
_OPENER = regex.compile(
    r"(?:In|On|At|By|After|Before|During|As|When|While|Although|Though|Since|Following|Despite|However|Today|With"
    r"|For|From|Because|Due|Between|Under|Also|Later|Thus|Like|Unlike|Upon|Throughout|\p{Lu}\p{Ll}+(?:ly|ing|ed))\b"
    r"(?:[^,]|,\d|, \d{4})*, (?=\p{Lu}|(?:the|an?|he|she|it|they|his|her|its|their|this|these|there|many|some)\b)"
)
_NEW_CLAUSE = regex.compile(
    r"(?:; |, (?:and|but|while|although) )(?=\p{Lu}|(?:the|he|she|it|they|his|her|its)\b)"
)
_STOP_HERE = regex.compile(
    r"[;:—]|,(?!\d| \d{4})|\.?$| (?:and|but|which|who|where|while|when|after|before|because|until|during)\b"
)
_PREPOSITION = regex.compile(r" (?:in|on|at|with|for|by|from|as|near) ")
_HALF_A_SENTENCE = regex.compile(r"(?:Although|Though|While|When|Because|Since|After|If|As|Despite)\b[^,]*")
_LEAD_IN = regex.compile(
    r"(?<=^|[.!?]\s)(?:(?:An?|In|On|At|After|Like|Later|However|Today)\b[^,.]{0,40},|In (?:\w+ )?\d{4}) "
    r"(?=(?:he|she|it|his|her|its)\b)(?P<initial>.)"
)
_PRONOUN = regex.compile(r"(?:He|She|It)\b|(His|Her|Its)\b")


def without_asides(sentence: str, phrases: Sequence[str]) -> str:
    return _PARENTHESIS.sub(
        lambda aside: aside[0] if any(phrase in aside[0] for phrase in phrases) else "", sentence
    )


def focused(sentence: str, phrases: Sequence[str]) -> str:
    """`sentence` without asides, without what follows the phrases, and without list items on the way to them."""
    short = without_asides(sentence, phrases)
    if not phrases or not all(phrase in short for phrase in phrases):
        return sentence
    first = min(short.index(phrase) for phrase in phrases)
    last = max(short.index(phrase) + len(phrase) for phrase in phrases)
    semicolon = short.rfind("; ", 0, first)
    start = semicolon + 2 if semicolon >= 0 and "(" not in short[:semicolon] else 0
    verb = VERB.search(short, start)
    if verb and (stop := regex.compile(r"[,;] (?!\d)").search(short, max(last, verb.end() + 12))):
        short = short[: stop.start()] + "."
    parts = short[start:first].split(", ")
    # Only parts with no verb of their own can go, and only after the sentence has had one.
    while len(" ".join(parts).split()) > LONG_RUN_UP and len(parts) > 2:
        if VERB.search(parts[-2]) or not VERB.search(", ".join(parts[:-2])) or _RELATIVE.match(parts[-1]):
            break
        del parts[-2]
    clause = ", ".join(parts) + short[first:]
    return clause if start == first else clause[0].upper() + clause[1:]


def clause_around(sentence: str, phrases: list[str]) -> str | None:
    """The shortest whole clause that holds the phrases. None where the rules find none."""
    sentence = without_asides(sentence, phrases)
    if not all(phrase in sentence for phrase in phrases):
        return None
    first = min(sentence.index(phrase) for phrase in phrases)
    last = max(sentence.index(phrase) + len(phrase) for phrase in phrases)

    opener = _OPENER.match(sentence)
    starts = [0, *(match.end() for match in _NEW_CLAUSE.finditer(sentence))]
    if opener:
        starts.append(opener.end())
    for start in sorted((start for start in starts if start <= first), reverse=True):
        verb = VERB.search(sentence, max(start, opener.end() if opener else 0))
        if verb is None or (start and len(sentence[start : verb.start()].split()) > 6):
            continue
        if verb.end() <= first and _PREPOSITION.match(sentence, last):
            end = last
        else:
            rest = regex.compile(r"(?: \S+){0,2}?(?: \w+|$)").match(sentence, verb.end())
            end = _STOP_HERE.search(sentence, max(last, rest.end() if rest else verb.end())).start()
        clause = _without_list_items(sentence[start:end], phrases).rstrip(" ,.")
        balanced = clause.count('"') % 2 == 0 and clause.count("(") == clause.count(")")
        if (
            balanced
            and not _HALF_A_SENTENCE.fullmatch(clause)
            and len(clause.split()) <= MAX_WORDS
            and clause.split()[-1].lower() not in STOP_WORDS
        ):
            return clause[0].upper() + clause[1:]
    return None


def _without_list_items(clause: str, phrases: list[str]) -> str:
    """ "grows rice, maize, beans and tea" becomes "grows rice and tea" where tea is the highlight."""
    parts = clause.split(", ")
    if len(parts) < 3 or len(parts[-1].split()) > 5 or not VERB.search(parts[0]):
        return clause
    kept = parts[:-1]
    while len(kept) > 1 and len(kept[-1].split()) <= 4 and not any(phrase in kept[-1] for phrase in phrases):
        if kept[-1].startswith(("including", "such as")):
            break
        kept.pop()
    if len(kept) == len(parts) - 1 or not parts[-1].startswith("and "):
        return clause
    return f"{', '.join(kept)} {parts[-1]}"


def without_lead_ins(text: str, phrases: Sequence[str] = ()) -> str:
    """ "In 1995 she flew" becomes "She flew", in each sentence, unless a phrase would be lost."""
    shorter = _LEAD_IN.sub(lambda match: match["initial"].upper(), text)
    return shorter if all(phrase in shorter for phrase in phrases) else text


def naming_the_topic(clause: str, before: str, topic: str) -> str | None:
    """`clause` with the topic for its opening pronoun. None where that may stand for something else."""
    pronoun = _PRONOUN.match(clause)
    if not pronoun:
        return clause
    if not _topic_came_last(before, topic):
        return None
    return topic + ("'s" if pronoun[1] else "") + clause[pronoun.end() :]


def _topic_came_last(before: str, topic: str) -> bool:
    """Whether a pronoun after this text is likely to mean the page's topic."""
    for sentence in reversed(sentence_spans(before)):
        words = sentence.of(before)
        if opener := _OPENER.match(words):
            words = words[opener.end() :]
        if not regex.match(r"(?i)(?:he|she|it|his|her|its)\b", words):
            return bool(content_words(" ".join(words.split()[:2])) & content_words(topic))
    return False


def joined(subject: str, clause: str) -> str:
    """One sentence where the clause is about the subject, else two."""
    verb = VERB.search(clause)
    actor = clause[: verb.start()] if verb else ""
    named, acting = content_words(subject), content_words(actor)
    # "Douglas" is "Michael Douglas", but "Line D" is not "Plans for Line D".
    qualified = regex.search(r"(?i)\b(?:of|and|for|to|in|s)\b", f"{subject} {actor}")
    shortened = not qualified and (acting < named or (named < acting and len(acting - named) == 1))
    if not (verb and acting and (acting == named or shortened)):
        return clause if mentions(clause, subject) else f"{subject}. {clause}"
    name = subject if acting <= named else actor.strip()
    copula = regex.match(rf"(?:is|are|was|were) (?=(?:an?|the|one|{PARTICIPLE})\b)", clause[verb.start() :])
    if copula:
        return f"{name}, {clause[verb.start() + copula.end() :]}"
    return f"{name} {clause[verb.start() :]}"
