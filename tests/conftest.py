import json
import os
import random
from functools import cache

import pytest

import ctrlcic_lib as cc
from ctrlcic_lib.workspace.config import check_params
from ctrlcic_lib.workspace.run import Run

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = (
        "1"  # Each worker has one core, for itself and for the kernels that it starts.
    )

EVERY_METHOD = ["cic", "tune", "p_ctrl", "r_ctrl", "p_ctrl_phrase", "r_ctrl_boost", "p_ctrl_vlm"]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Converted test models must not push a user's out of the cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTRLCIC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CTRLCIC_SUPPORT_MODEL", "none")  # The tests that are about it ask for the real one.
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("t5") builds that model of tiny_models.py once, and returns its name."""
    import tiny_models

    return cache(lambda kind: getattr(tiny_models, kind)(tmp_path_factory.mktemp(kind)))


@pytest.fixture
def tiny_support(tiny, monkeypatch):
    monkeypatch.setenv("CTRLCIC_SUPPORT_MODEL", tiny("entailment"))


@pytest.fixture(scope="session")
def tiny_settings(tiny):
    return {
        "backbone": tiny("t5"),
        "scorer": tiny("t5"),
        "vlm_backbone": tiny("smolvlm"),
        "image_encoder": tiny("dinov2"),
        "clip_model": tiny("open_clip"),
        "methods": EVERY_METHOD,
        "pretrained": [],
        "device": "cpu",
        "lora_rank": 2,
        "learning_rate": 0.01,
        "context_tokens": 96,
        "caption_tokens": 10,
        "train_examples": 3,
        "test_examples": 2,
        "sets_per_example": 2,
        "pairs_per_example": 1,
        "ablations": True,
    }


@pytest.fixture(scope="session")
def prepared_run(tiny_settings, tmp_path_factory):
    """prepared_run(**changes) is a new run with its features and scores cached."""
    from ctrlcic_lib.workspace import training

    def prepare(**changes):
        run = Run(check_params(tiny_settings | {"run_dir": str(tmp_path_factory.mktemp("run"))} | changes))
        training.cache_features(run)
        training.cache_scores(run, training.load_scorer(run))
        return run

    return prepare


@pytest.fixture(scope="session")
def tiny_run(prepared_run):
    return prepared_run()


@pytest.fixture(scope="session")
def trained(tiny_run):
    """trained("p_ctrl") is that method's captioner, barely trained. Whatever it writes must keep our promises."""
    from ctrlcic_lib.workspace.training import train_method

    return cache(lambda method: cc.load_captioner(train_method(tiny_run, method), device="cpu"))


@pytest.fixture(scope="session")
def astronaut():
    return cc.read_corpus("sample")[0]


@pytest.fixture(scope="session")
def things(tmp_path_factory):
    """A text lists four things and its caption names one at random, so only a highlight can tell which."""
    from tiny_models import THINGS

    path, rng = tmp_path_factory.mktemp("things") / "things.jsonl", random.Random(0)
    lists = [rng.sample(THINGS, 4) for _ in range(420)]
    records = [
        {"section_text": " ".join(things), "captions": [f"{rng.choice(things)} photo"], "split": split}
        for things, split in zip(lists, ["train"] * 400 + ["test"] * 20, strict=True)
    ]
    path.write_text("\n".join(map(json.dumps, records)))
    return str(path)
