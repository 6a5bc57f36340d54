"""Cells of a table as the text, lists and highlights of a record."""

import ast
import json
import math
import re
from collections.abc import Iterable
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.text import mentions

_LIST = re.compile(r"""\s*\[\s*(?:["'\[].*["'\]]\s*,?\s*)?\]\s*""", re.DOTALL)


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
    if len(text) > limit:
        raise InputError(f"{name} has {len(text):,} characters, over the limit of {limit:,}. Shorten it.")
    return text


def as_list(cell: Any) -> list[Any]:
    """A list, also one that JSON or pandas wrote into a cell. Any other value is a list of one."""
    if isinstance(cell, str) and len(cell) < 1_000_000 and _LIST.fullmatch(cell):
        for parse in (json.loads, ast.literal_eval):
            try:
                return list(parse(cell.strip()))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    if isinstance(cell, list | tuple):
        return list(cell)
    return [] if is_blank(cell) else [cell]


def as_captions(name: str, cell: Any, limit: int) -> list[str]:
    # Karpathy's sentences are objects, with the text under "raw".
    items = (item.get("raw", item) if isinstance(item, dict) else item for item in as_list(cell))
    return [text for item in items if (text := as_text(name, item, limit).strip())]


def other_captions(target: str, captions: Iterable[str]) -> list[str]:
    """The captions of a section, less those that would give the target away."""
    return [text for text in captions if text and not (target.strip() and mentions(text, target))]
