"""Ollama's own protocol, against a stand-in that answers as the real server does."""

import json
from threading import Event

import pytest

from tests.services import Stream
from ulmus import UlmusError
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.hosted import sender
from ulmus.models.spec import ModelSpec

REQUEST = Request("Parent.", "Task.", ("Top.",), chat=True, max_tokens=16_384, temperature=0.5, seed=7)
TOO_LONG = 400, {"error": "the input length exceeds the context length"}
NO_MEMORY = 500, {"error": "model requires more system memory (9.1 GiB) than is available (6.0 GiB)"}


def lines(*events):
    """Split in the middle of lines and of characters."""
    data = "\n".join(json.dumps(event, ensure_ascii=False) for event in events).encode()
    return 200, Stream([data[start : start + 7] for start in range(0, len(data), 7)])


def piece(text="", **fields):
    return {"model": "m:latest", "message": {"role": "assistant", "content": text, **fields}, "done": False}


def last(reason="stop"):
    return piece() | {"done": True, "done_reason": reason, "prompt_eval_count": 28, "eval_count": 3}


@pytest.fixture(autouse=True)
def ollama(service, monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.005)
    monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{service.server_port}")
    service.usual = lines(piece("Yes."), last())


def load(warn=print, **settings):
    return load_model(ModelSpec(**{"name": "ollama:m:latest"} | settings), warn)


def ask(model, request=REQUEST):
    return model.generate([request], Event())[0]


def contexts(service):
    return [call.body["options"]["num_ctx"] for call in service.calls]


def test_a_reply_is_joined_without_its_reasoning_and_is_free(service):
    service.script = [lines(piece(thinking="Hmm."), piece("Ça\u2028"), piece("va."), last("length"))]
    reply = ask(load())
    assert (reply.text, reply.finish, reply.prompt_tokens, reply.tokens) == ("Ça\u2028va.", "length", 28, 3)
    assert reply.dollars == 0
    [call] = service.calls
    assert (call.path, call.body["model"], call.text.strip()) == (
        "/api/chat",
        "m:latest",
        "Task.\nTop.Parent.",
    )
    sampling = {"temperature": 0.5, "seed": 7, "repeat_penalty": 1}
    assert call.body["options"] == {**sampling, "num_predict": 16_384, "num_ctx": 24_576}
    assert call.body["truncate"] is call.body["shift"] is False and "authorization" not in call.headers


@pytest.mark.parametrize(
    ("variable", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8000", "http://127.0.0.1:8000"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("::", "http://[::1]:11434"),
        ('"localhost"', "http://localhost:11434"),
        ("[::1]:99", "http://[::1]:99"),
        ("https://localhost/ollama/", "https://localhost/ollama"),
        ("http://localhost:11434/v1", "http://localhost:11434"),
    ],
)
def test_the_address_is_read_as_ollama_reads_it(monkeypatch, variable, address):
    monkeypatch.setenv("OLLAMA_HOST", variable)
    assert f" at {address}, " in load().route


@pytest.mark.parametrize("variable", ["localhost:port", "ftp://localhost", "[::1"])
def test_a_wrong_address_is_named(monkeypatch, variable):
    monkeypatch.setenv("OLLAMA_HOST", variable)
    with pytest.raises(UlmusError, match="OLLAMA_HOST"):
        load()


def test_the_context_grows_with_the_prompts_and_never_shrinks(service):
    model = load()
    for size in (10, 100, 60_000, 10):
        ask(model, Request("x" * size, chat=True, max_tokens=1000))
    assert contexts(service) == [8192, 8192, 32_768, 32_768]


def test_a_prompt_of_unusually_many_tokens_gets_a_longer_context(service):
    fine = service.usual
    service.usual = lambda call: TOO_LONG if len(call.text) > call.body["options"]["num_ctx"] else fine
    assert ask(load(), Request("1" * 12_000, chat=True)).text == "Yes."
    assert contexts(service) == [8192, 16_384]


def test_a_prompt_over_the_models_own_context_loses_its_inspirations_and_then_fails(service):
    service.usual = TOO_LONG
    assert ask(load()).finish == "too_long"
    assert ["Top." in call.text for call in service.calls] == [True, False]


def test_the_context_shrinks_to_what_the_memory_holds(service):
    fine, model = service.usual, load((warnings := []).append)
    service.usual = lambda call: NO_MEMORY if call.body["options"]["num_ctx"] > 7000 else fine
    assert ask(model).text == ask(model).text == "Yes."
    assert contexts(service) == [24_576, 12_288, 6144, 6144] and "6,144" in warnings[-1]
    service.usual = NO_MEMORY
    with pytest.raises(UlmusError, match="too little memory"):
        ask(model)


def test_a_model_that_has_not_been_fetched_is_named_with_the_command(service):
    service.usual = 404, {"error": "model 'm:latest' not found"}
    with pytest.raises(UlmusError, match="`ollama pull m:latest`"):
        ask(load())


@pytest.mark.parametrize(("effort", "think"), [("none", False), ("minimal", "low"), ("high", "high")])
def test_the_effort_is_sent_as_think(service, effort, think):
    ask(load(reasoning_effort=effort))
    assert service.calls[0].body["think"] == think


def test_a_model_that_cannot_think_is_asked_without(service):
    service.script = [(400, {"error": '"m" does not support thinking'})]
    assert ask(load(reasoning_effort="low")).text == "Yes." and "think" not in service.calls[1].body


@pytest.mark.parametrize("ending", [[{"error": "an error was encountered while running the model"}], []])
def test_a_stream_that_breaks_off_is_asked_for_again(service, ending):
    service.script = [lines(piece("def f("), *ending)]
    assert ask(load()).text == "Yes."


def test_a_text_is_continued_with_no_template(service):
    service.script = [lines({"response": " 1"}, {"response": "", "done": True})]
    assert ask(load(), Request("x =", ends=("\n",))).text == " 1"
    [call] = service.calls
    assert (call.path, call.body["raw"], call.body["options"]["stop"]) == ("/api/generate", True, ["\n"])
