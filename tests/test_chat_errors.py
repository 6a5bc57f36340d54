"""Refusals in the words of the servers that send them."""

import pytest
from chat_server import chat_server, completion, error

import ctrlcic_lib as cc
from ctrlcic_lib.models.remote.captioner import Captions
from ctrlcic_lib.models.remote.client import ChatClient
from ctrlcic_lib.models.remote.messages import Question

FINE = completion({"captions": ["A fox"]})


@pytest.fixture
def server():
    with chat_server() as running:
        running.answer = lambda request: FINE
        yield running


@pytest.fixture
def ask(server, tmp_path):
    client = ChatClient(server.url, "some-model", tmp_path, concurrency=1)
    return lambda *texts: [r.failure for r in client.ask([Question(text, {}) for text in texts], Captions)]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "context_length_exceeded"),
        error(
            400,
            400,
            "request (3126 tokens) exceeds the available context size (2048 tokens), try increasing it",
        ),
        (
            400,
            {
                "object": "error",
                "code": 400,
                "message": "This model's maximum context length is 16384 tokens.",
            },
        ),
        error(400, 400, "The decoder prompt (length 9000) is longer than the maximum model length of 4096."),
    ],
)
def test_a_long_prompt_costs_only_itself_and_is_asked_again_later(server, ask, refusal):
    server.script = [refusal]
    assert ask("long", "short") == ["too long", None]
    assert ask("long", "short") == [None, None]
    assert [request["response_format"]["type"] for request in server.requests] == ["json_schema"] * 3


def test_a_refusal_that_plain_json_does_not_cure_leaves_schemas_on(server, ask):
    server.script = [error(400), error(400)]
    with pytest.raises(cc.InputError):
        ask("first")
    assert ask("second") == [None] and server.requests[-1]["response_format"]["type"] == "json_schema"


def test_a_refused_image_is_not_tried_again(server, ask):
    server.script = [
        error(500, 500, "image input is not supported - hint: you may need to provide the mmproj")
    ]
    with pytest.raises(cc.InputError, match="takes images"):
        ask("first")
    assert len(server.requests) == 1


def test_a_reasoning_model_gets_the_settings_that_it_takes(server, ask):
    refusals = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model.",
        "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
    }
    server.answer = lambda request: next(
        (error(400, None, refusals[n]) for n in refusals if n in request), FINE
    )
    with pytest.warns(UserWarning, match="temperature"):
        assert ask("first", "second") == [None, None]
    last = server.requests[-1]
    assert (len(server.requests), last["max_completion_tokens"]) == (4, 2048)
    assert last["response_format"]["type"] == "json_schema"


def test_a_loaded_captioner_takes_the_settings_that_errors_advise(server, monkeypatch, tmp_path):
    monkeypatch.setenv("CTRLCIC_CACHE", str(tmp_path))
    captioner = cc.load_captioner("remote:m", api_url=server.url, api_max_tokens=99, api_temperature=None)
    assert captioner.prepare(cc.Example(section_text="Foxes.")).caption() == "A fox"
    assert server.requests[0]["max_tokens"] == 99 and "temperature" not in server.requests[0]
    with pytest.raises(cc.InputError, match="api_max_tokens"):
        cc.load_captioner("remote:m", api_url=server.url, api_max_tokens=-1)
    with pytest.raises(cc.InputError, match="Leave api_max_tokens out"):
        cc.load_captioner("copy", api_max_tokens=99)
