"""CPU time and peak memory of reading a corpus, and of reading ten copies of it.

    python scripts/measure_reading.py CORPUS

Each read has a process of its own. It needs the `resource` module, which Windows lacks.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from ctrlcic_lib import read_corpus
from ctrlcic_lib.data.export import write_corpus


def write_copies(source: str, path: Path, copies: int) -> None:
    corpus = read_corpus(source)
    write_corpus(path, (replace(e, id=f"{copy}-{e.id}") for copy in range(copies) for e in corpus))


def measure(path: Path) -> tuple[int, float, float]:
    """Examples, CPU seconds and the process's peak megabytes."""
    read_corpus(path, limit=1)  # Imports are not reading.
    start = time.process_time()
    corpus = read_corpus(path)
    seconds = time.process_time() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return len(corpus), seconds, peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="anything that read_corpus takes")
    source = parser.parse_args().corpus
    print("| copies | examples | file, MB | CPU, s | peak memory, MB |\n| --- | --- | --- | --- | --- |")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for copies in (1, 10):
            path = Path(folder, "copies.jsonl")
            fresh.submit(write_copies, source, path, copies).result()
            examples, seconds, peak = fresh.submit(measure, path).result()
            print(
                f"| {copies} | {examples:,} | {path.stat().st_size / 1e6:.0f} | {seconds:.1f} | {peak:.0f} |"
            )


if __name__ == "__main__":
    main()
