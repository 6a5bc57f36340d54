"""Tables of captions: the columns id and caption, and optionally highlights and subject."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import regex

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.text import Span, one_line
from ctrlcic_lib.data.cells import phrases_in


class CaptionRow(NamedTuple):
    place: str
    id: str
    caption: str
    highlights: Any
    subject: str

    def spans(self, example: Example) -> list[Span]:
        try:
            return located(example, self.highlights)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None


def located(example: Example, highlights: Any) -> list[Span]:
    """Spans for phrases joined by `|`, or for a list of phrases and (start, end) pairs."""
    if isinstance(highlights, list | tuple):
        return example.locate(highlights)
    phrases = phrases_in(cell_text(highlights), example.section_text)
    # A phrase can stand in several places, and the example's own highlight knows which was meant.
    own = (spans for spans in example.highlight_sets if set(example.phrases(spans)) == set(phrases))
    return next(own, None) or example.locate(filter(None, phrases))


def caption_rows(path: Path) -> Iterator[CaptionRow]:
    from ctrlcic_lib.data.columns import plain_name
    from ctrlcic_lib.data.options import Options
    from ctrlcic_lib.data.rows import Skipped
    from ctrlcic_lib.data.sources import rows_of

    rows = list(rows_of(path, None, Options(images=False)))
    if not rows:
        raise InputError(f"{path} has no rows. Give one for each caption.")
    for row in rows:
        if isinstance(row, Skipped):
            raise InputError(str(row))
        place, cells = (
            f"{path}, line {row.line}",
            {plain_name(name): cell for name, cell in row.cells.items()},
        )
        for name in ("id", "caption"):
            if name not in cells:
                raise InputError(f"{place} has no column {name!r}, only {list(cells)}. Give id and caption.")
        yield CaptionRow(
            place,
            cell_text(cells["id"]),
            cell_text(cells["caption"]),
            cells.get("highlights"),
            cell_text(cells.get("subject")),
        )


def cell_text(cell: Any) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return regex.sub(r"^'(?=[-=+@＝＋－＠])", "", one_line("" if cell is None else str(cell)))
