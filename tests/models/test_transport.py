"""One request over HTTP: streams, silence, limits, redirects, proxies and certificates."""

import itertools
import json
import socket
import ssl
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.services import KEY, Service, Stream, chat, error, events, message, response
from ulmus import UlmusError
from ulmus.models.hosted import anthropic_api, chat_completions, responses, transport
from ulmus.models.hosted.faults import Fault, Kind
from ulmus.models.hosted.transport import Transport, reading

TEXT = "def f():\r\n    return 'é\u2028😀'\n\ndata: [DONE]\n"
PROTOCOLS = {
    "chat": (chat_completions, chat(TEXT)[1]),
    "responses": (responses, response(TEXT)[1]),
    "messages": (anthropic_api, message(TEXT)[1]),
}
each_protocol = pytest.mark.parametrize(("protocol", "whole"), PROTOCOLS.values(), ids=PROTOCOLS)


def answer(url, protocol=chat_completions, timeout=20):
    with reading("an answer"):
        sender = Transport(url, {"Authorization": f"Bearer {KEY}"})
        return protocol.read(sender.post("/route", {}, timeout, protocol.join))


def fault(service, given, protocol=chat_completions, timeout=20):
    service.usual = given
    with pytest.raises(Fault) as caught:
        answer(service.url, protocol, timeout)
    return caught.value


def encoded(whole, end="\n"):
    lines = (one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in events(whole))
    return "".join(f"data: {line}{end}{end}" for line in lines).encode()


@each_protocol
@pytest.mark.parametrize("label", ["text/event-stream", "application/json", "text/plain; charset=latin-1"])
def test_a_stream_and_a_plain_answer_read_alike_however_they_are_labelled(service, protocol, whole, label):
    plain = Stream([b"\n  \n", json.dumps(whole).encode()])  # OpenRouter keeps a connection alive so
    service.script = [(200, content, {"Content-Type": label}) for content in (plain, Stream(events(whole)))]
    first, second = answer(service.url, protocol), answer(service.url, protocol)
    assert (first.text, first.prompt_tokens, first.tokens) == (second.text, 100, 20) == (TEXT, 100, 20)
    assert (second.prompt_tokens, second.tokens, second.finish) == (100, 20, "stop")


@each_protocol
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(size=st.integers(1, 40), end=st.sampled_from(["\n", "\r\n", "\r"]), ends_bare=st.booleans())
def test_a_stream_may_be_split_anywhere(service, protocol, whole, size, end, ends_bare):
    data = f": wait{end}{end}".encode() + encoded(whole, end)
    data = data.rstrip() if ends_bare else data
    service.usual = 200, Stream([data[at : at + size] for at in range(0, len(data), size)])
    assert answer(service.url, protocol).text == TEXT


