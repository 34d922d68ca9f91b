"""The makers' own SDKs, against a stand-in that does what real services do."""

import email.utils
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.services import KEY, Stream, chat, completion, error, message, nudge
from tests.stand_ins import hosted as hosted_run
from tests.stand_ins import wait_for
from ulmus import UlmusError, open_run
from ulmus.core.errors import Stopped
from ulmus.core.model import Request, Slot
from ulmus.models import load_model
from ulmus.models.hosted import sender
from ulmus.models.spec import ModelSpec

REQUEST = Request(
    "Parent.", "Task.", ("Top.", "Diverse."), chat=True, max_tokens=8000, temperature=0.5, seed=7
)
FINE = {"openai": chat("Yes."), "cohere": chat("Yes."), "anthropic": message("Yes.")}
VARIABLES = {"openai": "OPENAI_API_KEY", "cohere": "CO_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
each_kind = pytest.mark.parametrize("kind", FINE)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.005)


def load(service, kind="openai", name="m", warn=print, **settings):
    service.usual = FINE[kind]
    return load_model(ModelSpec(name=f"{kind}:{name}@{service.url}", **settings), warn)


def ask(model, request=REQUEST, cancel=None):
    return model.generate([request], cancel or threading.Event())[0]


@each_kind
def test_the_key_comes_from_the_providers_usual_variable(service, monkeypatch, kind):
    for other, variable in VARIABLES.items():
        monkeypatch.setenv(variable, f" {KEY}-{other}\r\n")
    reply = ask(load(service, kind))
    assert (reply.text, reply.finish, reply.prompt_tokens, reply.tokens) == ("Yes.", "stop", 100, 20)
    [call] = service.calls
    assert call.path == ("/v1/messages" if kind == "anthropic" else "/v1/chat/completions")
    assert call.headers.get("x-api-key", call.headers.get("authorization")).split()[-1] == f"{KEY}-{kind}"
    assert call.text.strip() == "Task.\nTop.Diverse.Parent."


def test_cohere_is_sent_only_parameters_that_it_documents(service):
    model = load(service, "cohere")
    ask(model), ask(model, Request("x =", ends=("\n",), top_p=0.9))
    allowed = {"model", "messages", "max_tokens", "temperature", "top_p", "seed", "stop", "reasoning_effort"}
    assert all(
        call.body.keys() <= {*allowed, "stream"} and call.path.endswith("/chat/completions")
        for call in service.calls
    )


def test_anthropic_gets_cache_marks_and_its_cached_tokens_are_priced(service):
    model = load(service, "anthropic", "claude-sonnet-4-5", reasoning_effort="Low")
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "x"}
    service.script = [
        message(thinking, "Yes.", cache_read_input_tokens=1000, cache_creation_input_tokens=200)
    ]
    reply = ask(model)
    assert (reply.text, reply.prompt_tokens, reply.cached_tokens) == ("Yes.", 1300, 1000)
    assert reply.dollars == pytest.approx((100 * 3 + 1000 * 0.3 + 200 * 3.75 + 20 * 15) / 1e6)
    body = service.calls[0].body
    assert ["cache_control" in part for part in body["system"] + body["messages"][0]["content"]] == [1, 1, 0]
    assert body["output_config"] == {"effort": "low"} and "anthropic-version" in service.calls[0].headers


def test_a_price_comes_from_the_list_or_from_the_user(service):
    assert ask(load(service, name="gpt-4o-mini")).dollars == pytest.approx((100 * 0.15 + 20 * 0.6) / 1e6)
    assert ask(load(service, name="unheard-of")).dollars is None
    service.script = [chat("Yes.", cached=40)]
    assert ask(load(service, price="2, 10, 1")).dollars == pytest.approx((60 * 2 + 20 * 10 + 40) / 1e6)


@each_kind
@pytest.mark.parametrize(
    "fault",
    [
        error(429, "Too many tokens, please wait"),
        error(500),
        error(529),
        (502, "<h1>Bad</h1>"),
        (200, "?"),
        None,
    ],
    ids=str,
)
def test_a_passing_fault_is_waited_out(service, kind, fault):
    service.script = [fault, fault]
    assert ask(load(service, kind)).text == "Yes."
    assert len(service.calls) == 3


def test_a_failure_that_comes_with_status_200_is_tried_again(service):
    service.script = [(200, {"error": {"code": 502, "message": "upstream"}}), (200, {"choices": []})]
    assert ask(load(service)).text == "Yes."


@pytest.mark.parametrize("header", ["Retry-After", "retry-after-ms", "date"])
def test_retry_after_is_obeyed(service, header):
    model = load(service)
    date = email.utils.formatdate(time.time() + 2.5, usegmt=True)
    headers = {"Retry-After": {"Retry-After": 0.4}, "retry-after-ms": {"retry-after-ms": 400}}
    service.script = [error(429, headers=headers.get(header, {"Retry-After": date}))]
    ask(model)
    assert service.calls[1].at - service.calls[0].at >= 0.4


