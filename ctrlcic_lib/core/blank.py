"""A blank caption is a failure: it is counted, and never scored or judged."""

import regex

FAILED = "failed"  # The name of that count, beside the scores.


def is_blank(text: str) -> bool:
    """Whether it shows nothing. `strip` alone would let a zero-width space pass."""
    return not regex.search(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]", text)
