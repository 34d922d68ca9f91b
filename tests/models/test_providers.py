"""Each kind of service: the manual's commands, addresses, keys and prices. Nothing leaves loopback."""

import re
import shlex
import threading
from pathlib import Path

import httpx2
import pytest
from typer.testing import CliRunner

import ulmus
from tests.services import KEY, completion, in_kind, nudge
from tests.stand_ins import ROOT
from ulmus.cli.commands import app
from ulmus.core import secrets
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.hosted.providers import PROVIDERS
from ulmus.models.spec import ModelSpec
from ulmus.run.approvals import Approvals
from ulmus.sandbox.evaluator.model_keys import known_keys

TASK = 'seeds = ["def f():\\n    return 1.0\\n"]\ndef score(p): return -abs(p.call("f") - 5)\n'
AZURE = "https://mine.openai.azure.com"
RUNTIME, MANTLE = (
    "https://bedrock-runtime.us-east-1.amazonaws.com",
    "https://bedrock-mantle.us-east-1.api.aws",
)
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
PLACES = {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/", "AWS_REGION": "us-east-1"}
BODY = "a1B2c3D4e5F6" * 10
# By the manual's name for a service: where its documents say to post.
URLS = {
    "OpenAI": "https://api.openai.com/v1/responses",
    "Anthropic": "https://api.anthropic.com/v1/messages",
    "Gemini": f"{GEMINI}/chat/completions",
    "OpenRouter": "https://openrouter.ai/api/v1/chat/completions",
    "Azure": f"{AZURE}/openai/v1/responses",
    "Bedrock": f"{RUNTIME}/anthropic/v1/messages",
    "Cohere": "https://api.cohere.ai/compatibility/v1/chat/completions",
    "Ollama": "http://127.0.0.1:11434/api/chat",
    "vLLM": "http://localhost:8000/v1/chat/completions",
    "llama.cpp": "http://localhost:8080/v1/chat/completions",
    "Any other with OpenAI's protocol": "https://api.mistral.ai/v1/chat/completions",
}
ROW = r"(?m)^\| \[?([^]|]+?)(?:\]\S+)? \| `ulmus (run [^`]+)` \|(.*)\|$"
COMMANDS = {name: rest for name, *rest in re.findall(ROW, (ROOT / "docs/models.md").read_text())}


@pytest.fixture(autouse=True)
def urls(service, monkeypatch):
    """Every request goes to the stand-in. This lists where each was addressed to."""
    addressed, handle = [], httpx2.HTTPTransport.handle_request

    def diverted(self, request):
        addressed.append(str(request.url))
        request.url = httpx2.URL(service.url).copy_with(path=request.url.path)
        return handle(self, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", diverted)
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    service.usual = lambda call: in_kind(call, "Yes.")
    return addressed


@pytest.fixture
def places(monkeypatch):
    for name, value in PLACES.items():
        monkeypatch.setenv(name, value)


def ask(spec, chat=True, role="judge"):
    model = load_model(ModelSpec.model_validate(spec) if isinstance(spec, str | dict) else spec, role=role)
    return model.generate([Request("Hello.", chat=chat)], threading.Event())[0]


def key_in(call):
    return call.headers.get("x-api-key") or call.headers.get("authorization", "none").removeprefix("Bearer ")


def nudge_for_ollama(call):
    message = nudge(call)[1]["choices"][0]["message"]
    return 200, {"message": message, "done": True, "prompt_eval_count": 100, "eval_count": 20}


def test_the_manual_has_a_command_for_every_service():
    kinds = {re.search(r"--model (\w+):", command)[1] for command, _ in COMMANDS.values()}
    assert COMMANDS.keys() == URLS.keys() and kinds >= PROVIDERS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", URLS)
def test_the_manuals_command_makes_a_run(service, urls, monkeypatch, name):
    command, variables = COMMANDS[name]
    for variable in re.findall(r"\w+", variables):
        monkeypatch.setenv(variable, PLACES.get(variable, KEY))
    Path("task.py").write_text(TASK)
    service.usual = nudge_for_ollama if name == "Ollama" else nudge
    done = CliRunner().invoke(app, [*shlex.split(command), "--budget", "1", "--workers", "1", "--out", "run"])
    assert done.exit_code == 0, done.exception
    run, is_sold = ulmus.open_run("run"), bool(variables.strip())
    assert [child.status for child in run.individuals()] == ["ok", "ok"]
    assert set(urls) == {URLS[name]} and (name == "Ollama" or service.calls[0].body["stream"])
    assert set(map(key_in, service.calls)) == {KEY if is_sold else "none"}
    assert (run.summary()["spend"]["dollars"] > 0) == is_sold


@pytest.mark.parametrize(
    ("spec", "url"),
    [
        ("azure:claude-sonnet-5-5", f"{AZURE}/anthropic/v1/messages"),
        (f"azure:m@{AZURE}/openai/v1/", f"{AZURE}/openai/v1/responses"),
        (f"azure:m@{AZURE}/openai/deployments/m/chat/completions", f"{AZURE}/openai/v1/responses"),
        (f"azure:m@{AZURE}/api/projects/mine", f"{AZURE}/openai/v1/responses"),
        ("azure:m@https://gateway.test/team", "https://gateway.test/team/openai/v1/responses"),
        ("bedrock:global.openai.gpt-6-luna", f"{RUNTIME}/openai/v1/responses"),
        ("bedrock:openai.gpt-oss-120b-1:0", f"{RUNTIME}/openai/v1/chat/completions"),
        ("bedrock:qwen.qwen3-coder-next", f"{RUNTIME}/openai/v1/chat/completions"),
        ("bedrock:anthropic.claude-sonnet-5", f"{MANTLE}/anthropic/v1/messages"),
        ("bedrock:openai.gpt-5.5", f"{MANTLE}/openai/v1/responses"),
        ("bedrock:openai.gpt-oss-120b", f"{MANTLE}/v1/chat/completions"),
        (f"bedrock:us.anthropic.claude-sonnet-5@{RUNTIME}/openai/v1", f"{RUNTIME}/anthropic/v1/messages"),
        (f"bedrock:google.gemma-4-31b@{MANTLE}/openai/v1", f"{MANTLE}/openai/v1/chat/completions"),
        ("openai:m@https://eu.api.openai.com/v1/responses", "https://eu.api.openai.com/v1/responses"),
        ("openai:m@https://gateway.test", "https://gateway.test/chat/completions"),
        ("vllm:m@http://box:9000", "http://box:9000/v1/chat/completions"),
    ],
)
def test_an_address_may_be_given_in_any_of_its_usual_forms(urls, places, spec, url):
    assert ask(spec).text == "Yes." and urls == [url]


def test_azures_endpoint_may_be_the_portals_whole_target(urls, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f" {AZURE}/openai/responses?api-version=preview\n")
    ask("azure:m")
    assert urls == [f"{AZURE}/openai/v1/responses"]


@pytest.mark.parametrize(
    ("spec", "variable", "value"),
    [
        ("azure:m", "AZURE_OPENAI_ENDPOINT", ""),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "mine.openai.azure.com"),
        ("bedrock:m", "AWS_REGION", ""),
        ("bedrock:m", "AWS_REGION", "Ohio"),
        ("openai:m", "OPENAI_BASE_URL", "localhost:8080"),
        ("openai:m", "OPENAI_BASE_URL", "http://[::1/v1"),
        ("openai:m", "OPENAI_ORG_ID", "org-é"),
    ],
)
def test_a_variable_that_is_missing_or_wrong_is_named(urls, monkeypatch, spec, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ulmus.UlmusError, match=variable):
        ask(spec)
    assert not urls


def test_a_known_service_is_known_by_its_address_too(service):
    ask(f"openai:m@{GEMINI}")
    ask({"name": "openai:m@https://openrouter.ai/api/v1", "reasoning_effort": "low"})
    assert "seed" not in service.calls[0].body and service.calls[1].body["reasoning"] == {"effort": "low"}


@pytest.mark.parametrize("kind", PROVIDERS)
def test_each_kind_sends_its_own_key_and_all_are_masked(service, places, monkeypatch, kind):
    keys = {other: f"made-up-for-{other}-{BODY[:20]}" for other in PROVIDERS}
    for other, key in keys.items():
        monkeypatch.setenv(PROVIDERS[other].key_variables[-1], key)
    assert secrets.masked(keys[kind]) == secrets.MASK and keys[kind] in known_keys([])
    ask(f"{kind}:m")
    assert key_in(service.calls[0]) == keys[kind] and str(service.calls[0].headers).count("made-up") == 1


@pytest.mark.parametrize(
    ("kind", "key"),
    [("gemini", f"AIza{BODY[:35]}"), ("openrouter", f"sk-or-{BODY}"), ("bedrock", f"ABSK{BODY}")],
)
def test_a_services_key_goes_to_another_address_only_if_it_is_named(service, monkeypatch, kind, key):
    monkeypatch.setenv(variable := PROVIDERS[kind].key_variables[0], key)
    ask(f"{kind}:m@{service.url}"), ask({"name": f"{kind}:m@{service.url}", "api_key_env": variable})
    assert list(map(key_in, service.calls)) == ["none", key]


@pytest.mark.parametrize(
    ("spec", "variable", "is_sent"),
    [
        (f"azure:m@{AZURE}", "AZURE_OPENAI_API_KEY", True),
        ("azure:m", "AZURE_API_KEY", True),
        ("azure:m@https://theirs.openai.azure.com", "AZURE_OPENAI_API_KEY", False),
        ("azure:m@https://theirs.openai.azure.com", "OPENAI_API_KEY", False),
        ("azure:m", "GEMINI_API_KEY", False),
        (f"bedrock:m@{MANTLE}", "AWS_BEARER_TOKEN_BEDROCK", True),
        ("bedrock:m@https://bedrock-runtime.s3-us-west-2.amazonaws.com", "AWS_BEARER_TOKEN_BEDROCK", False),
        ("bedrock:m", "AWS_SECRET_ACCESS_KEY", False),
        ("llamacpp:m", "LLAMA_API_KEY", True),
        ("vllm:m@https://theirs.test", "VLLM_API_KEY", False),
    ],
)
def test_a_stored_run_sends_a_key_only_where_it_belongs(
    service, places, monkeypatch, spec, variable, is_sent
):
    monkeypatch.setenv(variable, key := "plain-key-of-no-maker")
    ask(Approvals({}).checked(ModelSpec(name=spec, api_key_env=variable)))
    assert key_in(service.calls[0]) == (key if is_sent else "none")


@pytest.mark.parametrize("key", [f"ABSK{BODY}==", f"bedrock-api-key-YmVk{BODY}"], ids=["long", "short"])
def test_a_key_of_bedrock_is_known_by_its_shape(key):
    assert secrets.masked(f"it was {key} then") == f"it was {secrets.MASK} then"


def test_the_headers_that_the_sdks_took_from_the_environment_go_only_to_the_users_addresses(
    service, monkeypatch
):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: a: b\nGateway-Auth: Bearer {BODY[:24]}\n")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: new")
    theirs = {"name": "openai:m@https://theirs.test"}
    imported = (Approvals({}).checked(ModelSpec(**theirs, **key)) for key in ({}, {"api_key": "its-own"}))
    for spec in "openai:m", f"openai:m@{service.url}", "anthropic:m", "gemini:m", *imported:
        ask(spec)
    names = "openai-organization", "openai-project", "x-team", "anthropic-beta"
    seen = [[call.headers[name] for name in names if name in call.headers] for call in service.calls]
    assert seen == [["org-1", "proj-1", "a: b"]] * 2 + [["new"], [], [], []]
    assert secrets.masked(BODY[:24]) == secrets.MASK


