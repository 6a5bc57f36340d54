"""Rules on the text of a caption. Each is asked about every step, and once more when the caption is whole."""

from collections import Counter
from collections.abc import Callable

import regex

from ctrlcic_lib.core.grounding import Grounding
from ctrlcic_lib.core.text import HAN, STOP_WORDS, WORD, sentence_spans
from ctrlcic_lib.decoding.vocabulary import UNKNOWN

Rule = Callable[[str, bool], bool]  # (text so far, whether it is whole) -> allowed

_STUTTER = regex.compile(r"(?i)([^\d\s]\D{0,11}?)\1{3}$")


def loops(text: str) -> bool:
    """Whether the end of `text` repeats what came before."""
    # A new sentence may name again what the last one did, but may not be the same sentence.
    *earlier, words = [WORD.findall(span.of(text).casefold()) for span in sentence_spans(text)] or [[]]
    if any(sentence in earlier[:index] for index, sentence in enumerate(earlier)):
        return True
    if len(words) > 4 and any(
        words[-5:] == old[at : at + 5] for old in earlier[1:] for at in range(len(old))
    ):
        return True
    if _STUTTER.search(text):
        return True
    if not words or not text[-1].isalnum():
        return False
    if HAN.match(words[-1]):  # These words are single characters, which repeat often in sound text.
        return "".join(words[-6:]) in "".join(words[:-3]) and len(words) > 6
    runs = [words[start : start + 4] for start in range(len(words) - 3)]
    # A last word of a letter or two may be the start of a different one.
    settled = len(words[-1]) > 2 and not words[-1].isdigit()
    return settled and (
        words[-2:-1] == words[-1:]
        or (len(words) > 3 and words[-4:-2] == words[-2:])
        or words[-4:] in runs[:-1]
        or (words[-1] not in STOP_WORDS and Counter(words)[words[-1]] > 3)
    )


def no_loops(text: str, whole: bool) -> bool:
    return whole or not loops(text)


def grounded(grounding: Grounding, exempt: int = 0) -> Rule:
    """No loops, and no name or number from outside the context, but for words begun in the first `exempt` characters."""

    def rule(text: str, whole: bool) -> bool:
        # A character can span several byte tokens, and is unknown until the last has come.
        missing = grounding.unsupported(text.rstrip(UNKNOWN), unfinished=not whole)
        return no_loops(text, whole) and all(span.start < exempt for span in missing)

    return rule


def quoting(grounding: Grounding) -> Rule:
    """No loops, and no content word at all from outside the context."""
    return lambda text, whole: no_loops(text, whole) and grounding.holds_all(text.rstrip(UNKNOWN), not whole)


def restore_unknown(text: str, context: str) -> str:
    """Put back, from the context, characters that the model's vocabulary cannot spell."""

    def restore(match: regex.Match[str]) -> str:
        pattern = r"[^\s\w,.()-]*[^\x00-\x7f]+|[<{}~^`\\]+"
        wanted = f"(?:{pattern})".join(map(regex.escape, regex.split(f"{UNKNOWN}+", match[0])))
        in_context = regex.search(rf"(?<!\w){wanted}(?!\w)", context) if match[0].strip(UNKNOWN) else None
        return in_context[0] if in_context else match[0].replace(UNKNOWN, "")

    return regex.sub(rf"\w*(?:{UNKNOWN}\w*)+", restore, text)