def test_a_pause_of_hours_stops_the_run_at_once(service):
    service.script = [error(429, headers={"Retry-After": 7200})]
    with pytest.raises(UlmusError, match="pause of 7200 s"):
        ask(load(service))


def test_an_outage_is_waited_for_and_then_ends_the_run(service):
    model = load(service, patience=0.3)
    service.usual = error(503, "maintenance")
    with pytest.raises(UlmusError, match=r"maintenance.*finished work is saved"):
        ask(model)
    assert len(service.calls) > 2


def test_prompts_that_fail_while_later_ones_pass_are_given_up(service):
    model = load(service, patience=0.5)
    service.usual = lambda call: error(500) if "Cursed" in call.text else chat("Yes.")
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda n: ask(model, Request("Cursed", chat=True, seed=n)), range(2))
        wait_for(lambda: len(service.calls) > 6)
        ask(model)
        assert [reply.finish for reply in replies] == ["refused"] * 2


def test_an_address_that_nobody_listens_at_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(UlmusError, match=url):
            ask(load_model(ModelSpec(name="openai:m", api_base=url, patience=0.1)))


def test_a_reply_that_never_comes_is_asked_for_again(service):
    service.script = [lambda call: time.sleep(2)]
    assert ask(load(service, request_timeout=0.3)).text == "Yes."


def test_closing_the_run_ends_the_waiting(service):
    model, cancel = load(service), threading.Event()
    service.script = [lambda call: cancel.set() or error(429, headers={"Retry-After": 100})]
    with pytest.raises(Stopped):
        ask(model, cancel=cancel)


@each_kind
@pytest.mark.parametrize(
    "fault", [error(401, f"Incorrect key: {KEY}"), error(400, "API key not valid")], ids=["401", "400"]
)
def test_a_wrong_key_is_not_tried_twice_and_its_variable_is_named(service, monkeypatch, kind, fault):
    monkeypatch.setenv("MY_KEY", KEY)
    service.script = [fault]
    with pytest.raises(UlmusError, match="MY_KEY") as caught:
        ask(load(service, kind, api_key_env="MY_KEY"))
    assert len(service.calls) == 1 and KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "credit"),
        (error(400, "Your credit balance is too low"), "credit"),
        (error(402), "credit"),
        (error(404, "The model `m` does not exist"), "model's name"),
        (error(400, "something else"), "something else"),
    ],
)
def test_a_broken_setup_stops_at_once(service, fault, advice):
    service.script = [fault]
    with pytest.raises(UlmusError, match=advice):
        ask(load(service))
    assert len(service.calls) == 1


@pytest.mark.parametrize(
    ("kind", "answer", "finish"),
    [
        ("openai", chat(None, refusal="I cannot."), "refused"),
        ("openai", chat("", "content_filter"), "refused"),
        ("openai", error(400, "It was flagged", code="invalid_prompt"), "refused"),
        ("anthropic", message(stop="refusal"), "refused"),
        ("openai", chat("def f(", "length"), "length"),
        ("anthropic", message("def f(", stop="max_tokens"), "length"),
        ("openai", chat(None, reasoning_content="Hmm."), "stop"),
        ("anthropic", message(), "stop"),
    ],
)
def test_refusals_and_empty_or_cut_off_replies_are_data(service, kind, answer, finish):
    service.script = [answer]
    reply = ask(load(service, kind))
    assert reply.finish == finish and len(service.calls) == 1
    assert finish != "stop" or reply.text == ""


def test_parameters_that_a_model_rejects_are_learned_once(service):
    def reasoning_model(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if "temperature" in call.body:
            return error(400, "Only the default (1) value is supported.", param="temperature")
        if call.body["max_completion_tokens"] > 4096:
            return error(400, "max_tokens is too large: 8000. This model supports at most 4096.")
        return chat("Yes.")

    model = load(service, warn=(warnings := []).append, reasoning_effort="high")
    service.usual = reasoning_model
    assert ask(model).text == ask(model).text == "Yes."
    assert len(service.calls) == 5 and service.calls[-1].body["reasoning_effort"] == "high"
    assert len(warnings) == 2 and "temperature" in warnings[0] and "4096" in warnings[1]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("openai", error(400, "Your input exceeds the context window", code="context_length_exceeded")),
        ("openai", error(400, "the request exceeds the available context size, try increasing it")),
        ("anthropic", error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("cohere", error(400, "too many tokens: size limit exceeded by 10 tokens")),
    ],
)
def test_a_prompt_that_is_too_long_loses_its_inspirations_first(service, kind, fault):
    model = load(service, kind)
    service.script = [fault]
    assert ask(model).text == "Yes."
    assert "Top." not in service.calls[1].text and "Parent." in service.calls[1].text
    service.usual = fault
    assert ask(model).finish == "too_long"


def test_a_text_is_continued_by_plain_completion(service):
    model = load(service)
    service.script = [completion(" 1\ndef g"), completion(" 42)")]
    assert ask(model, Request("return", stop=(r"\n\S",), ends=("\ndef",))).text == " 1"
    assert ask(model, Request("a = 1\n", form=("b = f(1, ", Slot(".*"), ")\n"))).text == "b = f(1, 42)\n"
    assert [(call.path, call.body["stop"]) for call in service.calls] == [
        ("/v1/completions", ["\ndef"]),
        ("/v1/completions", ["\n"]),
    ]


