"""The TSV files of WIT, the Wikipedia-based Image Text dataset."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ctrlcic_lib.data.cells import other_captions
from ctrlcic_lib.data.columns import plain_name
from ctrlcic_lib.data.files import first_lines
from ctrlcic_lib.data.grouping import grouped
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers import delimited
from ctrlcic_lib.data.rows import Row, Rows, Skipped

_CAPTION = "caption_reference_description"


def claims(path: Path, options: Options) -> bool:
    lines = first_lines(path, options.encoding) if delimited.claims(path, options) else []
    return any(_CAPTION in plain_name(line[:1000]) for line in lines)


def read(paths: Sequence[Path], options: Options) -> Rows:
    """A row is one image, so its other captions come from the rows of the same page and section."""
    rows = delimited.read(paths, replace(options, columns={"captions": _CAPTION}))
    wanted = islice(
        (row for row in rows if isinstance(row, Skipped) or options.keeps(row.cells)), options.limit
    )
    for group in grouped((_section(row.cells) if isinstance(row, Row) else row, row) for row in wanted):
        captions = [row.cells.get(_CAPTION, "") for row in group if isinstance(row, Row)]
        for row in group:
            yield row if isinstance(row, Skipped) else row._replace(cells=_record(row.cells, captions))


def _section(cells: dict[str, Any]) -> list[Any]:
    return [
        cells.get(name) for name in ("page_url", "page_title", "hierarchical_section_title", "section_title")
    ]


def _record(cells: dict[str, Any], captions: list[str]) -> dict[str, Any]:
    caption = cells.pop(_CAPTION, "")
    # A lead image has no section.
    text = cells.pop("context_section_description", "") or cells.get("context_page_description", "")
    return cells | {
        "captions": [caption],
        "other_captions": other_captions(caption, captions),
        "section_text": text,
    }
