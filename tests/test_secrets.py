"""Passwords, tokens and keys reach no file and no message."""

import json
import traceback

import pytest
from chat_server import chat_server, completion, error

import ctrlcic_lib as cc
from ctrlcic_lib.core.addresses import without_secrets
from ctrlcic_lib.core.storage import write_versioned
from ctrlcic_lib.workspace.cli import main
from ctrlcic_lib.workspace.config import check_params
from ctrlcic_lib.workspace.notebook import read_parameters
from ctrlcic_lib.workspace.report import write_part
from ctrlcic_lib.workspace.run import Run

ADDRESSES = [
    "http://me:hunter2@127.0.0.1/v1",
    "HTTPS://hunter2@127.0.0.1/v1",
    "http://me:a@hunter2/b#c@127.0.0.1/v1",
    "http://me:a/hunter2@127.0.0.1/v1",
    "http://127.0.0.1/v1?access_token=hunter2",
]


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("name", ["api_url", "wikipedia_api", "contact", "corpus", "pretrained", "epochs"])
def test_a_parameter_with_a_secret_is_refused_and_not_repeated(name, address, tmp_path, capsys):
    (tmp_path / "p.yaml").write_text("seed: 0")
    assert main(["run", str(tmp_path / "p.yaml"), "--out", str(tmp_path / "run"), "-p", name, address]) == 1
    said = "".join(capsys.readouterr())
    assert name in said and "hunter2" not in said and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "text",
    [
        "you@example.org",
        "http://127.0.0.1:8000/logo@2x.png",
        "http://[::1]:8000/logo@2x.png",
        "https://example.org/index.php?title=Monkey&oldid=7&author=me",
        "C:/Users/me@work/corpus.csv",
    ],
)
def test_what_holds_no_secret_is_left_whole(text):
    assert without_secrets(text) == text and check_params({"contact": text}).contact == text


def test_a_password_that_a_stored_manifest_holds_goes_no_further(tmp_path):
    write_versioned(tmp_path / "manifest.json", {"parameters": {"wikipedia_api": ADDRESSES[0]}})
    run = Run(read_parameters({"In": ["# Parameters.\nrun_dir = 0"], "run_dir": str(tmp_path)}))
    assert run.params.wikipedia_api == "http://127.0.0.1/v1"
    assert "hunter2" not in write_part(run, "05_part", "Part", {}).read_text(encoding="utf-8")
    run.record_start(with_device=False)
    assert "hunter2" not in (tmp_path / "manifest.json").read_text(encoding="utf-8")


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("CTRLCIC_CACHE", str(tmp_path))
    with chat_server() as running:
        yield running


def caption(server):
    return cc.load_captioner("remote:m", api_url=server.url).prepare(cc.Example(page_title="Fox")).caption()


@pytest.mark.parametrize("key", ["zq", "otter", "pw4711x", "zq\\7'\"zq", "zq7é"])
def test_a_key_of_any_length_is_in_no_error(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.answer = lambda request: error(401, message=f"Not with {server.keys[-1]} (key={key}).")
    with pytest.raises(cc.InputError, match="OPENAI_API_KEY") as raised:
        caption(server)
    assert key[:4].partition("\\")[0] not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(("key", "expected"), [("pw4711x", "A [key] at sea"), ("llama", "A llama at sea")])
def test_an_echoed_key_is_not_cached_but_a_placeholder_spoils_no_caption(
    server, monkeypatch, tmp_path, key, expected
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server.script = [completion({"captions": [f"A {key} at sea"]})]
    assert caption(server) == expected
    [file] = tmp_path.glob("replies/*.json")
    assert json.loads(json.loads(file.read_bytes())["text"]) == {"captions": [expected]}
