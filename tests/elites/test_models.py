"""Whole runs on hosted models, and on models that are Python objects."""

import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path
from random import Random

import pytest
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage

import ulmus
from tests.services import KEY, Service, chat, error, nudge
from tests.stand_ins import cli, evaluated, hosted, number, shown, wait_for
from ulmus.models.hosted.keys import find_key
from ulmus.models.spec import ModelSpec
from ulmus.run.log import Log

TASK = 'seeds = ["def f():\\n    return 1.0\\n"]\ndef score(p): return -abs(p.call("f") - 5)\n'


@pytest.mark.parametrize("kind", ["openai", "anthropic", "cohere"])
@pytest.mark.parametrize("operator", ["rewrite", "replace"])
def test_a_hosted_model_climbs(service, kind, operator):
    result = hosted(service, model=f"{kind}:m", operator=operator, budget=30)
    assert result.best.fitness > -3.5 and {child.status for child in result.individuals()} <= {
        "ok",
        "duplicate",
    }
    assert result.summary()["spend"]["prompt_tokens"] == 100 * len(service.calls) == 3000


def test_each_model_has_its_own_address_key_and_effort(service, monkeypatch):
    monkeypatch.setenv("ONE", "key-of-one")
    monkeypatch.setenv("TWO", "key-of-two")
    with Service() as other:
        models = [
            {"name": "openai:a", "api_key_env": "ONE", "reasoning_effort": "high"},
            {"name": f"openai:b@{other.url}", "api_key_env": "TWO", "temperature": 0.2},
        ]
        hosted(service, model=models, reasoning_effort="low")

    def seen(calls):
        return {
            (c.body["model"], c.headers["authorization"], c.body["reasoning_effort"], c.body["temperature"])
            for c in calls
        }

    assert seen(service.calls) == {("a", "Bearer key-of-one", "high", 1)}
    assert seen(other.calls) == {("b", "Bearer key-of-two", "low", 0.2)}


@pytest.mark.slow
def test_a_wide_window_keeps_hundreds_of_requests_in_flight(service):
    all_there = threading.Barrier(200, timeout=60)
    service.script = [chat("No.")] * 400 + [lambda call: (all_there.wait(), chat("No."))[1]] * 200
    # Requests arrive in any order. If an early job were held, the last jobs would wait for it and never ask.
    hosted(service, window=256, budget=400, skip_failing=True)
    result = hosted(service, window=256, budget=600, skip_failing=True)
    assert result.summary()["model_calls"] == len(service.calls) == 600


def test_what_changes_least_comes_first_in_the_prompt(service):
    hosted(
        service, description="Get near five.", operator="replace", budget=40, measures={"score": (-5, 0, 50)}
    )
    order = ["Get near five.", "<<<<<<< SEARCH", "among the best", "other approaches", "Here is a program"]
    fullest = max((call.text for call in service.calls), key=len)  # they arrive in any order
    places = [fullest.index(part) for part in order]
    assert places == sorted(places)
    assert len({call.body["messages"][0]["content"] for call in service.calls}) == 1


def test_an_outage_stops_the_run_and_the_same_call_finishes_it(service):
    whole = hosted(service, "whole")
    service.calls.clear()
    service.script, service.usual = [nudge] * 9, error(503)
    with pytest.raises(ulmus.UlmusError, match="503"):
        hosted(service, patience=0.2)
    service.calls.clear()
    service.usual = nudge
    assert hosted(service).digest == whole.digest
    assert len(service.calls) == 20 - 9


