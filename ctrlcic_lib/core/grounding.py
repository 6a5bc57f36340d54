"""Names and numbers in a caption that its context does not hold, and the subject that a caption opens with."""

import unicodedata
from bisect import bisect_left

import regex

from ctrlcic_lib.core.text import STOP_WORDS, Span, sentence_spans

_TERM = regex.compile(r"\p{N}+(?:[.,]\p{N}+)*|[\p{L}\p{M}]+")
_MARK_OR_COMMA = regex.compile(r"\p{M}|,")
_AFTER_SUBJECT = regex.compile(
    r"[,;:(—]|(?<!\b\p{Lu}|\bSt|\bMt|\bDr|\bNo)\.(?:\s|$)| [-–] "
    r"|(?: (?:\p{Ll}{2,}[^e\W]ed|taken|held|seen|shown|built|made)(?: \p{Ll}+ly)?)?"
    r" (?:in|at|on|during|by|from|with|near|as|after|before|is|are|was|were|has|had|consists|includes|circa)\b"
)


def _fold(term: str) -> str:
    return _MARK_OR_COMMA.sub("", unicodedata.normalize("NFKD", term)).casefold()


class Grounding:
    """The words of a context. Case, accents and thousands separators make no difference."""

    def __init__(self, context: str) -> None:
        self._terms = sorted({_fold(term) for term in _TERM.findall(context)})

    def holds(self, term: str, unfinished: bool = False) -> bool:
        term = _fold(term)
        index = bisect_left(self._terms, term)
        next_term = self._terms[index] if index < len(self._terms) else ""
        return next_term.startswith(term) if unfinished else next_term == term

    def holds_all(self, text: str, unfinished: bool = False) -> bool:
        return all(
            term[0].lower() in STOP_WORDS
            or self.holds(term[0], unfinished and text[term.end() :] in ("", ",", "."))
            for term in _TERM.finditer(text)
        )

    def unsupported(self, caption: str, unfinished: bool = False) -> list[Span]:
        """Numbers and capitalised words that the context lacks. With `unfinished`, the last word may yet grow.

        A capital that opens a sentence marks a name only where another follows it.
        """
        missing = []
        sentences = sentence_spans(caption)
        for term in _TERM.finditer(caption):
            is_candidate = term[0][0].isnumeric() or (
                term[0][0].isupper() and term[0].lower() not in STOP_WORDS
            )
            if not is_candidate or self.holds(
                term[0], unfinished and caption[term.end() :] in ("", ",", ".")
            ):
                continue
            opens = any(
                not _TERM.search(caption[sentence.start : term.start()]) and sentence.overlaps(term.span())
                for sentence in sentences
            )
            if term[0][0].isnumeric() or not opens or regex.match(r" \p{Lu}", caption[term.end() :]):
                missing.append(Span(*term.span()))
        return missing


def subject_of(caption: str) -> str:
    """What a caption says is pictured, without when, where or by whom."""
    ends = (match.start() for match in _AFTER_SUBJECT.finditer(caption))
    return caption[: next((end for end in ends if end > 2), len(caption))].strip()


def supported_part(caption: str, grounding: Grounding) -> str:
    """`caption`, cut back to the last phrase before its first unsupported name or number."""
    missing = grounding.unsupported(caption)
    if not missing:
        return caption
    ends = [match.start() for match in _AFTER_SUBJECT.finditer(caption, endpos=missing[0].start)]
    ends = [end for end in ends if not regex.match(r" (?:is|are|was|were|has|had)\b", caption[end:])]
    return caption[: max(ends, default=0)].removesuffix(" c").strip(" ,;:")
