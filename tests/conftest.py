import os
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


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("t5") builds that model of tiny_models.py once, and returns its name."""
    import tiny_models

    return cache(lambda kind: getattr(tiny_models, kind)(tmp_path_factory.mktemp(kind)))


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
    from ctrlcic_lib.workspace import preparation

    def prepare(**changes):
        run = Run(check_params(tiny_settings | {"run_dir": str(tmp_path_factory.mktemp("run"))} | changes))
        preparation.cache_features(run)
        preparation.cache_scores(run, preparation.load_scorer(run))
        return run

    return prepare


@pytest.fixture(scope="session")
def tiny_run(prepared_run):
    return prepared_run()


@pytest.fixture(scope="session")
def trained(tiny_run):
    """trained("p_ctrl") is that method's captioner, barely trained. Whatever it writes must keep our promises."""
    from ctrlcic_lib.workspace.models import train_method

    return cache(lambda method: cc.load_captioner(train_method(tiny_run, method), device="cpu"))


@pytest.fixture(scope="session")
def astronaut():
    return cc.read_corpus("sample")[0]