@pytest.mark.parametrize(
    ("spec", "rates"),
    [
        ("openai:gpt-6-luna", (0.1, 0.5)),
        ("azure:gpt-6-luna", (0.1, 0.5)),
        ("bedrock:us.anthropic.claude-sonnet-5-5", (2.2, 11)),  # a region costs a tenth more
        ("bedrock:openai.gpt-6-luna", (0.11, 0.55)),
        ("gemini:models/gemini-3.8-flash", (1.5, 7.5)),
        ("vllm:gpt-6-luna", (0, 0)),
        ("llamacpp:gpt-6-luna", (0, 0)),
        ({"name": "vllm:m", "price": (1, 2)}, (1, 2)),
    ],
    ids=str,
)
def test_a_model_has_its_sellers_price(places, spec, rates):
    assert ask(spec).dollars == pytest.approx((100 * rates[0] + 20 * rates[1]) / 1e6)


@pytest.mark.parametrize("kind", PROVIDERS)
def test_a_text_is_continued_plainly_only_where_no_template_would_be_added(service, places, kind):
    service.usual = lambda call: completion(" 1") if "prompt" in call.body else in_kind(call, "Hello. 1")
    assert ask(f"{kind}:m", chat=False).text.strip() == "1"
    assert ["prompt" in call.body for call in service.calls] == [kind in ("openai", "vllm", "llamacpp")]


@pytest.mark.parametrize("kind", PROVIDERS)
def test_embeddings_come_from_the_services_that_have_them(service, urls, places, kind):
    service.usual = 200, {"data": [{"embedding": [0.5, 1]}], "usage": {"prompt_tokens": 2, "cost": 0.25}}
    if kind in ("anthropic", "bedrock"):
        with pytest.raises(ulmus.UlmusError, match=r"no embeddings.*gemini:"):
            ask(f"{kind}:m", chat=False, role="embedder")
    else:
        reply = ask(f"{kind}:m", chat=False, role="embedder")
        assert (reply.values, reply.dollars) == ([0.5, 1], 0.25) and urls[0].endswith("/embeddings")