def test_a_model_that_only_chats_is_asked_to_continue(service):
    model = load(service)
    service.script = [error(404, "This is a chat model"), chat("<think>So.</think>```python\nx = 1\n```")]
    assert ask(model, Request("x =")).text == " 1"
    assert service.calls[1].path == "/v1/chat/completions"


def test_hundreds_of_requests_are_in_flight_at_once(service):
    model, all_there = load(service), threading.Barrier(256, timeout=60)
    service.usual = lambda call: (all_there.wait(), chat("Yes."))[1]
    with ThreadPoolExecutor(256) as pool:
        assert {reply.text for reply in pool.map(lambda _: ask(model), range(256))} == {"Yes."}
    assert len(service.calls) == 256


def test_an_overloaded_service_is_pressed_less(service):
    model, room = load(service), threading.Semaphore(2)

    def narrow(call):
        if not room.acquire(blocking=False):
            return error(429)
        time.sleep(0.02)
        room.release()
        return chat("Yes.")

    service.usual = narrow
    with ThreadPoolExecutor(32) as pool:
        assert {reply.text for reply in pool.map(lambda _: ask(model), range(64))} == {"Yes."}
    assert len(service.calls) < 64 * 2


@each_kind
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (error(429, "None remain.", type="insufficient_quota"), "no credit left"),
        (error(429, "Quota exceeded for metric: requests, limit: 0\nPlease retry in 3s."), "no quota for"),
        (error(429, "Rate limit exceeded: free-models-per-day"), "is used up"),
        (error(402, "Use fewer max_tokens. You can only afford 3010"), "only 3010 tokens.*--max-tokens"),
        (error(410, "Gone"), "retired"),
    ],
)
def test_what_will_not_pass_stops_at_once_with_its_cause(service, kind, fault, cause):
    service.script = [fault]
    with pytest.raises(UlmusError, match=cause):
        ask(load(service, kind))
    assert len(service.calls) == 1


def test_a_delay_in_the_body_is_obeyed(service):
    service.script = [(429, [{"error": {"message": "Quota exceeded, limit: 10\nPlease retry in 0.4s."}}])]
    assert ask(load(service)).text == "Yes."
    assert service.calls[1].at - service.calls[0].at >= 0.4


FULL = error(500, "Context size has been exceeded.", code=500)
FULL_IN_A_STREAM = 200, Stream([{"choices": [{"delta": {"content": "def"}}]}, {"error": FULL[1]["error"]}])


@pytest.mark.parametrize("fault", [FULL, FULL_IN_A_STREAM, error(402, "Retry after in-flight requests")])
def test_what_requests_use_up_together_is_waited_out_with_fewer_in_flight(service, fault):
    model, inside = load(service, patience=None if fault[0] == 402 else 0), []

    def shared(call):
        inside.append(call)
        time.sleep(0.01)
        is_crowded = len(inside) > 2
        inside.remove(call)
        return fault if is_crowded else chat("Yes.")

    service.usual = shared
    with ThreadPoolExecutor(16) as pool:
        assert {reply.text for reply in pool.map(lambda _: ask(model), range(32))} == {"Yes."}
    assert 32 < len(service.calls) < 32 * 8


@pytest.mark.parametrize("fault", [FULL, FULL_IN_A_STREAM])
def test_a_request_that_overflows_the_cache_alone_loses_its_inspirations_and_then_fails(service, fault):
    model = load(service)
    service.usual = lambda call: fault if "Huge" in call.text else chat("Yes.")
    requests = [Request("Huge", chat=True), Request("Small", background=("Huge",), chat=True), *[REQUEST] * 6]
    with ThreadPoolExecutor(4) as pool:
        finishes = [reply.finish for reply in pool.map(lambda one: ask(model, one), requests)]
    assert finishes == ["too_long", *["stop"] * 7]


def test_a_reply_gets_the_room_that_the_context_leaves(service):
    words = "The maximum context length is 8192 tokens. You requested 9000 (1000 in the messages, 8000 in "
    service.script = [error(400, words + "the completion)")]
    assert ask(load(service)).text == "Yes."
    assert 7100 < service.calls[1].body["max_tokens"] <= 7192 and "Top." in service.calls[1].text


def test_a_server_that_cuts_the_prompt_stops_the_run_and_its_reply_is_counted(service):
    status, answer = chat("Yes.")
    service.usual = status, answer | {"usage": {"prompt_tokens": 4096, "completion_tokens": 20}}
    settings = {"description": "Make it large. " * 2000, "price": "1,1", "window": 1}
    with pytest.raises(UlmusError, match=r"cut it to 4,096 tokens.*ollama:NAME"):
        hosted_run(service, **settings)
    counted = open_run("run").summary()["spend"]["unanswered"]
    assert len(service.calls) == counted["requests"] == 1 and counted["dollars"] >= 4116e-6
    service.usual = nudge
    assert hosted_run(service, **settings).summary()["valid"] >= 10