@pytest.mark.slow
def test_a_killed_run_asks_only_for_the_replies_that_had_not_arrived(service):
    Path("task.py").write_text(TASK)
    flags = ["run", "task.py", "--model", f"openai:m@{service.url}", "--budget", "40", "--out"]
    calls = ulmus.evolve("task.py", model=f"openai:m@{service.url}", budget=40, out="whole").summary()[
        "model_calls"
    ]
    held = threading.Event()
    service.script, service.usual = [nudge] * 20, lambda call: held.wait(60) and None
    with subprocess.Popen([sys.executable, "-m", "ulmus", *flags, "run"], stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: evaluated("run") and ulmus.open_run("run").summary()["model_calls"] == 20)
        run.kill()
    held.set()
    with Service() as moved:  # addresses may change
        assert cli(*flags, "run", "--model", f"openai:m@{moved.url}").returncode == 2  # given twice
        flags[3] = f"openai:m@{moved.url}"
        cli(*flags, "run", check=True)
    assert len(moved.calls) == calls - 20 > 0 and shown("run")["digest"] == shown("whole")["digest"]


def test_a_hosted_run_replays_with_no_service(service):
    Path("task.py").write_text(TASK)
    original = ulmus.evolve("task.py", model=f"openai:m@{service.url}", price="1,1", budget=20, out="run")
    again = ulmus.evolve("task.py", replay="run", out="again")
    assert again.digest == original.digest and len(service.calls) == original.summary()["model_calls"]
    assert again.summary()["spend"]["dollars"] == 0


def test_a_wrong_key_stops_the_run_at_once_and_names_its_variable(service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Path("task.py").write_text(TASK)
    service.usual = error(401, f"Incorrect API key provided: {KEY}")
    done = cli("run", "task.py", "--model", "openai:m", "--api-base", service.url, "--out", "run")
    assert done.returncode == 1 and "OPENAI_API_KEY" in done.stderr
    assert KEY not in done.stderr and "Traceback" not in done.stderr
    assert len(service.calls) <= 4 and evaluated("run") == 0


@pytest.mark.parametrize(
    ("kind", "variable"), [("openai", "OPENAI_API_KEY"), ("anthropic", "ANTHROPIC_API_KEY")]
)
def test_a_missing_key_is_named_before_any_request(kind, variable, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *address: pytest.fail("it went to the network"))
    with pytest.raises(ulmus.UlmusError, match=variable):
        ulmus.evolve(len, ["text"], language="text", model=f"{kind}:m", out="run")


def test_a_mistyped_model_can_be_mended_in_the_same_folder(service):
    service.usual = lambda call: nudge(call) if call.body["model"] == "m" else error(404, "no such model")
    with pytest.raises(ulmus.UlmusError, match="model's name"):
        hosted(service, model="openai:typo")
    assert hosted(service).progress.valid > 10


def test_mending_the_model_keeps_the_settings_that_were_given(service):
    service.usual = lambda call: nudge(call) if call.body["model"] == "m" else error(404, "no such model")
    with pytest.raises(ulmus.UlmusError, match="model's name"):
        hosted(service, model="openai:typo", operator="crossover", selection="weighted")
    settings = hosted(service, operator=None).summary()["settings"]
    assert (settings["operator"], settings["selection"]) == (["crossover"], "weighted")


def test_a_key_reaches_no_log_or_report_even_if_the_service_repeats_it(service):
    service.script = [nudge, chat(f"```python\nreturn 1 {KEY}\n```"), error(400, f"flagged: {KEY}")]
    result = hosted(service, model={"name": "openai:m", "api_key": KEY}, window=1)
    result.report()
    assert service.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())
    with Log(Path("run")) as log:
        assert not any(
            KEY.encode() in zlib.decompress(row[0]) for row in log._select("SELECT request FROM replies")
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key_env": KEY},
        {"api_base": f"http://me:{KEY}@127.0.0.1/v1"},
        {"api_key": KEY},
        {"model": f"openai:m@http://127.0.0.1/?key={KEY}"},
    ],
    ids=range(4),
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(service, settings):
    with pytest.raises(ulmus.UlmusError) as caught:
        hosted(service, **settings)
    assert KEY not in str(caught.value) and not Path("run").exists()


def test_a_seed_that_is_too_long_for_the_model_stops_the_run(service):
    service.usual = error(400, "maximum context length is 10 tokens")
    with pytest.raises(ulmus.UlmusError, match="seed is too long"):
        hosted(service)


