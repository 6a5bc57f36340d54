"""What CSV files and workbooks share: finding the header, and naming each row's cells."""

from collections.abc import Iterable, Sequence
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data.cells import is_blank, unguarded
from ctrlcic_lib.data.columns import is_known, plain_name
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.rows import Row, Rows, Skipped, Unread

HEADER_SEARCH_ROWS = 50


def has_header(options: Options) -> bool:
    return not any(isinstance(column, int) for column in options.columns.values())


def header_position(rows: Sequence[Sequence[Any]], options: Options) -> int:
    """The first row with the most known names. Titles and notes may stand above it."""
    names = [[str(cell).strip() for cell in row if not is_blank(cell)] for row in rows]
    known = [sum(is_known(name, options.columns) for name in row if len(name) < 200) for row in names]
    if not any(names):
        raise InputError("It is empty.")
    if not any(known):
        first = next(filter(None, names))
        raise InputError(
            f"No row names a known column; the first is {first!r:.200}. Name yours, as in "
            "columns={'captions': 'legend'}, or number them from 0 if there is no header."
        )
    # A title such as "Captions" stands alone in its row.
    return max(range(len(rows)), key=lambda row: (known[row], known[row] > 0 and len(names[row]) > 1))


def rows_above(file: str, rows: Iterable[Sequence[Any]], header: Sequence[Any]) -> Rows:
    """Those as full as the header may be records, and not a title."""
    width = max(2, sum(not is_blank(cell) for cell in header))
    for line, cells in enumerate(rows, 1):
        if sum(not is_blank(cell) for cell in cells) >= width:
            yield Unread(file, line, "The row stands above the header. If it is a record, move it below.")


def named_rows(
    file: str,
    header: Sequence[Any] | None,
    rows: Iterable[tuple[int, Sequence[Any]] | Skipped],
    folders: tuple[str, ...],
    is_ours: bool = False,
) -> Rows:
    """An apostrophe before a formula is dropped only in a table that ctrlcic may have written."""
    names = _column_names(header or [])
    is_ours = is_ours or {"id", "caption"} <= set(names)  # A spreadsheet may have saved it since.
    for row in rows:
        if isinstance(row, Skipped):
            yield row
            continue
        line, cells = row
        if all(map(is_blank, cells)) or cells == header:
            continue
        if is_ours:
            cells = [unguarded(cell) for cell in cells]
        if header is None:
            yield Row(file, line, {str(position): cell for position, cell in enumerate(cells)}, folders)
        elif not all(map(is_blank, cells[len(names) :])):
            reason = f"The row has over {len(names)} cells. Put quotes around text that holds the separator."
            yield Skipped(file, line, reason)
        else:
            padded = zip(names, [*cells, *[""] * len(names)], strict=False)
            named = {name: cell for name, cell in padded if not (name.isdecimal() and is_blank(cell))}
            yield Row(file, line, named, folders)


def _column_names(header: Sequence[Any]) -> list[str]:
    """A column with no name goes by its position, and a repeated name gets a number."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = str(position) if is_blank(cell) else plain_name(str(cell)) or str(position)
        names[f"{name}_{position}" if name in names else name] = None
    return list(names)
