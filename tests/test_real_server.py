"""The chat client against llama.cpp's server. What the small model says is not tested, only that it is understood."""

import pytest
from llama_server import PROGRAM, convert, llama_server

import ctrlcic_lib as cc
from ctrlcic_lib.evaluation.judge.criteria import Pair
from ctrlcic_lib.evaluation.judge.remote import RemoteJudge
from ctrlcic_lib.models.remote.captioner import Captions, RemoteCaptioner
from ctrlcic_lib.models.remote.client import ChatClient
from ctrlcic_lib.models.remote.messages import Question

pytestmark = pytest.mark.skipif(not PROGRAM, reason="llama-server, of llama.cpp, is not on the PATH.")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text, vision = convert(tmp_path_factory.mktemp("gguf"))
    # Without the penalty, so small a model repeats one item of a list to the end of its budget.
    yield ["--model", text, "--ctx-size", "1280", "--frequency-penalty", "1.5"], vision
    text.unlink()
    vision.unlink()


@pytest.fixture
def cat():
    return cc.Example(cc.read_corpus("sample")[1].image, "A tabby is a cat with stripes.", "Tabby cat")


def test_the_captioner_and_the_judge_are_answered_and_a_long_prompt_costs_only_itself(model, cat, tmp_path):
    options, vision = model
    with llama_server(tmp_path / "log", *options, "--mmproj", vision) as url:
        client = ChatClient(url, "smolvlm", tmp_path / "replies", concurrency=1, max_tokens=300)
        [reply] = client.ask([Question("Caption it.", {"text": "word " * 2000})], Captions)
        assert reply.failure == "too long"
        assert RemoteCaptioner(client, described=False).prepare(cat).caption(["stripes"])
        pair = Pair("ours", cat, cat.locate("stripes"), "A cat with stripes", "A cat")
        [(ours, theirs)] = RemoteJudge(client).mark([(pair, False)])
    assert ours.keys() == theirs.keys() == {"CR", "HR", "IC", "OQ"}
    assert client.allowance.used["requests"] == 3 and not client.allowance.used["schema_fallbacks"]


def test_a_server_that_takes_no_images_is_asked_once(model, cat, tmp_path):
    with llama_server(tmp_path / "log", *model[0]) as url:
        client = ChatClient(url, "smolvlm", tmp_path / "replies", concurrency=1)
        with pytest.raises(cc.InputError, match="a model that takes images"):
            RemoteCaptioner(client, described=False).prepare(cat).caption()
    assert client.allowance.used["requests"] == 1