@each_protocol
@pytest.mark.parametrize("ending", [[], [None], [b'data: {"type": "con']], ids=["closed", "lost", "torn"])
def test_a_stream_that_ends_early_is_never_a_short_reply(service, protocol, whole, ending):
    steps = events(whole)
    needed = len(steps) - 2 * (protocol is chat_completions)  # its reply is whole before the usage comes
    for count in {0, 1, needed // 2, needed - 1}:
        failed = fault(service, (200, Stream([*steps[:count], *ending])), protocol)
        assert failed.kind == Kind.DOWN and failed.may_be_billed


def test_a_gateways_own_last_event_does_not_make_a_cut_stream_whole(service):
    steps = events(chat(TEXT)[1])
    assert fault(service, (200, Stream([*steps[:3], "[DONE]"]))).may_be_billed
    counted = [{**step, "usage": {"completion_tokens": 1}} for step in steps[:3]]  # as Gemini's are
    assert fault(service, (200, Stream([*counted, "[DONE]"]))).may_be_billed
    steps = events(message(TEXT)[1])
    assert fault(service, (200, Stream([*steps[:4], steps[-1]])), anthropic_api).may_be_billed


@each_protocol
def test_a_timeout_means_silence_and_not_slowness(service, protocol, whole):
    steps = events(whole)
    service.usual = 200, Stream([*steps[:2], *[0.1, b": thinking\n\n"] * 7, *steps[2:]])
    assert answer(service.url, protocol, timeout=0.6).text == TEXT
    failed = fault(service, (200, Stream([*steps[:2], 2, *steps[2:]])), protocol, timeout=0.1)
    assert failed.timed_out and failed.may_be_billed and "request_timeout" in failed.message


@pytest.mark.parametrize("beat", [b": processing\n\n", {"type": "ping"}, b" "], ids=str)
def test_keep_alives_alone_do_not_hold_a_request_for_ever(service, monkeypatch, beat):
    monkeypatch.setattr(transport, "LONGEST_IDLE", 0)
    failed = fault(service, (200, Stream([beat, 0.02] * 500)), anthropic_api, timeout=0.5)
    assert failed.timed_out and "keep-alives" in failed.message


@pytest.mark.parametrize(
    ("first", "more"),
    [(b'{"text": "', b"x" * 1000), (b"data: ", b"x" * 1000), (b":\n", events(chat("x")[1])[1])],
    ids=["plain", "one event", "many events"],
)
def test_an_endless_answer_is_given_up(service, monkeypatch, first, more):
    monkeypatch.setattr(transport, "LARGEST", 10_000)
    monkeypatch.setattr(transport, "LARGEST_STREAM", 50_000)
    failed = fault(service, (200, Stream(itertools.chain([first], itertools.repeat(more)))))
    assert failed.may_be_billed and ("was over" in failed.message or "limit" in failed.message)


@pytest.mark.parametrize(
    ("protocol", "event", "kind"),
    [
        ("chat", {"error": {"code": 429, "message": "slow down"}}, Kind.BUSY),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "error", "error": {"code": 502}}]}, Kind.DOWN),
        ("chat", {"object": "error", "code": 400, "message": "maximum context length is 9"}, Kind.TOO_LONG),
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Full"}}, Kind.BUSY),
        ("responses", {"type": "error", "code": "rate_limit_exceeded", "message": "Wait"}, Kind.BUSY),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "No"}, Kind.TOO_LONG),
        (
            "responses",
            {"type": "error", "error": {"code": "insufficient_quota", "message": "No"}},
            Kind.ACCOUNT,
        ),
        (
            "responses",
            {
                "type": "response.failed",
                "response": {"status": "failed", "error": {"code": "server_error", "message": "Oops"}},
            },
            Kind.DOWN,
        ),
    ],
)
def test_an_error_in_a_stream_may_be_billed_once_the_model_has_begun(service, protocol, event, kind):
    protocol, whole = PROTOCOLS[protocol]
    early, late = (fault(service, (200, Stream([*events(whole)[:n], event])), protocol) for n in (1, 4))
    assert (early.kind, early.may_be_billed) == (kind, False)
    assert (late.kind, late.may_be_billed) == (kind, True)


@pytest.mark.parametrize(
    ("given", "is_billed"),
    [
        (error(429), False),
        (error(500), False),
        ((400, ""), False),
        ((504, "<h1>Timeout</h1>"), True),
        ((524, "A timeout occurred"), True),
        ((200, "<html>"), True),
        ((200, []), True),
        ((200, {"choices": [{"message": {"content": 5}}]}), True),
        (None, True),
    ],
    ids=str,
)
def test_a_fault_says_whether_the_work_may_have_been_done(service, given, is_billed):
    failed = fault(service, given)
    assert failed.may_be_billed == is_billed and failed.message and len(service.calls) == 1


def test_a_request_that_reached_nobody_is_not_billed():
    with socket.socket() as unused, pytest.raises(Fault, match="no connection") as caught:
        unused.bind(("127.0.0.1", 0))
        answer(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert not (caught.value.may_be_billed or caught.value.timed_out)


@pytest.mark.parametrize("status", [301, 303, 307, 308])
def test_a_redirect_is_named_and_not_followed(service, status):
    with Service() as other:
        failed = fault(service, (status, "", {"Location": other.url}))
        assert failed.kind == Kind.MISSING and other.url in failed.message and not other.calls


def test_the_environments_proxy_is_used_unless_it_exempts_the_host(service, monkeypatch):
    with Service() as proxy:
        proxy.usual, service.usual = chat("By proxy."), chat("Direct.")
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        assert answer(service.url).text == "By proxy." and proxy.calls[0].path == f"{service.url}/route"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert answer(service.url).text == "Direct."


def test_a_certificate_is_trusted_only_if_the_environment_names_it(monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = ["-subj", "/CN=stand-in", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    with Service() as service:
        service.socket, service.usual = context.wrap_socket(service.socket, server_side=True), chat("Yes.")
        url = service.url.replace("http", "https")
        with pytest.raises(Fault, match="CERTIFICATE") as caught:
            answer(url)
        assert not (service.calls or caught.value.may_be_billed)
        monkeypatch.setenv("SSL_CERT_FILE", "cert")
        assert answer(url).text == "Yes."


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "missing"), ("HTTPS_PROXY", "ftp://localhost")]
)
def test_a_broken_setting_for_connections_is_named(service, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(UlmusError, match=name):
        Transport(service.url, {})


def test_no_sdk_is_imported():
    code = "import sys, ulmus.models.hosted.providers; print({'openai', 'anthropic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
