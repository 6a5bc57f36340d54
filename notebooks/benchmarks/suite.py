"""Notebook 08's measurements, on a run's models and examples."""

import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import compress, cycle, islice
from operator import add
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import torch

from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.pretrained import config_of
from ctrlcic_lib.core.text import Span
from ctrlcic_lib.data.export import write_corpus
from ctrlcic_lib.display import markup
from ctrlcic_lib.display.markup import Html
from ctrlcic_lib.display.tables import Table
from ctrlcic_lib.highlights.picker import highlight_sets
from ctrlcic_lib.models.icap.methods import COMPLETERS
from ctrlcic_lib.workspace import training
from ctrlcic_lib.workspace.config import Params
from ctrlcic_lib.workspace.needs import for_system
from ctrlcic_lib.workspace.paths import locate_model
from ctrlcic_lib.workspace.run import Run

from . import t5, vision_language
from .at_scale import AtScale
from .completion import typing_times
from .measure import Timing, measure

_CONTROLLERS = {"p_ctrl_phrase": "P-Ctrl", "r_ctrl_boost": "R-Ctrl"}
Row = dict[str, str]


class Benchmarks:
    def __init__(self, run: Run) -> None:
        self.run, self.device, self.repeats = run, run.params.device, run.params.benchmark_repeats
        usable = [
            example
            for example in run.examples("test")[:200]
            if example.image is not None and example.captions and highlight_sets(example, 1)
        ]
        if not usable:
            raise InputError(
                "The benchmarks need a test example with an image, a caption and a section of text."
            )
        # The baseline reads 2,000 characters, so the sections nearest to that length are the fair ones.
        usable.sort(key=lambda example: abs(len(example.section_text) - vision_language.BASELINE_CHARACTERS))
        self.examples = list(islice(cycle(usable), self.repeats))
        self.tables: dict[str, Table | Html] = {}
        self._at_scale = AtScale(run, self._controller("p_ctrl_phrase"), hardware(run))

    def table(self, part: str) -> Table | Html:
        """One of the tables, if `benchmark_parts` names it. It is kept in `tables`, for the report."""
        if part not in self.run.params.benchmark_parts:
            return markup.note(f"To measure this, add {part} to benchmark_parts.")
        owner = self if hasattr(self, part) else self._at_scale
        self.tables[part] = getattr(owner, part)()
        return self.tables[part]

    def ready_model(self) -> Table | Html:
        model = self.run.params.model
        backbones = [part.name for part in for_system(model) if part.role == "backbone"]
        if all(config_of(backbone).is_encoder_decoder for backbone in backbones):
            return markup.note(f'{model} is no vision-language model. Set model to "ready" to time one.')
        arguments = locate_model(self.run.params.model), self.device, self.examples

        def afresh(examples: list[Example], jobs: list[Any]) -> Timing:
            return measure(vision_language.generate_afresh, self.device, examples, jobs)

        new, further, keys = (
            measure(contender, *arguments)
            for contender in (
                vision_language.first_captions,
                vision_language.further_highlights,
                vision_language.keystrokes,
            )
        )
        rows = {
            "A new picture's first caption": _row(new, afresh(self.examples, new.results)),
            "A further highlight": _row(further, afresh(self.examples, further.results)),
            "The same, against itself in plain transformers": _row(
                further, measure(vision_language.further_highlights, *arguments, False)
            ),
        }
        typed = [
            example
            for turn, example in enumerate(self.examples)
            for _ in vision_language.stretch(example, turn)[1]
        ]
        baseline = afresh(typed, keys.results[1::2])
        asked = keys.results[::2]
        first = replace(keys, seconds=keys.seconds[::2])
        final = replace(keys, seconds=list(map(add, keys.seconds[::2], keys.seconds[1::2])))
        for label, ours in (
            ("First suggestions after a key", first),
            ("Five final suggestions after a key", final),
        ):
            rows[label] = _row(ours, baseline)
            if any(asked):
                disagreeing = (
                    replace(timing, seconds=list(compress(timing.seconds, asked)))
                    for timing in (ours, baseline)
                )
                rows[f"{label} that disagrees"] = _row(*disagreeing)
        read = fmean(
            len(example.section_text[: vision_language.BASELINE_CHARACTERS]) for example in self.examples
        )
        note = (
            f"Baseline: generate() in fp32, on one tile and {read:,.0f} characters on average. "
            f"Of {len(asked)} keys of real captions, {sum(asked)} disagree with every suggestion."
        )
        return self._table("The ready model", rows, note)

    def controllers(self) -> Table:
        rows = {}
        notes = "Baseline: padded to 512, one at a time, encoded each time."
        cases = [(example, highlight_sets(example, 1)) for example in self.examples]
        highlights = fmean(len(sets) for _, sets in cases)
        for method, label in _CONTROLLERS.items():
            ours = measure(t5.captions, self._controller(method), self.device, cases)
            rows[f"{highlights:.2g} highlights, {label}"] = _row(
                ours, measure(t5.padded_one_by_one, self.device, ours.results)
            )
        if find_spec("ctranslate2"):
            plain = [(example, [list[Span]()]) for example in self.examples]
            ours = measure(t5.captions, self._controller("p_ctrl_phrase"), "cpu", plain)
            rows["One plain caption, against CTranslate2 int8"] = _row(
                ours, measure(t5.ctranslate2_int8, ours.results)
            )
            notes += " CTranslate2's peak includes converting the model."
        else:
            notes += " CTranslate2 is not compared, since it is not installed: pip install ctranslate2."
        return self._table("The T5 controllers", rows, notes)

    def training(self) -> Table:
        params = self.run.params
        examples = [
            example for example in self.run.examples("test")[: 16 * params.batch_size] if example.captions
        ]
        size = min(params.batch_size, len(examples))
        examples = examples[: len(examples) // size * size]  # Whole batches, so that all steps are alike.
        padded = measure(t5.training_steps, params, examples, t5.SOURCE_TOKENS, True, self.repeats)
        rows = {
            f"A step of {size} examples, reading up to {tokens} tokens": _row(
                measure(t5.training_steps, params, examples, tokens, False, self.repeats), padded
            )
            for tokens in sorted({params.context_tokens, t5.SOURCE_TOKENS})
        }
        return self._table("Training", rows, "Baseline: padded to 512 and 192.")

    def growth(self) -> Table:
        """Reading a corpus, scoring it and starting to train on it, at one size and at ten times that."""
        params = self.run.params
        rows = {}
        source = [
            replace(example, image=None, split="train")
            for example in self.run.examples("test")[:200]
            if example.captions
        ]
        for size in (params.benchmark_examples, 10 * params.benchmark_examples):
            with tempfile.TemporaryDirectory() as folder:
                copies = (
                    replace(example, id=str(row), captions=example.captions[:1])
                    for row, example in enumerate(islice(cycle(source), size))
                )
                corpus = write_corpus(Path(folder, "examples.jsonl"), copies)
                kept = params.pick(
                    "device", "scorer", "backbone", "context_tokens", "lora_rank", "batch_size"
                )
                timing = measure(
                    _prepare_and_train, Params(run_dir=folder, corpus=str(corpus), max_steps=1, **kept)
                )
            steps = zip(("Read, s", "Score, s", "Batch and first step, s"), timing.seconds, strict=True)
            rows[f"{size:,} examples"] = {name: f"{seconds:.2f}" for name, seconds in steps} | {
                "Peak GB": _gigabytes(timing)
            }
        return self._table(
            "Ten times the corpus", rows, "Text only, made by repeating the test examples.", spread=False
        )

    def _controller(self, method: str) -> str:
        """The run's own model if it has one, else the shipped one."""
        folder = self.run.folder / "models" / method
        return str(folder) if folder.exists() else method

    def _table(self, title: str, rows: dict[str, Row], note: str, spread: bool = True) -> Table:
        method = []
        if spread:
            method.append(
                f"Medians of {self.repeats}, with the least and most in brackets. The ratio is of the totals."
            )
        return Table(title, pd.DataFrame.from_dict(rows, "index"), notes=[note, *method, hardware(self.run)])


def completer_speed(run: Run, sentences: int = 30) -> Table:
    data = training.completer_data(run, "completer_test")
    rows = {}
    assert data.features is not None
    for method in run.params.completers:
        if COMPLETERS[method].kind in ("abd", "infill"):
            times = typing_times(
                training.trained_completer(run, method), data.examples[:sentences], data.features
            )
            rows[COMPLETERS[method].label] = {name: f"{value:.1f}" for name, value in times.items()}
    notes = [
        f"Typing {min(sentences, len(data.examples))} captions key by key. The baseline is given the image's features.",
        "The paper reports about 70 ms for five suggestions, on its own hardware.",
        hardware(run),
    ]
    return Table("Time for suggestions", pd.DataFrame.from_dict(rows, "index"), notes=notes)


def hardware(run: Run) -> str:
    if run.device.type == "cuda":
        return f"On {torch.cuda.get_device_name()}; the memory is the host's."
    return f"On {run.device.type} ({_processor()}), {torch.get_num_threads()} thread(s)."


def _processor() -> str:
    """On Linux, `platform` knows only the architecture."""
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _prepare_and_train(params: Params) -> Iterator[Callable[[], object]]:
    run = Run(params)
    run.scorer = training.load_scorer(run)
    yield lambda: len(run.examples("train"))
    yield lambda: len(training.scores_of(run, "train"))
    yield lambda: training.train_method(run, "p_ctrl_phrase")


def _row(ours: Timing, baseline: Timing) -> Row:
    def seconds(timing: Timing) -> str:
        return f"{timing.median:.3g} [{min(timing.seconds):.3g}, {max(timing.seconds):.3g}]"

    return {
        "Ours, s": seconds(ours),
        "Baseline, s": seconds(baseline),
        "Times faster": f"{sum(baseline.seconds) / sum(ours.seconds):.1f}",
        "Ours, peak GB": _gigabytes(ours),
        "Baseline, peak GB": _gigabytes(baseline),
    }


def _gigabytes(timing: Timing) -> str:
    return f"{timing.peak_bytes / 1e9:.2f}"
