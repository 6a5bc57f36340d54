"""The 8-bit runtime against PyTorch, and the cache of converted models."""

import os
import shutil
import subprocess
import sys

import pytest
import torch
from tiny_models import deberta_v3, on_the_8_bit_grid

import ctrlcic_lib as cc
from ctrlcic_lib.core.listening import listening
from ctrlcic_lib.decoding.t5_engine import TorchT5
from ctrlcic_lib.runtime import session
from ctrlcic_lib.runtime.deberta import RuntimeDeberta
from ctrlcic_lib.runtime.graph import Graph
from ctrlcic_lib.runtime.t5 import RuntimeT5
from ctrlcic_lib.workspace.training import train_method


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLCIC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "runtime"


def product(folder, layer, refined):
    graph = Graph(folder / "linear.onnx", refined)
    graph.save([graph.linear(graph.input("states"), layer)])
    return lambda states: torch.from_numpy(session.Session(folder / "linear.onnx")(states)[0])


@pytest.mark.parametrize(("refined", "error"), [(False, 2e-2), (True, 2e-4)])
@torch.no_grad()
def test_each_row_has_its_own_scale(tmp_path, refined, error):
    torch.manual_seed(0)
    layer = on_the_8_bit_grid(torch.nn.Linear(256, 64))
    rows = torch.randn(3, 256) * torch.tensor([[1], [1e6], [0]])  # T5's activations are that large.
    multiply = product(tmp_path, layer, refined)
    found, expected = multiply(rows), layer(rows)
    assert ((found - expected).abs().amax(dim=1) <= error * expected.abs().amax(dim=1)).all()
    assert torch.equal(multiply(rows[:1]), found[:1])


@torch.no_grad()
def test_the_largest_products_do_not_overflow(tmp_path):
    layer = torch.nn.Linear(256, 64, bias=False)
    layer.weight.fill_(1)
    assert torch.allclose(product(tmp_path, layer, True)(torch.ones(4, 256)), torch.tensor(256.0))


@pytest.mark.slow
def test_the_encoder_is_the_models_own_beyond_the_reach_of_its_positions(trained, tmp_path):
    model = trained("cic").network.model
    (tmp_path / "weights").touch()
    tokens = torch.randint(3, 60, (300,), generator=torch.Generator().manual_seed(0))
    plain, converted = TorchT5(model), RuntimeT5("tiny", tmp_path / "weights", lambda: model)
    expected, found = (engine.encode([engine.embed(tokens)])[0] for engine in (plain, converted))
    assert (found - expected).norm() < 0.03 * expected.norm()
    assert converted.parameter_count == plain.parameter_count


@pytest.mark.parametrize("length", [1, 5, 60], ids=["one token", "exact distances", "beyond the buckets"])
@torch.no_grad()
def test_deberta_is_the_models_own(shelf, tmp_path, length):
    torch.manual_seed(0)
    model = on_the_8_bit_grid(deberta_v3())
    tokens = torch.randint(1, 50, (length,))
    expected = model(tokens[None]).logits[0]
    assert torch.allclose(RuntimeDeberta("tiny", tmp_path / "weights", model)(tokens), expected, atol=2e-3)


@torch.no_grad()
def test_a_copy_that_is_made_during_work_in_bf16_keeps_its_precision(shelf, tmp_path):
    torch.manual_seed(0)
    model = on_the_8_bit_grid(deberta_v3())
    tokens = torch.randint(1, 50, (30,))
    expected = model(tokens[None]).logits[0]
    with torch.autocast("cpu", torch.bfloat16):
        converted = RuntimeDeberta("tiny", tmp_path / "weights", model)
        assert torch.allclose(converted(tokens).float(), expected, atol=0.1)
    assert torch.allclose(converted(tokens), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["p_ctrl_phrase", "r_ctrl_boost", "p_ctrl_vlm"])
def test_a_trained_model_is_converted_once_and_keeps_its_probabilities(
    tiny_run, astronaut, shelf, method, capsys
):
    def logprobs(quantize):
        captioner = cc.load_captioner(train_method(tiny_run, method), device="cpu", quantize=quantize)
        scene = captioner.prepare(astronaut)
        if method == "p_ctrl_vlm":
            return captioner.after_article([scene._request(["Air Force"], 1)]).logprobs[0]
        return captioner.next_token(scene, ["Air Force"], [5, 6])

    exact = logprobs(False)
    assert not shelf.exists()
    converted = logprobs(True)
    assert 0 < (converted - exact).norm() < 0.05 * (exact - exact.mean()).norm()
    assert "Converting" in capsys.readouterr().out
    assert torch.equal(logprobs(True), converted)
    assert "Converting" not in capsys.readouterr().out


