"""What a large corpus or a fast device needs: batches built once, pictures hashed once, captions left on disk."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from ctrlcic_notebooks.benchmarks.suite import Benchmarks
from PIL import Image
from safetensors.torch import load_file

import ctrlcic_lib as cc
from ctrlcic_lib.core import bars, pretrained
from ctrlcic_lib.data import image_hashes
from ctrlcic_lib.data.selection import Selection
from ctrlcic_lib.evaluation import clip
from ctrlcic_lib.evaluation.metrics import Captioned, clip_metrics
from ctrlcic_lib.evaluation.predictions import Prediction, StoredPredictions, json_lines
from ctrlcic_lib.training import loop
from ctrlcic_lib.training.data import IGNORED, Batches, Steps, collate
from ctrlcic_lib.training.settings import Schedule
from ctrlcic_lib.workspace import evaluation
from ctrlcic_lib.workspace.cli import main
from ctrlcic_lib.workspace.config import check_params
from ctrlcic_lib.workspace.params_file import load_params
from ctrlcic_lib.workspace.run import Run

PAPER = Path(__file__).parents[1] / "params/paper.yaml"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Loader workers are forked, on Linux alone.")


def first_step(rows, processes, accumulation):
    """Each process's pieces, and the rows that were built for them."""
    built = []

    def item(row):
        built.append(row)
        return {"tokens": [row], "labels": [1] * (1 + row % 3)}

    steps = Steps(Batches(item, [0] * rows, rows, 0), 1, 0, processes, accumulation)
    return [steps[rank]["pieces"] for rank in range(processes)], built


@pytest.mark.parametrize(("processes", "accumulation"), [(1, 1), (1, 4), (1, 16), (4, 1), (8, 1), (8, 4)])
def test_a_process_builds_a_batch_once_and_no_piece_is_a_dummy(processes, accumulation):
    size = load_params(PAPER).batch_size
    by_process, built = first_step(size, processes, accumulation)
    pieces = [piece for own in by_process for piece in own]
    assert len(built) == size * processes
    assert sorted(row for piece in pieces for [row] in piece["tokens"].tolist()) == list(range(size))
    assert min(piece["weight"] for piece in pieces) > 0
    assert sum(piece["weight"] for piece in pieces) == pytest.approx(processes * accumulation)


def test_a_batch_is_padded_and_has_the_types_that_a_network_takes():
    batch = collate(
        [
            {"tokens": (5,), "labels": np.array([7, 8], np.int32), "weights": [1]},
            {"tokens": (5, 6), "labels": [9], "weights": np.array([0.5, 0.25])},
        ]
    )
    assert {name: (values.tolist(), values.dtype) for name, values in batch.items()} == {
        "mask": ([[1, 0], [1, 1]], torch.long),
        "tokens": ([[5, 0], [5, 6]], torch.long),
        "labels": ([[7, 8], [9, IGNORED]], torch.long),
        "weights": ([[1, 0], [0.5, 0.25]], torch.float32),
    }


def test_a_process_with_no_row_still_takes_part():
    by_process, _ = first_step(1, 2, 3)
    assert [[piece["weight"] for piece in own] for own in by_process] == [[6.0], [0.0]]


@on_linux
def test_only_a_gpu_gets_loader_workers_unasked(monkeypatch):
    monkeypatch.setattr(pretrained, "available_devices", lambda: {"cuda": True, "cpu": True})
    for cores, workers in ((1, 0), (2, 1), (64, 4)):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: range(cores))
        assert [loop.loader_workers(Schedule(device=name)) for name in ("cpu", "cuda")] == [0, workers]


@on_linux
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loader_workers_take_a_controller_from_a_cell_and_resume_to_the_same_weights(
    tiny, tmp_path, monkeypatch
):
    calls = []
    cell = "class Mine(cc.Controller):\n    def prefix(self, phrases):\n        return ' '.join(phrases)"
    exec(cell, namespace := {"cc": cc, "__name__": "__main__"})
    corpus = [replace(example, image=None, split=None) for example in cc.read_corpus("sample")[:4]]
    settings = {
        "backbone": tiny("t5"),
        "scorer": "word_overlap",
        "device": "cpu",
        "report_to": [],
        "dropout": True,
    }
    settings |= {"max_steps": 4, "checkpoint_steps": 2, "batch_size": 4, "gradient_accumulation": 2}

    def weights(name, workers):
        cc.train(namespace["Mine"](), corpus, out=tmp_path / name, loader_workers=workers, **settings)
        return load_file(tmp_path / name / "weights.safetensors")

    def interrupt(self, args, state, control, **_):
        if state.global_step == 3:
            raise KeyboardInterrupt

    build = Batches.of_epoch
    monkeypatch.setattr(Batches, "of_epoch", lambda *arguments: calls.append(1) or build(*arguments))
    unbroken = weights("alone", 0)
    assert len(calls) == 4
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop._Watch, "on_step_end", interrupt)
        weights("helped", 2)
    torch.testing.assert_close(weights("helped", 2), unbroken, atol=0, rtol=0)
    assert len(calls) == 4  # The workers built the rest.


def test_the_papers_profile_stops_at_once_without_a_gpu(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["run", str(PAPER), "--out", str(tmp_path / "run"), "-p", "corpus", "sample"]) == 1
    assert "'cuda' is not available" in capsys.readouterr().err and not (tmp_path / "run").exists()


