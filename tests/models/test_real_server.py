import json
import subprocess
import sys
from threading import Event

import pytest

import ulmus
from tests.api.peers.folders import openevolve
from tests.models.llama_server import serving
from tests.services import KEY
from tests.stand_ins import cli, evaluated, shown, wait_for
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.spec import ModelSpec

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    # With one slot and no cache, a reply depends on its request alone.
    flags = "--parallel", "1", "--no-cache-prompt", "--ctx-size", "1024", "--threads", "1", "--api-key", KEY
    with serving(tmp_path_factory.mktemp("llama"), *flags) as url:
        yield url


def ask(url, request, key=KEY):
    return load_model(ModelSpec(name=f"openai:smol@{url}", api_key=key)).generate([request], Event())[0]


def test_chat_and_plain_completion(url):
    reply = ask(url, Request("What is the capital of France?", chat=True, temperature=0, max_tokens=40))
    assert "Paris" in reply.text and reply.prompt_tokens > 8 and reply.tokens > 0
    assert ask(url, Request("one, two, three,", temperature=0, ends=(",",))).text == " four"
    assert ask(url, Request("Once upon a time", max_tokens=3)).finish == "length"


def test_its_own_words_for_a_wrong_key_and_a_long_prompt_are_understood(url):
    with pytest.raises(ulmus.UlmusError, match="valid key"):
        ask(url, Request("Hello", chat=True), key="wrong")
    assert ask(url, Request("word " * 2000, chat=True)).finish == "too_long"
    assert ask(url, Request("Hello", background=("word " * 2000,), chat=True, max_tokens=5)).tokens > 0


def test_the_bug_benchmark_runs_against_it(url, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", KEY)
    flags = "--model", "openai:smol", "--api-base", url, "--api-key-env", "LOCAL_KEY", "--samples", 1
    report = json.loads(cli("bench", "parity", *flags, "--operator", "complete", "--json", check=True).stdout)
    assert [row["bugs"] for row in report["rows"]] == [1, 2, 3, 4, 5]
    assert report["all"]["valid"]["count"] >= 1


def test_a_folders_run_that_is_killed_on_the_way_ends_as_a_whole_one(url):
    llm = f"llm: {{api_base: '{url}', api_key: {KEY}, primary_model: smol, max_tokens: 100}}"
    openevolve(
        config=f"{llm}\nmax_iterations: 24\nprompt: {{system_message: Make f() return a large number.}}"
    )
    flags = ["run", "task", "--operator", "rewrite", "--operator", "span", "--operator", "replace", "--out"]
    cli(*flags, "whole", check=True)
    for point in (4, 12):
        with subprocess.Popen(
            [sys.executable, "-m", "ulmus", *flags, "run"], stderr=subprocess.DEVNULL
        ) as run:
            wait_for(lambda point=point: evaluated("run") >= point, seconds=200)
            run.kill()
    assert evaluated("run") < 24
    cli(*flags, "run", check=True)
    assert cli("export", "run").stdout == cli("export", "whole").stdout
    assert shown("run")["model_calls"] == 24 and shown("run")["best"]["fitness"] > 1
