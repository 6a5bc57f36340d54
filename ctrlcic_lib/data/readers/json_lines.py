"""JSON Lines: the record format, and `metadata.jsonl`."""

import json
from pathlib import Path

from ctrlcic_lib.data.files import numbered_lines, suffix_of, too_long
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.rows import Row, Rows, Skipped, each_file, image_folders


def claims(path: Path, options: Options) -> bool:
    return suffix_of(path) in (".jsonl", ".ndjson")


@each_file
def read(path: Path, options: Options) -> Rows:
    file = str(path)
    folders = image_folders(path, options)
    for number, line in numbered_lines(path, options.encoding):
        if line is None:
            yield Skipped(file, number, too_long())
        elif line.strip():
            try:
                value = json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                yield Skipped(file, number, f"The line is not JSON: {getattr(error, 'msg', error)}.")
            else:
                yield json_row(file, number, value, folders)


def json_row(file: str, number: int, value: object, folders: tuple[str, ...]) -> Row | Skipped:
    if isinstance(value, dict):
        return Row(file, number, value, folders)
    return Skipped(file, number, f"The record is {value!r:.60}, not a JSON object.")
