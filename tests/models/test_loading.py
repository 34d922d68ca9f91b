import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch

import ulmus
from tests.models import tiny
from tests.stand_ins import cli
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.embedded import opening
from ulmus.models.spec import ModelSpec


@pytest.mark.usefixtures("each_runner")
def test_a_folder_runs_sodarace_and_any_model_writes_valid_walkers():
    tiny.save("model")
    result = ulmus.evolve("sodarace", model="hf:model", budget=16, out="run", without="tree,tune")
    assert {(child.operator, child.model) for child in result.individuals() if child.parents} == {
        ("guided", "hf:model")
    }
    assert result.progress.valid >= 13
    with pytest.raises(ulmus.UlmusError, match="needs a chat model"):
        ulmus.evolve("sodarace", model="hf:model", operator="rewrite", out="other")


def test_a_folder_without_a_model_is_refused():
    Path("empty").mkdir()
    with pytest.raises(ulmus.UlmusError, match="cannot be loaded"):
        load_model(ModelSpec(name="hf:empty"))
    with pytest.raises(ulmus.UlmusError, match="no such folder"):
        load_model(ModelSpec(name="hf:./absent"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ulmus.UlmusError, match=r'pip install "\.\[local\]"'):
        load_model(ModelSpec(name="hf:any"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offline", "status", "message"), [("0", 2, "Check the name"), ("1", 1, "could not be downloaded")]
)
def test_a_model_that_cannot_be_had_is_one_message(offline, status, message):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        where = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": "cache",
            "HF_HUB_OFFLINE": offline,
        }
        done = cli("run", "sodarace", "--model", "hf:nobody/nothing", env=os.environ | where)
        hub.shutdown()
    assert done.returncode == status
    assert message in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("given", "expected"),
    [("fp16", torch.float16), (" BFloat16", torch.bfloat16), (torch.float32, torch.float32)],
)
def test_the_number_type_is_a_setting(given, expected):
    tiny.save("model")
    assert load_model(ModelSpec(name="hf:model", dtype=given)).decoder.runner._pool.dtype == expected


def test_a_number_type_that_cannot_be_had_is_refused():
    tiny.save("model")
    with pytest.raises(ulmus.UlmusError, match="cannot run in int8"):
        load_model(ModelSpec(name="hf:model", dtype="int8"))
    assert "'int8', 'float32', 'bfloat16' or 'float16'" in cli("run", "sodarace", "--dtype", "int4").stderr


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dtype": "float16"}, ["float16"]),
        ({"dtype": "float16", "judge": {"name": "hf:model", "dtype": "float32"}}, ["float16", "float32"]),
    ],
)
def test_a_judge_shares_the_writers_copy_only_in_the_same_number_type(monkeypatch, settings, expected):
    tiny.save("model")
    loaded, load = [], opening.load
    monkeypatch.setattr(opening, "load", lambda spec, warn: loaded.append(spec.dtype) or load(spec, warn))
    ulmus.evolve("poems", model="hf:model", budget=1, out="run", **settings)
    assert sorted(loaded) == expected


def test_an_output_that_overflows_is_an_error_and_no_score():
    network = tiny.network()
    network.model.norm.weight[0] = torch.nan
    for request in (Request("a"), Request("a", continuation="b")):
        with pytest.raises(ulmus.UlmusError, match="not finite"):
            tiny.engine(network).generate([request])


def test_a_token_that_the_network_lacks_is_named_and_half_a_character_is_read():
    engine = tiny.engine(tiny.network(vocabulary=257))
    assert engine.generate([Request("a\udc80", max_tokens=1)])[0].prompt_tokens == 2
    with pytest.raises(ulmus.UlmusError, match="does not fit its network"):
        engine.generate([Request("walker_creator")])


def test_a_resumed_run_takes_auto_and_gives_another_model_its_own_number_type():
    tiny.save("model")
    tiny.save("other")

    def stored(budget, **settings):
        run = ulmus.evolve("sodarace", budget=budget, out="run", without="tree,tune", **settings)
        return run.summary()["settings"].get("dtype")

    assert stored(1, model="hf:model", dtype="float16") == stored(2) == "float16"
    assert stored(3, dtype="auto") is None
    assert stored(4, dtype="float32") == "float32"
    assert stored(5, model="hf:other") is None


def test_the_task_model_of_a_resumed_optimization_keeps_its_number_type(monkeypatch):
    tiny.save("model")
    loaded, load = [], opening.load
    monkeypatch.setattr(opening, "load", lambda spec, warn: loaded.append(spec.dtype) or load(spec, warn))
    for calls, dtype in ((30, "float16"), (60, "float32")):
        loaded.clear()
        ulmus.optimize(
            "Answer.",
            [{"input": letter, "answer": "x"} for letter in "abcd"],
            model={"name": "hf:model", "max_tokens": 8},
            dtype=dtype,
            budget_calls=calls,
            out="run",
        )
        assert loaded == [dtype] if calls == 30 else "float16" in loaded


@pytest.mark.slow
def test_a_fork_can_use_a_model_that_its_parent_has_used():
    code = """
import multiprocessing, torch, ulmus
torch.set_num_threads(2)
judge = ulmus.Judge("hf:distilbert/distilgpt2")
def ask(word):
    return judge.logprobs([("An elm is a", word)])
ask(" tree")
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(ask, [" bird"]).get(120)[0] < 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)
