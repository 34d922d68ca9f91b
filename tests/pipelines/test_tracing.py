"""Calls that a pipeline makes with clients of its own: the real SDKs, against a stand-in service."""

import itertools
import json
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
import requests

import ulmus
from tests.pipelines.colours import COLOURS, SEED, Counted, follower, knows, optimize, story, writer
from tests.services import KEY, chat, error, in_kind
from tests.stand_ins import start_python, wait_for
from ulmus.pipelines import outages
from ulmus.pipelines.tracing import protocols

MODEL = "gpt-4.1-mini"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(outages, "_FIRST_WAIT", 0.005)


@pytest.fixture
def service(service):
    service.usual = lambda call: in_kind(call, follower(call.text))
    return service


def messages(prompts, example):
    return [{"role": "system", "content": prompts["prompt"]}, {"role": "user", "content": example["input"]}]


def with_openai(url, **options):
    client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)

    def run(prompts, example):
        reply = client.chat.completions.create(model=MODEL, messages=messages(prompts, example), **options)
        return reply.choices[0].message.content

    return run


def with_a_stream(url):
    client = openai.OpenAI(base_url=url, api_key=KEY)

    def run(prompts, example):
        stream = client.chat.completions.create(model=MODEL, messages=messages(prompts, example), stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)

    return run


def with_responses(url):
    client = openai.OpenAI(base_url=url, api_key=KEY)
    return lambda prompts, example: (
        client.responses.create(model=MODEL, input=messages(prompts, example)).output_text
    )


def with_async_anthropic(url):
    client = anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key=KEY)

    async def run(prompts, example):
        reply = await client.messages.create(
            model="claude-haiku-4-5",
            max_tokens=50,
            system=prompts["prompt"],
            messages=messages(prompts, example)[1:],
        )
        return reply.content[0].text

    return run


def with_requests(url):
    def run(prompts, example):
        body = {"model": MODEL, "messages": messages(prompts, example)}
        reply = requests.post(
            f"{url}/chat/completions", json=body, headers={"Authorization": f"Bearer {KEY}"}
        )
        return reply.json()["choices"][0]["message"]["content"]

    return run


def with_a_pool(url):
    pool, ask = ThreadPoolExecutor(3), with_openai(url)
    return lambda prompts, example: pool.submit(ask, prompts, example).result()


CLIENTS = with_openai, with_a_stream, with_responses, with_async_anthropic, with_requests, with_a_pool


@pytest.mark.parametrize("client", CLIENTS)
def test_a_clients_calls_are_traced_logged_and_capped_with_no_further_code(service, client):
    told = Counted(writer)
    for _ in range(2):
        result = optimize(client(service.url), model=told, operator="reflect", budget=None, budget_calls=90)
    summary = result.summary()
    assert 80 <= summary["model_calls"] == len(service.calls) + len(told.texts) <= 90
    assert summary["held_out"]["best"] > summary["held_out"]["seed"] == 0
    [traced] = [row for row in summary["yield"] if row["operator"] == "(running examples)"]
    assert traced["model"].startswith("traced:") and traced["prompt_tokens"] == 100 * len(service.calls)
    assert traced["dollars"] > 0
    assert "Call 1, with prompt. Its input:\n```text\n" in told.texts[0] and told.texts[0].count(SEED) == 1
    assert KEY not in "".join(sqlite3.connect("run/run.sqlite").iterdump())


def test_a_cap_in_dollars_holds_for_a_clients_calls(service):
    run = with_openai(service.url, max_tokens=20)
    summary = optimize(run, operator="examples", budget=None, budget_dollars=0.01).summary()
    billed = len(service.calls) * (100 * 0.4 + 20 * 1.6) / 1e6
    assert summary["spend"]["dollars"] == pytest.approx(billed) and 0.008 < billed <= 0.01
    assert summary["held_out"]["examples"] > 10


def test_a_retry_loop_of_the_users_cannot_pass_the_cap(service):
    ask = with_openai(service.url)

    def run(prompts, example):
        while True:
            try:
                return ask(prompts, example)
            except Exception:
                time.sleep(0.01)

    assert optimize(run, budget_calls=10).summary()["ended_by"] == "budget_calls" and len(service.calls) == 10


