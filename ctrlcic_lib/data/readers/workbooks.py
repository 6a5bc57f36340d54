"""Excel workbooks. Each visible sheet with a known header is read."""

import datetime
import re
import zipfile
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import limits
from ctrlcic_lib.data.cells import is_blank
from ctrlcic_lib.data.files import suffix_of
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers.table_rows import (
    HEADER_SEARCH_ROWS,
    has_header,
    header_position,
    named_rows,
    rows_above,
)
from ctrlcic_lib.data.rows import Rows, Skipped, Unread, each_file, image_folders


def claims(path: Path, options: Options) -> bool:
    return suffix_of(path) in (".xlsx", ".xlsm")


@each_file
def read(path: Path, options: Options) -> Rows:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.MAX_DOCUMENT_SIZE:
                raise InputError(f"it unpacks to over {limits.MAX_DOCUMENT_SIZE:,} bytes")
        with path.open("rb") as file, closing(openpyxl.load_workbook(file, True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                name = f"{path} [{sheet.title}]"
                if sheet.sheet_state == "visible":
                    yield from _sheet_rows(name, sheet, image_folders(path, options), options)
                else:
                    yield Unread(name, 1, "The sheet is hidden. Unhide it to have it read.")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"The workbook cannot be used: {error}. Save it again as .xlsx or CSV.") from error


def _sheet_rows(file: str, sheet: Any, folders: tuple[str, ...], options: Options) -> Rows:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
    if not has_header(options):
        yield from named_rows(file, None, rows, folders)
        return
    opening = list(islice(rows, HEADER_SEARCH_ROWS))
    if all(is_blank(cell) for _, cells in opening for cell in cells):
        return
    try:
        position = header_position([cells for _, cells in opening], options)
    except InputError as error:
        yield Skipped(file, 1, str(error))
    else:
        yield from rows_above(file, (cells for _, cells in opening[:position]), opening[position][1])
        yield from named_rows(file, opening[position][1], chain(opening[position + 1 :], rows), folders)


def _shown(cell: Any) -> str:
    """The cell as text, as the same sheet saved as CSV would have it."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0:
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value).replace("_x000D_\n", "\n")