def test_changed_weights_or_backbone_files_are_converted_anew(shelf, tmp_path):
    (backbone := tmp_path / "backbone").mkdir()
    weights, folders = tmp_path / "weights", []
    for file, content in (
        (weights, "a"),
        (weights, "b"),
        (backbone / "model.safetensors", "c"),
        (weights, "b"),
    ):
        file.write_text(content)
        folders.append(session.converted(str(backbone), [weights], "part", lambda folder: None))
    assert len(set(folders)) == 3 and folders[2] == folders[3]


def test_a_failed_conversion_leaves_nothing_and_names_the_cache(shelf):
    def write(folder):
        (folder / "half.onnx").touch()
        raise OSError("No space left on device")

    with pytest.raises(cc.InputError, match=r"No space left.*CTRLCIC_CACHE"):
        session.converted("tiny", [], "part", write)
    assert not list(shelf.iterdir())


def test_a_model_runs_where_the_cache_cannot_be_made(tiny_run, shelf):
    folder = train_method(tiny_run, "cic")
    shelf.parent.write_text("a file")
    with pytest.warns(UserWarning, match="CTRLCIC_CACHE"):
        captioner = cc.load_captioner(folder, device="cpu")
    assert captioner.prepare(cc.Example(section_text="A text.")).caption()


def test_a_full_cache_drops_what_was_used_longest_ago(shelf, monkeypatch):
    def convert(part):
        return session.converted("tiny", [], part, lambda folder: (folder / "a.onnx").write_bytes(bytes(10)))

    monkeypatch.setattr(session, "KEPT_BYTES", 15)
    old, unused = convert("old"), convert("unused")
    os.utime(old, (1, 1))
    os.utime(unused, (2, 2))
    convert("old")
    assert {convert("new"), old} == set(shelf.iterdir())


def test_a_full_cache_keeps_the_earlier_parts_of_the_model_that_is_loading(shelf, monkeypatch):
    monkeypatch.setattr(session, "KEPT_BYTES", 5)
    parts = [
        session.converted("tiny", [], part, lambda folder: (folder / "a.onnx").write_bytes(bytes(10)))
        for part in ("published", "adapted", "output")
    ]
    assert set(parts) == set(shelf.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["step.weights", "tables.safetensors"])
def test_a_damaged_copy_is_named_and_made_again_once_deleted(tiny_run, shelf, name):
    folder = train_method(tiny_run, "cic")
    cc.load_captioner(folder, device="cpu")
    [step] = shelf.glob(f"*/{name}")
    step.write_bytes(b"")
    with pytest.raises(cc.InputError, match="Delete its folder"):
        cc.load_captioner(folder, device="cpu")
    shutil.rmtree(step.parent)
    assert cc.load_captioner(folder, device="cpu").prepare(cc.Example(section_text="A text.")).caption()


@pytest.mark.slow
def test_the_runtime_is_first_imported_with_its_telemetry_off():
    code = """
import os, sys
from ctrlcic_lib.runtime import layers, t5

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(f"switch: {os.environ.get('ORT_DISABLE_TELEMETRY')}")

sys.meta_path.insert(0, Watch())
layers.Session("any.onnx")
"""
    plain = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert (
        "switch: 1"
        in subprocess.run([sys.executable, "-c", code], env=plain, capture_output=True, text=True).stderr
    )


def test_pytorch_leaves_the_cores_to_the_runtime_and_gets_them_back(trained, astronaut):
    def stop(caption):
        raise KeyboardInterrupt

    before, during = torch.get_num_threads(), set()
    scene = trained("p_ctrl_phrase").prepare(astronaut)
    try:
        torch.set_num_threads(2)
        for on_runtime, threads in ((True, 1), (False, 2)):
            scene.captioner.on_runtime = on_runtime
            with listening(lambda caption: during.add(torch.get_num_threads())):
                scene.caption()
            with listening(stop), pytest.raises(KeyboardInterrupt):
                scene.caption()
            assert (during.pop(), during, torch.get_num_threads()) == (threads, set(), 2)
    finally:
        torch.set_num_threads(before)