def test_samples_of_one_prompt_stay_apart_and_the_metrics_calls_are_no_steps(service):
    numbers, ask, told = itertools.count(), with_openai(service.url), Counted(writer)
    service.usual = lambda call: chat(f"sample {next(numbers)}")

    def run(prompts, example):
        return len({ask(prompts, example) for _ in range(3)})

    def metric(output, example):
        return output / 4, ask({"prompt": "Judge it."}, example)

    result = optimize(run, metric=metric, model=told, operator="reflect", budget=1)
    assert result.best.fitness == 0.75 and result.trade_offs[0].tokens == 3 * 120
    assert "Call 3" in told.texts[0] and "Call 4" not in told.texts[0]


FAULTS = {"503": error(503), "429": error(429), "hanging up": None, "an error in a 200": (200, error(502)[1])}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("swallows", [False, True])
def test_an_outage_changes_no_score_even_if_the_pipeline_turns_it_into_a_zero(service, fault, swallows):
    ask, usual, numbers = with_openai(service.url), service.usual, itertools.count()

    def run(prompts, example):
        try:
            return ask(prompts, example)
        except Exception:
            if swallows:
                return 0
            raise

    calm = story(optimize(run, out="calm", operator="reflect", budget=3))
    service.usual = lambda call: FAULTS[fault] if next(numbers) % 4 == 0 else usual(call)
    assert story(optimize(run, operator="reflect", budget=3)) == calm


def test_a_long_outage_stops_the_run_and_the_same_call_carries_on(service):
    run, usual = with_openai(service.url), service.usual
    calm = story(optimize(run, out="calm", budget=3))
    service.script, service.usual = [usual] * 30, error(503, "down for repairs")
    with pytest.raises(ulmus.UlmusError, match=r"down for repairs.*No example was scored down"):
        optimize(run, budget=3, patience=0.2)
    service.usual = usual
    assert story(optimize(run, budget=3)) == calm


def test_a_failure_of_something_else_in_the_pipeline_is_no_zero_either():
    numbers, database = itertools.count(), {"fails": range(0)}

    def run(prompts, example):
        if next(numbers) in database["fails"]:
            raise RuntimeError("the database is locked")
        return prompts["prompt"].ask(example["input"])

    calm = story(optimize(run, out="calm", operator="reflect", budget=3))
    now = next(numbers)
    database["fails"] = range(now + 30, now + 45)
    assert story(optimize(run, operator="reflect", budget=3)) == calm


@pytest.mark.parametrize("own_client", [False, True])
def test_a_service_that_turns_down_every_request_for_a_while_leaves_no_zero(service, own_client):
    run, usual = with_openai(service.url) if own_client else None, service.usual
    settings = {"task_model": f"openai:m@{service.url}", "operator": "reflect", "budget": 3, "patience": 0.2}
    calm = optimize(run, out="calm", **settings)
    service.script = [usual] * (len(service.calls) - 20)
    service.usual = error(400, "This organization has been disabled.")
    with pytest.raises(ulmus.UlmusError, match="has been disabled"):
        optimize(run, **settings)
    service.usual = usual
    assert optimize(run, **settings).summary()["held_out"] == calm.summary()["held_out"]


def test_a_request_that_is_turned_down_for_its_prompt_is_the_childs_failure(service):
    usual = service.usual
    service.usual = lambda call: error(400, "bad prompt") if "Mind" in call.text else usual(call)
    child = list(optimize(with_openai(service.url), operator="reflect", budget=1).individuals())[1]
    assert "raised BadRequestError" in child.feedback


def test_a_run_resumes_whichever_examples_its_seed_raises_on(service):
    ask = with_openai(service.url)

    def run(prompts, example):
        said = ask(prompts, example)
        return json.loads(said) if said == "pardon" and "red" not in example["input"] else said

    whole = story(optimize(run, out="whole", budget=4))
    assert [story(optimize(run, budget=budget)) for budget in (0, 4)] == [whole[:1], whole]


def test_a_tool_that_times_out_on_a_childs_output_is_no_outage():
    def run(prompts, example):
        if "Mind" in prompts["prompt"]:
            raise TimeoutError("the query ran too long")
        return 0.5

    child = list(optimize(run, operator="reflect", budget=1).individuals())[1]
    assert "the query ran too long" in child.feedback


def test_unseen_calls_are_capped_beside_a_judge_that_is_seen_and_when_they_fail():
    tries = itertools.count()

    def run(prompts, example):
        if next(tries) % 3 == 2:
            raise ConnectionError
        return prompts

    judge = Counted(follower)
    summary = optimize(
        run,
        metric=lambda prompts, row: len(prompts["prompt"].ask(row["input"])),
        task_model=judge,
        budget_calls=60,
    ).summary()
    assert 50 <= next(tries) + len(judge.texts) <= summary["model_calls"] <= 60


