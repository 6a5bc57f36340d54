"""Words and sentences, as code-point offsets into the text that they came from."""

from collections.abc import Iterable
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import regex


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def overlaps(self, other: tuple[int, int]) -> bool:
        return self.start < other[1] and other[0] < self.end


# Chinese has no spaces, so each of its characters stands as a word.
WORD = regex.compile(r"\p{Han}|[[\p{L}\p{N}\p{M}]--\p{Han}]+", regex.V1)
HAN = regex.compile(r"\p{Han}")
_WORD_OR_HAN_RUN = regex.compile(rf"\p{{Han}}+|{WORD.pattern}", regex.V1)

STOP_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """a about above across after against all along also although am among an and another any are around
        as at be because been before behind being below beside between both but by can could did do does
        down during each either for from had has have having he her here hers herself him himself his how
        however i if in into is it its itself many me might more most much must my near neither no nor not
        of off on once only onto or other our out over own s same several shall she should since so some
        such t than that the their them themselves then there these they this those though through thus to
        too toward towards under until up upon us very via was we were what when where whereas whether which
        while who whom whose why will with within without would yet you your 的 了 在 是 和""",
    )
)

_POINTS_BACK = regex.compile(r"(?i)\b(?:he|she|it|they|his|her|its|their|this|these|there|such|both)\b")
_ABBREVIATION = (
    r"\b(?:\p{Lu}|Mrs?|Ms|Dr|St|Mt|Jr|Sr|No|Co|Inc|Ltd|Gen|Col|Lt|Capt|Rev|Prof|vs?|c|ca|e\.g|i\.e)"
)
_SENTENCE_BREAK = regex.compile(
    rf"""(?<=(?<!{_ABBREVIATION})[.!?]["”’')\]]*)\s+(?=["“‘'(\[]*[\p{{Lu}}\p{{N}}])|\s*\n\s*|(?<=[。！？])"""
)


def word_spans(text: str) -> list[Span]:
    return [Span(*match.span()) for match in WORD.finditer(text)]


def whole_words(text: str) -> list[Span]:
    """Like `word_spans`, but Chinese is cut into words by Jieba and not into characters."""
    words: list[Span] = []
    for match in _WORD_OR_HAN_RUN.finditer(text):
        parts = [match[0]]
        if HAN.match(match[0]):
            import rjieba

            parts = rjieba.cut(match[0])
        words += starmap(Span, pairwise(accumulate(map(len, parts), initial=match.start())))
    return words


def content_words(text: str) -> set[str]:
    return set(WORD.findall(text.casefold())) - STOP_WORDS


def sentence_spans(text: str, unbroken: Iterable[Span] = ()) -> list[Span]:
    """Sentences of `text`. No break falls inside a span of `unbroken`."""
    unbroken = list(unbroken)
    sentences, start = [], 0
    for gap in _SENTENCE_BREAK.finditer(text):
        if not any(span.start < gap.end() and gap.start() < span.end for span in unbroken):
            sentences.append(Span(start, gap.start()))
            start = gap.end()
    sentences.append(Span(start, len(text)))
    return [sentence for sentence in sentences if sentence.of(text).strip()]


def sentences_with(text: str, highlights: Iterable[Span]) -> list[Span]:
    """The sentences that hold a highlight, in order."""
    highlights = list(highlights)
    return [
        sentence for sentence in sentence_spans(text, highlights) if any(map(sentence.overlaps, highlights))
    ]


def points_back(sentence: str) -> bool:
    """Whether its opening has a word, such as "it", whose meaning lies in the sentence before."""
    return bool(_POINTS_BACK.search(" ".join(sentence.split()[:8])))


def one_line(text: str) -> str:
    return " ".join(text.split())


def mentions(caption: str, phrase: str) -> bool:
    """The paper's test for recall: a substring, whatever its case."""
    return one_line(phrase).lower() in one_line(caption).lower()


def is_balanced(text: str) -> bool:
    """Whether every bracket and double quotation mark that opens also closes."""
    return text.count('"') % 2 == 0 and all(
        text.count(pair[0]) == text.count(pair[1]) for pair in ("()", "[]", "“”")
    )


def is_english(text: str) -> bool:
    """A text too short to tell counts as English, and so does a list of names with English words between them."""
    words = WORD.findall(text[:2000].casefold())
    if len(words) < 6 or sum(word in STOP_WORDS and word.isascii() for word in words) > len(words) / 4:
        return True
    import py3langid

    return py3langid.classify(text[:2000])[0] == "en"
