"""What a large corpus and a fast device need, beside an earlier checkout or this one with the saving turned off."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

import ctrlcic_lib
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.data.export import write_corpus
from ctrlcic_lib.data.image_hashes import SETTLED_SECONDS
from ctrlcic_lib.display.tables import Table
from ctrlcic_lib.training.loop import MOST_LOADER_WORKERS
from ctrlcic_lib.workspace.paths import locate
from ctrlcic_lib.workspace.run import Run

from .jobs import PAPER_SIZES

OURS = Path(ctrlcic_lib.__file__).parents[1]
STEPS = [(4, 0.0), (1, 0.0), (4, 0.1), (1, 0.1)]  # Pieces, and the seconds that the network sleeps in all.
SHORT_SECTION = 300  # Characters.


class AtScale:
    def __init__(self, run: Run, controller: str, hardware: str) -> None:
        self.params, self.controller, self.hardware = run.params, controller, hardware
        self.examples = [
            example for example in run.examples("test")[:200] if example.captions and example.section_text
        ]
        given = run.params.benchmark_baseline
        self.checkout = locate(given).resolve() if given else None
        if self.checkout and not (self.checkout / "ctrlcic_lib/__init__.py").is_file():
            raise InputError(
                f"benchmark_baseline is {given}, which holds no ctrlcic_lib. Give a checkout's folder."
            )

    def data_wait(self) -> Table:
        steps = 10 * self.params.benchmark_repeats
        copies = map(_made_new, _copies(self.examples, int(PAPER_SIZES["batch_size"]) * steps, "train"))
        with tempfile.TemporaryDirectory() as folder:
            settings = {"corpus": _written(folder, "corpus", copies), "backbone": self.params.backbone}
            helped = settings | {"run_dir": f"{folder}/ours", "loader_workers": MOST_LOADER_WORKERS}
            ours = _job(OURS, "data_wait", settings=helped, cases=STEPS)
            alone = settings | {"run_dir": f"{folder}/baseline"}
            baseline = _job(self.checkout or OURS, "data_wait", settings=alone, cases=STEPS)
        rows = {
            f"gradient_accumulation {count}, a step of {seconds:g} s, {label}": {
                "Ours, ms": f"{1000 * our[kind]:.1f}",
                "Baseline, ms": f"{1000 * their[kind]:.1f}",
                "Times less": f"{their[kind] / our[kind]:.1f}",
            }
            for (count, seconds), our, their in zip(STEPS, ours, baseline, strict=True)
            for kind, label in (("clock", "by the clock"), ("cpu", "the training process's CPU time"))
        }
        method = (
            f"Means of {steps} steps of twelve examples of up to 512 tokens, with a network that only sleeps. "
            f"Ours has {MOST_LOADER_WORKERS} loader workers, as beside a GPU. By the clock, each needs a core."
        )
        return self._table("Waiting for a step's data", rows, method, "no loader workers")

    def evaluation_time(self) -> Table:
        count = 2 * self.params.benchmark_examples
        with tempfile.TemporaryDirectory() as folder:
            corpus = _written(folder, "corpus", _copies(self.examples, count + 2, "test"))  # Two warm up.
            arguments: dict[str, Any] = {
                "corpus": corpus,
                "model": self.controller,
                "device": self.params.device,
            }
            ours = _job(OURS, "evaluation_time", **arguments)
            baseline = _job(
                self.checkout or OURS, "evaluation_time", **arguments, one_by_one=not self.checkout
            )
        rows = {
            label: {
                "Ours, s": f"{ours[kind]:.1f}",
                "Baseline, s": f"{baseline[kind]:.1f}",
                "Times faster": f"{baseline[kind] / ours[kind]:.1f}",
            }
            for kind, label in (("clock", "By the clock"), ("cpu", "CPU time"))
        }
        same = sum(our == their for our, their in zip(ours["captions"], baseline["captions"], strict=False))
        method = f"`evaluate` with P-Ctrl, recall and CIDEr. {same} of {len(ours['captions'])} captions are the same."
        return self._table(f"Evaluating {count:,} examples", rows, method, "one example at a time")

    def evaluation_memory(self) -> Table:
        sizes = [20 * self.params.benchmark_examples, 200 * self.params.benchmark_examples]
        short = [
            replace(example, section_text=example.section_text[:SHORT_SECTION], highlight_sets=[])
            for example in self.examples
        ]
        shared: dict[str, Any] = {
            "methods": [],
            "pretrained": [self.controller],
            "clip_model": None,
            "sets_per_example": 1,
            "pairs_per_example": 0,
            "device": "cpu",
        }
        rows = {}
        with tempfile.TemporaryDirectory() as folder:
            corpora = [
                _written(folder, str(size), map(_made_new, _copies(short, size, "test"))) for size in sizes
            ]
            for side, library in self._sides().items():
                runs = [shared | {"corpus": corpus, "run_dir": f"{corpus}.{side}"} for corpus in corpora]
                small, large = _job(library, "evaluation_memory", runs=runs)
                for stage in small:
                    rows[f"{side}, {stage}"] = {
                        f"{sizes[0]:,} examples, GB": f"{small[stage] / 1e9:.2f}",
                        f"{sizes[1]:,} examples, GB": f"{large[stage] / 1e9:.2f}",
                        "Times as much": f"{large[stage] / small[stage]:.2f}",
                    }
        method = (
            f"Peaks of a run's evaluation of P-Ctrl, with no highlight and with one, on sections of {SHORT_SECTION} "
            "characters. Neither CLIP nor the entailment model is loaded."
        )
        return self._table("Memory in evaluation", rows, method, "the smaller corpus")

    def picture_hashing(self) -> Table:
        count = 200 * self.params.benchmark_examples
        rows = {}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for row in range(count):
                Image.new("RGB", (8, 8), row).save(folder / f"{row}.png")
            pictured = (
                Example(folder / f"{row}.png", captions=["A colour"], id=str(row)) for row in range(count)
            )
            corpus = _written(str(folder), "corpus", pictured)
            time.sleep(SETTLED_SECONDS)  # The hash of a file that has only just been written is not kept.
            for side, library in self._sides().items():
                for turn in ("first", "second"):
                    result = _job(
                        library, "pictures_opened", {"CTRLCIC_CACHE": str(folder / side)}, corpus=corpus
                    )
                    rows[f"{side}, {turn} process"] = {
                        "Pictures opened": f"{result['opened']:,}",
                        "Share": f"{result['opened'] / count:.0%}",
                        "CPU time, s": f"{result['cpu']:.1f}",
                    }
        method = "The pictures are tiny, so the times leave out what real ones cost to read."
        return self._table(f"Hashing {count:,} pictures", rows, method, "the first process")

    def _sides(self) -> dict[str, Path]:
        return {"Ours": OURS, "Baseline": self.checkout} if self.checkout else {"Ours": OURS}

    def _table(
        self, title: str, rows: dict[str, dict[str, str]], method: str, without_checkout: str
    ) -> Table:
        baseline = f"the checkout {self.checkout.name}" if self.checkout else without_checkout
        notes = [method, f"Baseline: {baseline}.", self.hardware]
        return Table(title, pd.DataFrame.from_dict(rows, "index"), notes=notes)


def _copies(examples: list[Example], count: int, split: str) -> Iterator[Example]:
    for row, example in enumerate(islice(cycle(examples), count)):
        yield replace(example, id=str(row), captions=example.captions[:1], split=split)


def _made_new(example: Example) -> Example:
    """Its texts alone, each unlike any other, or a cache would hide the work."""
    text, caption = (f"{example.id} {text}" for text in (example.section_text, example.captions[0]))
    return replace(example, section_text=text, captions=[caption], highlight_sets=[], image=None)


def _written(folder: str, name: str, examples: Iterable[Example]) -> str:
    return str(write_corpus(Path(folder, f"{name}.jsonl"), examples))


def _job(library: Path, job: str, variables: dict[str, str] | None = None, **arguments: Any) -> Any:
    """What a function of jobs.py returns, in a new process that imports the library from `library`."""
    environment = (
        os.environ | {"PYTHONPATH": str(library), "CTRLCIC_SUPPORT_MODEL": "none"} | (variables or {})
    )
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "arguments.json"), Path(folder, "result.json")
        given.write_text(json.dumps(arguments))
        command = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("jobs.py")),
            job,
            str(given),
            str(result),
        ]
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        if process.returncode:
            raise InputError(f"{job} failed with the library in {library}:\n{process.stderr[-2000:]}")
        return json.loads(result.read_bytes())