def test_an_exception_that_a_child_causes_is_the_childs_failure():
    def run(prompts, example):
        return {SEED: 0.5}[prompts["prompt"]]

    child = list(optimize(run, operator="reflect", budget=1).individuals())[1]
    assert child.status == "screened" and "the pipeline raised KeyError on line" in child.feedback


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (error(401, f"Incorrect API key {KEY}"), "Check the key"),
        (error(404, "model not found"), "Check the name"),
        (error(400, "unknown parameter"), "unknown parameter"),
    ],
)
@pytest.mark.parametrize("swallows", [False, True])
def test_a_broken_setup_is_an_error_and_no_score(service, answer, words, swallows):
    service.usual, ask = answer, with_openai(service.url)

    def run(prompts, example):
        try:
            return ask(prompts, example)
        except openai.APIError:
            if swallows:
                return 0
            raise

    with pytest.raises(ulmus.UlmusError, match=words) as caught:
        optimize(run)
    assert len(service.calls) <= 4 and KEY not in str(caught.value)


def test_a_pipeline_whose_calls_are_not_seen_is_capped_by_its_examples(capsys):
    unseen = Counted(follower)

    def run(prompts, example):
        return unseen(f"{prompts['prompt']}\n{example['input']}")

    result = optimize(run, operator="examples", budget=None, budget_calls=200)
    assert 190 <= len(unseen.texts) == result.summary()["model_calls"] <= 200
    assert knows(result.prompts["prompt"], COLOURS[0]) and "No model call was seen" in capsys.readouterr().err
    with pytest.raises(ulmus.UlmusError, match="Give `budget_calls`"):
        optimize(run, out="other", budget_tokens=10**6)


def test_a_run_is_not_resumed_with_another_model_that_only_a_librarys_object_names(service):
    def with_the_model(name):
        client = openai.OpenAI(base_url=service.url, api_key=KEY, default_query={"model": name})
        return lambda prompts, example: len(
            client.chat.completions.create(
                model=client.default_query["model"], messages=messages(prompts, example)
            ).choices
        )

    folder = optimize(with_the_model(MODEL), out=None, budget=0).folder
    assert optimize(with_the_model(MODEL), out=None, budget=0).folder == folder
    with pytest.raises(ulmus.UlmusError, match=f"now asks gpt-4.1, and the run in .* began with {MODEL}"):
        optimize(with_the_model("gpt-4.1"), out=None)


def test_calls_outside_a_run_are_left_alone(service):
    run = with_openai(service.url)
    result = optimize(run, budget=0)
    before = len(service.calls)
    assert result.program({"input": "red 1"}) == result.program({"input": "red 1"}) == "pardon"
    assert len(service.calls) == before + 2


def test_after_a_kill_only_the_calls_in_flight_are_made_again(service):
    code = (
        "from tests.pipelines.test_tracing import *\n"
        f"print(json.dumps(story(optimize(with_openai({service.url!r}), budget=4, workers=2, out=%r))))"
    )
    whole = start_python(code % "whole").communicate()[0]
    needed, usual = len(service.calls), service.usual
    service.usual = lambda call: time.sleep(0.01) or usual(call)
    with start_python(code % "killed") as process:
        wait_for(lambda: len(service.calls) > needed + 50)
        process.send_signal(signal.SIGKILL)
    assert start_python(code % "killed").communicate()[0] == whole and json.loads(whole)
    assert len(service.calls) <= 2 * needed + 2


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (
            "/v1beta/models/gemini-2.5-flash:generateContent",
            '{"candidates": [{"content": {"parts": [{"text": "hm", "thought": true}, {"text": "ab"}]}}], '
            '"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 1, "totalTokenCount": 10}}',
        ),
        (
            "/v1beta/models/gemini-2.5-flash:streamGenerateContent",
            'data: {"candidates": [{"content": {"parts": [{"text": "a"}]}}]}\n\n'
            'data: {"candidates": [{"content": {"parts": [{"text": "b"}]}}], '
            '"usageMetadata": {"promptTokenCount": 7, "totalTokenCount": 10}}\n\n',
        ),
        (
            "/api/chat",
            '{"message": {"content": "a"}}\n'
            '{"message": {"content": "b"}, "done": true, "prompt_eval_count": 7, "eval_count": 3}\n',
        ),
    ],
)
def test_geminis_and_ollamas_own_protocols_are_read(path, content):
    answer = protocols.answer_of(path, 200, {}, content.encode())
    assert (answer.text, answer.prompt_tokens, answer.tokens) == ("ab", 7, 3)
