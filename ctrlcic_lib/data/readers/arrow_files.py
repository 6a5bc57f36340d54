"""Parquet and Arrow files, which is how Hugging Face datasets are published and saved."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data.files import suffix_of
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.rows import Row, Rows, each_file, image_folders

BATCH_ROWS = 64  # Rows may hold whole images.


def claims(path: Path, options: Options) -> bool:
    return suffix_of(path) in (".parquet", ".arrow", ".feather")


@each_file
def read(path: Path, options: Options) -> Rows:
    folders = image_folders(path, options)
    try:
        records = (record for batch in _batches(path) for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            yield Row(str(path), number, record, folders)
    except pa.ArrowException as error:
        raise InputError(f"It is damaged, or neither Parquet nor Arrow: {error}") from error


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    from pyarrow import parquet

    with pa.OSFile(str(path)) as file:
        magic = file.read(6)
        file.seek(0)
        if magic.startswith(b"PAR1"):
            yield from parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(BATCH_ROWS)
        elif magic == b"ARROW1":
            reader = pa.ipc.open_file(file)
            yield from map(reader.get_batch, range(reader.num_record_batches))
        else:
            yield from pa.ipc.open_stream(file)