SECOND_PROCESS = """
import sys
from ctrlcic_lib import read_corpus
from ctrlcic_lib.data.selection import Selection
opened = []
sys.addaudithook(lambda event, details: opened.append(str(details[0])) if event == "open" else None)
digest = Selection(read_corpus(sys.argv[1]), 2, 0, captioned=True).image_digest
print(digest, sum(name.endswith(".png") for name in opened))
"""


@pytest.mark.slow
def test_a_second_process_opens_no_picture_to_hash_it(tmp_path, monkeypatch):
    monkeypatch.setattr(image_hashes, "SETTLED_SECONDS", -1)
    for shade in range(3):
        Image.new("L", (8, 8), shade).save(tmp_path / f"{shade}.png")
    file = tmp_path / "examples.jsonl"
    file.write_text(
        "\n".join(json.dumps({"image": f"{shade}.png", "captions": ["grey"]}) for shade in range(3))
    )
    first = Selection(cc.read_corpus(file), 2, 0, captioned=True)
    second = subprocess.run([sys.executable, "-c", SECOND_PROCESS, file], capture_output=True, text=True)
    assert second.stdout.split() == [first.image_digest, "0"], second.stderr
    Image.new("L", (8, 8), 9).save(first[0].image)
    assert Selection(list(first), None, 0, captioned=True).image_digest != first.image_digest


def test_a_runs_keys_do_not_read_the_pictures_again(prepared_run, monkeypatch):
    monkeypatch.setattr(Selection, "earlier_image_digest", property(lambda _: pytest.fail("It read them.")))
    run = prepared_run(methods=["cic"])
    assert (run.folder / "features/train/features.npy").exists()


def test_slow_work_shows_its_rate_and_the_time_left_and_quick_work_nothing(monkeypatch, capsys):
    assert list(bars.bar_if_slow(range(3), "Quick")) == [0, 1, 2] and not capsys.readouterr().out
    monkeypatch.setattr(bars, "QUIET_SECONDS", 0)
    assert Selection(cc.read_corpus("sample"), 3, 0, captioned=True).text_digest
    last = capsys.readouterr().out.strip().splitlines()[-1]
    assert last.startswith("Hashing the texts: 100%") and "<00:00" in last and "it/s" in last


def test_stored_predictions_read_as_a_list_does(astronaut, tmp_path):
    written = [Prediction.of("mine", astronaut, [], caption=f"one\u2028line {row}") for row in range(5)]
    for name, part in (("a", written[:2]), ("b", written[2:])):
        (tmp_path / name).write_text(json_lines(part), encoding="utf-8")
    stored = StoredPredictions(tmp_path / "a", tmp_path / "b")
    assert stored == written and stored != written[:4] and len(stored) == 5
    for index in (0, 3, -1, slice(1, 4), slice(None, None, -2)):
        assert stored[index] == written[index]
    with pytest.raises(IndexError):
        stored[5]


@pytest.mark.slow
def test_a_run_holds_one_systems_captions_at_a_time(prepared_run, monkeypatch):
    run = prepared_run(methods=[], clip_model=None)
    alive = set()
    held = []
    monkeypatch.setattr(Prediction, "__post_init__", _counting(Prediction.__post_init__, alive, held))
    monkeypatch.setattr(Prediction, "__del__", lambda self: alive.discard(id(self)), raising=False)
    predictions = evaluation.predict_all(run)
    assert not alive
    systems = evaluation.evaluate(run, predictions)["systems"]
    assert len(systems) > 3 and max(held) < 2 * len(predictions) / len(systems)
    assert StoredPredictions(run.folder / "predictions.jsonl") == predictions


def _counting(method, alive, held):
    def counted(self):
        alive.add(id(self))
        held.append(len(alive))
        method(self)

    return counted


def test_clip_scores_are_the_same_in_batches_and_with_few_vectors_kept(tiny, monkeypatch):
    cases = [Captioned(example.captions[0], example, []) for example in cc.read_corpus("sample")[:3]]
    alone, together = (clip.ClipScorer(tiny("open_clip"), torch.device("cpu")) for _ in range(2))
    scores = clip_metrics(lambda: together)["clip_score"].values(cases)
    monkeypatch.setattr(clip, "MOST_TEXTS", 0)
    assert [alone.image_score(case.caption, case.example) for case in cases] == pytest.approx(
        scores, abs=1e-3
    )
    assert len(alone._texts) == 1 and alone.variant == together.variant


@pytest.mark.slow
def test_the_benchmark_runs_only_the_chosen_part_and_on_the_checkout_that_it_is_given(tmp_path):
    """This checkout's library opens every picture, and does nothing else."""
    (library := tmp_path / "old/ctrlcic_lib/data").mkdir(parents=True)
    (library.parent / "__init__.py").write_text("Example = None\nread_corpus = str")
    (library / "selection.py").write_text(
        "from pathlib import Path\nclass Selection:\n    def __init__(self, corpus, *_):\n"
        "        self.image_digest = [file.read_bytes() for file in Path(corpus).parent.glob('*.png')]"
    )
    values = {"run_dir": str(tmp_path / "run"), "benchmark_parts": "picture_hashing", "benchmark_examples": 1}
    benchmarks = Benchmarks(Run(check_params(values | {"benchmark_baseline": str(tmp_path / "old")})))
    assert "add growth to benchmark_parts" in benchmarks.table("growth")._repr_html_()
    assert benchmarks.table("picture_hashing").ours["Pictures opened"].tolist() == ["200", "0", "200", "200"]
    assert list(benchmarks.tables) == ["picture_hashing"]
    with pytest.raises(cc.InputError, match="holds no ctrlcic_lib"):
        Benchmarks(Run(check_params(values | {"benchmark_baseline": str(tmp_path)})))
