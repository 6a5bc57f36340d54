"""Lines of `<image>#<n> <caption>`, with lists of splits beside them: Flickr8k, Flickr8k-CN and COCO-CN."""

import csv
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data import limits
from ctrlcic_lib.data.files import first_lines, numbered_lines, suffix_of, too_long
from ctrlcic_lib.data.grouping import grouped
from ctrlcic_lib.data.images import IMAGE_SUFFIXES
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.rows import Row, Rows, Skipped, each_file, separate_image_folders
from ctrlcic_lib.data.splits import standard_split

_LINE = re.compile(r"(?P<image>[^#\t]+)(?:#[a-z]+)?#\d+(?:\s+(?P<caption>[^\t]*))?")
# A spreadsheet quotes every cell, or those that hold a comma or a quote.
_QUOTED_KEY = re.compile(r'"[^\t]*"\t')
_QUOTED_CAPTION = re.compile(r'\t"(?=.*(,|""))([^"]|"")*"$')
SPLIT_LIST = re.compile(
    r"[^.].*?(train|val|dev|test)(?:images)?(?:\.\w+)?\.txt|(train|val|dev|test)\.txt", re.I
)


def claims(path: Path, options: Options) -> bool:
    if suffix_of(path) not in (".txt", ".token"):
        return False
    matches = (_parsed(line.partition("\t")[0].strip('"')) for line in first_lines(path, options.encoding))
    return any(match and "," not in match["image"] for match in matches)


def read(paths: Sequence[Path], options: Options) -> Rows:
    """Several files, such as COCO-CN's written and translated captions, are joined by image."""
    listed = _listed_splits({path.parent for path in paths}, options)
    folders = {str(path): separate_image_folders(path, options) for path in paths}
    lines = _read_lines(paths, options)
    keyed_rows = ((_image_id(row.cells["image"]) if isinstance(row, Row) else row, row) for row in lines)
    for group in grouped(keyed_rows):
        first = group[0]
        if isinstance(first, Skipped):
            yield first
            continue
        cells = {"id": _image_id(first.cells["image"]), "image": first.cells["image"]}
        cells["captions"] = [row.cells["caption"] for row in group if isinstance(row, Row)]
        if listed:  # An image that no list names must not enlarge the published test set.
            cells["split"] = listed.get(cells["id"], "train")
        yield Row(first.file, first.line, cells, folders[first.file])


@each_file
def _read_lines(path: Path, options: Options) -> Rows:
    for number, line in numbered_lines(path, options.encoding):
        if line is None:
            yield Skipped(str(path), number, too_long())
        elif (match := _parsed(line)) and match["caption"]:
            yield Row(str(path), number, match.groupdict())
        elif line.strip():
            yield Skipped(str(path), number, "The line is not of the form `<image>#<number> <caption>`.")


def _parsed(line: str) -> re.Match[str] | None:
    line = line.strip()
    if len(line) < limits.MAX_CAPTION_CHARACTERS and (
        _QUOTED_KEY.match(line) or _QUOTED_CAPTION.search(line)
    ):
        line = "\t".join(next(csv.reader([line], delimiter="\t")))
    return _LINE.fullmatch(line)


def _image_id(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _listed_splits(folders: set[Path], options: Options) -> dict[str, str]:
    splits: dict[str, str] = {}
    for path in sorted(chain.from_iterable(folder.iterdir() for folder in folders)):
        match = SPLIT_LIST.fullmatch(path.name)
        if match and not claims(path, options):
            split = standard_split(match[1] or match[2])
            for number, line in numbered_lines(path, options.encoding):
                name = (line or "").strip()
                if name and splits.setdefault(_image_id(name), split) != split:
                    raise InputError(
                        f"{path}, line {number}: another split lists {name} too. Remove it from one."
                    )
    return splits
