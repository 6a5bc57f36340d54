"""A Hugging Face dataset object, or a dictionary of them by split."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.readers.arrow_files import BATCH_ROWS
from ctrlcic_lib.data.rows import Row, Rows
from ctrlcic_lib.data.splits import split_named_in


def claims(source: Any) -> bool:
    """By behaviour, because importing `datasets` is slow."""
    parts = list(source.values()) if isinstance(source, Mapping) else [source]
    return bool(parts) and all(hasattr(part, "with_format") for part in parts)


def read(source: Any, options: Options) -> Rows:
    folders = (str(options.image_folder or Path.cwd()),)
    datasets = source.items() if isinstance(source, Mapping) else [(source.split or "", source)]
    for name, dataset in datasets:
        split = split_named_in(str(name))
        # As Arrow, images stay the bytes that they were, and a broken one costs only its row.
        batches = dataset.with_format("arrow").iter(BATCH_ROWS)
        records = (record for batch in batches for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield Row(f"dataset {name}".strip(), number, record, folders, split)
