"""Cells of a table as the text, lists and highlights of a record."""

import ast
import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import check_length
from ctrlcic_lib.core.text import mentions

_LIST = re.compile(r"\s*\[.*\]\s*", re.DOTALL)
# NumPy prints no commas between items, and wraps inner ones in the names of their types.
_NUMPY_PIECE = re.compile(
    r"""(?P<item>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\d+|None|[\])])(?P<gap>\s*(?=['"\[(\w]))?"""
    r"|(?:array|list|np\.\w+)(?=\()|,\s*dtype=[^)]*"
)

# What a spreadsheet would run, after any apostrophes: those get one more, so that reading can undo the guard.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@＝＋－＠])")


def guarded(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(cell: Any) -> Any:
    is_guarded = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell)
    return cell[1:] if is_guarded else cell


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def as_text(name: str, cell: Any, limit: int) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, list | tuple | dict | bytes):
        raise InputError(f"{name} is {cell!r:.80}. Give text.")
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    check_length(name, text, limit)
    return text


def _printed_list(text: str) -> Any:
    def as_python(piece: re.Match[str]) -> str:
        comma = "" if piece["gap"] is None else ","
        return (piece["item"] or "") + comma

    return ast.literal_eval(_NUMPY_PIECE.sub(as_python, text))


def as_list(cell: Any) -> list[Any]:
    """A list, also one that JSON, Python or NumPy wrote into a cell. Any other value is a list of one."""
    if isinstance(cell, str) and len(cell) < 1_000_000 and _LIST.fullmatch(cell):
        for parse in (json.loads, _printed_list):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                items = parse(cell.strip())
                is_text = any(isinstance(item, str | list | tuple | dict) for item in items)
                if isinstance(items, list) and (is_text or not items):  # A caption may be [1995].
                    return items
    if isinstance(cell, list | tuple):
        return list(cell)
    return [] if is_blank(cell) else [cell]


def as_captions(name: str, cell: Any, limit: int) -> list[str]:
    # Karpathy's sentences are objects, with the text under "raw".
    items = (item.get("raw", item) if isinstance(item, dict) else item for item in as_list(cell))
    texts = (as_text(name, item, limit).strip() for item in items)
    return [text for text in texts if text]


def other_captions(target: str, captions: Iterable[str]) -> list[str]:
    """The captions of a section, less those that would give the target away."""
    return [text for text in captions if text and not (target.strip() and mentions(text, target))]


def phrases_in(cell: str, text: str) -> list[str]:
    """Highlights joined by `|`, unless the bar is part of a phrase of `text`."""
    if cell in text or "|" not in cell:
        return [cell]
    return [part.strip() for part in cell.split("|") if part.strip()]
