"""The work that at_scale.py measures: python jobs.py JOB ARGUMENTS.json RESULT.json

It runs on whichever checkout of the library is first on Python's path, so it uses only names that release 0.1 has too.
"""

import json
import sys
import threading
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import psutil

import ctrlcic_lib as cc

PAPER_SIZES = {
    "context_tokens": 512,
    "caption_tokens": 128,
    "batch_size": 12,
    "whole_titles": True,
    "theta": 0.3,
}
IMAGE_WIDTH = 768


def data_wait(settings: dict[str, Any], cases: list[tuple[int, float]]) -> list[dict[str, float]]:
    """The seconds that a step of P-Ctrl waits for its batch, for each number of pieces and length of a step."""
    import numpy as np
    import torch
    from transformers import Trainer

    from ctrlcic_lib.training import loop
    from ctrlcic_lib.training.data import Batches, TrainingData
    from ctrlcic_lib.workspace import training

    class NoOp(loop.Trainable):
        accepts_loss_kwargs = False

        def __init__(self, seconds: float) -> None:
            super().__init__()
            self.seconds = seconds
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def forward(self, **batch: Any) -> dict[str, Any]:
            time.sleep(self.seconds)
            return {"loss": self.weight.sum()}

    run = _run(settings | PAPER_SIZES | {"device": "cpu", "report_to": []})
    run.scorer = _one_word_in_nine
    examples = run.examples("train")
    data = TrainingData(
        examples, np.ones((len(examples), IMAGE_WIDTH), "float32"), training.scores_of(run, "train")
    )
    fetch = Trainer.get_batch_samples
    waits: list[tuple[float, float]] = []

    def timed_fetch(*arguments: Any) -> Any:
        clock, cpu = time.perf_counter(), time.process_time()
        batches = fetch(*arguments)
        waits.append((time.perf_counter() - clock, time.process_time() - cpu))
        return batches

    def wait_with(count: int, seconds: float) -> dict[str, float]:
        recipes = training.recipes_for(data, run.params)
        batches = Batches(lambda row: recipes.captioner_item("p_ctrl", row), [0] * len(examples), 12, 0)
        paths: Any = SimpleNamespace(name="no-op", checkpoints=run.folder / f"in-{count}-{seconds}")
        waits.clear()
        schedule = run.params.model_copy(update={"gradient_accumulation": count})
        loop.fit(NoOp(seconds / count), batches, schedule, paths)
        clock, cpu = zip(*waits[1:], strict=True)  # The first step also starts the workers.
        return {"clock": fmean(clock), "cpu": fmean(cpu)}

    with patch.object(Trainer, "get_batch_samples", timed_fetch):
        return [wait_with(*case) for case in cases]


def _one_word_in_nine(example: cc.Example, words: list[str]) -> list[float]:
    """As many words as the paper's theta marks, with no scorer to run."""
    return [float(zlib.crc32(word.encode()) % 9 == 0) for word in words]


def evaluation_time(corpus: str, model: str, device: str, one_by_one: bool = False) -> dict[str, Any]:
    from ctrlcic_lib.evaluation import predictions

    if one_by_one:
        predictions.EXAMPLES_AT_ONCE = 1
    corpus_examples = list(cc.read_corpus(corpus))
    warm_up, examples = corpus_examples[:2], corpus_examples[2:]  # CIDEr needs two.
    systems = {"model": cc.load_captioner(model, device=device)}
    metrics = ["recall", "cider"]
    cc.evaluate(systems, warm_up, metrics)
    clock, cpu = time.perf_counter(), time.process_time()
    captions = cc.evaluate(systems, examples, metrics).rows["caption"].tolist()
    return {"clock": time.perf_counter() - clock, "cpu": time.process_time() - cpu, "captions": captions}


def evaluation_memory(runs: list[dict[str, Any]]) -> list[dict[str, int]]:
    """For each run, the most bytes that the process has during its captioning, and during its scoring."""
    from ctrlcic_lib.workspace import evaluation

    peak = 0

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, psutil.Process().memory_info().rss)
            time.sleep(0.02)

    def peak_of(work: Callable[[], Any]) -> tuple[Any, int]:
        nonlocal peak
        peak = 0
        return work(), max(peak, psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    peaks = []
    # The trivial systems are left out, which would only repeat the scoring.
    with patch(f"{evaluation.predict_all.__module__}.systems", lambda run: run.params.pretrained):
        # The first run only warms up, so that libraries that are imported late count for every size.
        for settings in [runs[0] | {"run_dir": f"{runs[0]['run_dir']}.warm-up", "test_examples": 2}, *runs]:
            run = _run(settings)
            predictions, captioning = peak_of(partial(evaluation.predict_all, run))
            _, scoring = peak_of(partial(evaluation.evaluate, run, predictions))
            peaks.append({"captioning": captioning, "scoring": scoring})
    return peaks[1:]


def pictures_opened(corpus: str) -> dict[str, float]:
    """While a corpus is read and its digest is worked out, as every stage and worker does."""
    from ctrlcic_lib.data.selection import Selection

    opened = set()
    sys.addaudithook(lambda event, details: opened.add(str(details[0])) if event == "open" else None)
    cpu = time.process_time()
    assert Selection(cc.read_corpus(corpus), None, 0, True).image_digest
    folder = str(Path(corpus).parent)
    pictures = [name for name in opened if name.startswith(folder) and name.endswith(".png")]
    return {"opened": len(pictures), "cpu": time.process_time() - cpu}


def _run(settings: dict[str, Any]) -> Any:
    from ctrlcic_lib.workspace.config import check_params
    from ctrlcic_lib.workspace.run import Run

    return Run(check_params(settings))


if __name__ == "__main__":
    job, arguments, result = sys.argv[1:]
    Path(result).write_text(json.dumps(globals()[job](**json.loads(Path(arguments).read_bytes()))))