@pytest.mark.parametrize("status", [400, 500])
def test_prompts_that_always_fail_do_not_block_the_run(service, status):
    hosted(service, "clean", window=1, budget=4)
    cursed = {call.body["seed"] for call in service.calls[1:]}
    service.usual = lambda call: error(status) if call.body["seed"] in cursed else nudge(call)
    settings = {"window": 1, "budget": 8, "patience": 0.05}
    with pytest.raises(ulmus.UlmusError, match="--skip-failing"):
        hosted(service, **settings)
    statuses = [child.status for child in hosted(service, **settings, skip_failing=True).individuals()]
    assert statuses == ["ok"] * 2 + ["refused"] * 3 + ["ok"] * 4


def test_replies_on_their_way_are_saved_when_an_error_stops_the_run(service):
    def after_the_error(call):
        wait_for(lambda: len(service.calls) > 3)
        time.sleep(1.5)  # longer than a closing run lingers for replies that it does not need
        return nudge(call)

    service.script = [after_the_error] * 3 + [error(402)]
    with pytest.raises(ulmus.UlmusError, match="credit"):
        hosted(service, initial=0)
    assert ulmus.open_run("run").summary()["model_calls"] == 3


def test_a_refusal_is_recorded_and_counts(service):
    service.script = [chat(None, refusal="Not this.")]
    [_, child] = hosted(service, budget=1).individuals()
    assert child.status == "refused" and "Not this." in child.feedback


def say(prompt, seed):
    return f"```\nreturn {number(prompt.rpartition('Here is a')[2]) + Random(seed).random()}\n```"


async def say_later(prompt, seed):
    return say(prompt, seed)


def on_text(model, out="run", **settings):
    return ulmus.evolve(
        number, ["return 1"], language="text", model=model, out=out, **{"budget": 10} | settings
    )


@pytest.mark.parametrize("model", [say, say_later])
def test_a_plain_function_is_a_model(model):
    result = on_text(model)
    assert result.best.fitness > 1 and result.best.model == f"python:{model.__name__}"
    assert on_text(model, "again", workers=1).digest == result.digest


def test_langchains_chat_and_text_models_work():
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    chatty = GenericFakeChatModel(messages=iter([AIMessage("```\nreturn 2\n```", usage_metadata=usage)]))
    summary = on_text(chatty, budget=1).summary()
    assert (summary["best"]["fitness"], summary["spend"]["prompt_tokens"]) == (2, 7)
    assert on_text(FakeListLLM(responses=["```\nreturn 3\n```"]), "plain", budget=1).best.fitness == 3


@pytest.mark.parametrize(
    ("model", "said"), [(lambda prompt: 1 / 0, "ZeroDivisionError"), (lambda prompt: 3, "returned int")]
)
def test_a_broken_function_stops_the_run(model, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        on_text(model)


def test_a_makers_own_key_goes_to_another_address_only_if_the_user_says_so(service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-proj-" + "Made1Up2" * 4)
    service.script = [error(401)]
    with pytest.raises(ulmus.UlmusError, match=r"was not sent.*--api-key-env"):
        hosted(service, budget=1)
    hosted(service, budget=1, api_key_env="OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", service.url)
    hosted(service, "other", budget=1)
    assert [key in call.headers["authorization"] for call in service.calls] == [False, True, True]


@pytest.mark.parametrize(
    ("address", "is_sent"),
    [("https://api.anthropic.com", True), ("https://notanthropic.com", False), (None, True)],
)
def test_a_makers_key_is_found_for_its_own_addresses(address, is_sent, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-made-up")
    spec = ModelSpec(name="anthropic:m", api_base=address)
    assert (
        bool(
            find_key(spec, ["ANTHROPIC_API_KEY"], address or "https://api.anthropic.com", needed=False).value
        )
        == is_sent
    )
