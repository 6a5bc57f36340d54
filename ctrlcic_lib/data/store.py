"""Checked records in a memory-mapped Arrow file."""

import mmap
import tempfile
import time
from collections.abc import Iterable

import pyarrow as pa

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.data.options import Options
from ctrlcic_lib.data.records import Record
from ctrlcic_lib.data.rows import Skipped, Unread

_SCHEMA = pa.schema([(name, pa.binary() if name == "content" else pa.string()) for name in Record._fields])
_BATCH_BYTES = 2**20
_REPORT_SECONDS = 30


def store(records: Iterable[Record | Skipped], options: Options) -> tuple[pa.Table, list[Skipped]]:
    """The file has no name, so nothing can go stale and nothing is left behind."""
    skipped: list[Skipped] = []
    batch: list[Record] = []
    count, batch_bytes, reported_at = 0, 0, time.monotonic()
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, _SCHEMA) as writer:
            for record in records:
                if isinstance(record, Skipped):
                    if options.strict and not isinstance(record, Unread):
                        raise InputError(f"{record} (strict=False skips such records.)")
                    skipped.append(record)
                    continue
                batch.append(record)
                count, batch_bytes = count + 1, batch_bytes + len(record.content)
                if count == options.limit:
                    break
                if batch_bytes >= _BATCH_BYTES:
                    _flush(writer, batch)
                    batch_bytes = 0
                if time.monotonic() - reported_at > _REPORT_SECONDS:
                    print(f"Reading the corpus: {count:,} examples, {len(skipped):,} skipped", flush=True)
                    reported_at = time.monotonic()
            _flush(writer, batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_file(pa.py_buffer(mapped)).read_all(), skipped


def _flush(writer: pa.ipc.RecordBatchFileWriter, batch: list[Record]) -> None:
    if batch:
        writer.write_batch(pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=_SCHEMA))
        batch.clear()
