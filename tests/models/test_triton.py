import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import ulmus
from tests.models.triton_stand_in import MODELS, Triton, nudge
from tests.stand_ins import free_port, near_five
from ulmus.core.errors import UsageError
from ulmus.core.model import Request
from ulmus.core.task import Task, TaskOperators
from ulmus.models import load_model
from ulmus.models.hosted import sender
from ulmus.models.spec import ModelSpec
from ulmus.operators.variation import choose_arms

BACK_ENDS = ["vllm", "ensemble", "old_ensemble", "llm_api"]


@pytest.fixture(autouse=True)
def with_short_pauses(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.005)


@pytest.fixture
def triton():
    yield (server := Triton())
    server.stop()


def model(triton, name="vllm", warn=print, **settings):
    return load_model(ModelSpec(name=f"triton:{name}@127.0.0.1:{triton.port}", **settings), warn)


def ask(model, prompt="x =", **settings):
    return model.generate([Request(prompt, **settings)], Event())[0]


def failing(message, times):
    left = iter(range(times))

    def write(prompt, seed):
        if next(left, None) is not None:
            raise RuntimeError(message)
        return nudge(prompt, seed)

    return write


def run(triton, out, **settings):
    return ulmus.evolve(
        near_five,
        ["def f():\n    return 1.0\n"],
        language="text",
        model=f"triton:vllm@127.0.0.1:{triton.port}",
        **{"budget": 12, "out": out, "progress": False} | settings,
    )


@pytest.mark.parametrize("name", BACK_ENDS)
def test_each_back_end_is_seeded_and_gives_no_prompt_or_stop_word_back(triton, name):
    served = model(triton, name)
    for seed in (1, 2):
        reply = ask(served, "é =", seed=seed, ends=("never", "\n#"))
        assert (reply.text, reply.finish) == (nudge("", seed).partition("\n")[0], "stop")
    assert triton.asked[-1].get("stop") == (None if name == "llm_api" else ["never", "\n#"])
    assert ask(served, seed=1, temperature=0).text == nudge("", 0)
    assert ask(served, max_tokens=1).finish == "length"
    assert ask(served, temperature=0.5, top_p=0.25).finish == "stop"
    assert (triton.asked[-1]["temperature"], triton.asked[-1]["top_p"]) == (0.5, 0.25)


@pytest.mark.parametrize("name", ["vllm", "ensemble"])
def test_the_servers_counts_are_taken_and_a_reply_that_repeats_the_prompt_is_kept(triton, name):
    triton.write = lambda prompt, seed: prompt * 2
    reply = ask(model(triton, name), "again ")
    assert (reply.text, reply.prompt_tokens, reply.tokens) == ("again again ", 6, 12)


def test_requests_are_in_flight_together(triton):
    batch = threading.Barrier(8, timeout=5)
    triton.write = lambda prompt, seed: f"{batch.wait() * 0}{prompt}"
    served = model(triton, patience=0)
    with ThreadPoolExecutor(8) as pool:
        texts = [reply.text for reply in pool.map(lambda n: ask(served, str(n)), range(8))]
    assert texts == [f"0{n}" for n in range(8)]


def test_a_run_goes_through_a_restart_and_ends_as_a_whole_one(triton):
    whole = run(triton, "whole").summary()
    assert whole["valid"] >= 6

    def restart():
        triton.stop()
        triton.start()

    restarting = threading.Thread(target=restart)
    fifth = iter([False] * 4 + [True])

    def write(prompt, seed):
        if next(fifth, False):
            restarting.start()
            restarting.join()
        return nudge(prompt, seed)

    triton.write = write
    broken = run(triton, "broken", request_timeout=10).summary()  # a connection may outlive the server
    assert len(triton.asked) > 24
    assert [broken[key] for key in ("digest", "valid", "model_calls")] == [
        whole["digest"],
        whole["valid"],
        12,
    ]


@pytest.mark.parametrize(
    "words",
    [
        "Model is unavailable due to unhealthy vLLM engine",
        "Error generating stream: EngineCore encountered an issue.",
        "Request for unknown model: 'vllm' is not found",
        "Stub process 'vllm_0_0' is not healthy.",
        "Exceeds maximum queue size",
    ],
)
def test_a_servers_own_trouble_is_waited_out_and_never_blamed_on_a_prompt(triton, words):
    triton.write = failing(words, 2)
    assert ask(model(triton)).text == nudge("", 0)
    triton.write = failing(words, 100)
    with pytest.raises(ulmus.UlmusError, match="has failed for"):
        ask(model(triton, patience=0, skip_failing=True))


def test_a_reply_that_the_server_broke_off_is_not_taken(triton):
    triton.reason = "abort"
    with pytest.raises(ulmus.UlmusError, match="broke the reply off"):
        ask(model(triton, patience=0))


def test_an_error_of_one_prompt_can_be_skipped(triton):
    triton.write = failing("Error generating stream: odd", 1)
    assert ask(model(triton, patience=0, skip_failing=True)).finish == "refused"


def test_a_back_ends_traceback_is_cut_to_its_last_words(triton):
    triton.write = failing('Failed: Traceback (most recent call last):\n  File "m.py"\nKeyError: 7\n\nAt:', 1)
    with pytest.raises(ulmus.UlmusError, match=r"\(500: KeyError: 7\)"):
        ask(model(triton, patience=0))


def test_a_reply_that_never_comes_is_given_up(triton):
    release = Event()
    triton.write = lambda prompt, seed: str(release.wait(5))
    with pytest.raises(ulmus.UlmusError, match="request_timeout"):
        ask(model(triton, patience=0, request_timeout=0.05))
    release.set()


@pytest.mark.parametrize(
    "words",
    [
        "The decoder prompt (length 9000) is longer than the maximum model length of 4096.",
        "Prompt length (9000) exceeds maximum input length (4096).",
        "The sum of prompt length (9000.0), query length (0) should not exceed max_num_tokens (4096)",
    ],
)
def test_a_long_prompt_loses_its_background_and_then_is_too_long(triton, words):
    triton.write = failing(words, 2)
    assert ask(model(triton), background=("others ",)).finish == "too_long"
    assert [one["text_input"] for one in triton.asked] == ["others x =", "x ="]


def test_a_model_that_is_still_loading_is_waited_for(triton):
    triton.loaded = set()
    with pytest.raises(ulmus.UlmusError, match="no model named 'vllm' is loaded"):
        ask(model(triton, patience=0))
    threading.Timer(0.03, triton.loaded.update, [MODELS]).start()
    assert ask(model(triton)).text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vlm", "has no model 'vlm'. Choose from: ensemble, "),
        ("multimodal", "cannot do without image"),
        ("unlimited", "neither max_tokens nor"),
    ],
)
def test_a_wrong_model_stops_at_once(triton, name, words):
    with pytest.raises(ulmus.UlmusError, match=words):
        ask(model(triton, name))


def test_a_model_with_no_seed_is_warned_of_once(triton):
    served = model(triton, "unseeded", (warnings := []).append)
    assert ask(served).text and ask(served).text
    assert len(warnings) == 1 and "takes no seed" in warnings[0]


def test_an_unreachable_address_is_one_message(capfd):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(
        ulmus.UlmusError, match=rf"at grpc://{address} \(no connection .*refused.*Check the add"
    ):
        ask(load_model(ModelSpec(name=f"triton:m@{address}", patience=0)))
    assert capfd.readouterr() == ("", "")


def test_a_port_that_speaks_plain_http_is_told_apart(service):
    with pytest.raises(ulmus.UlmusError, match="not Triton's gRPC service"):
        ask(load_model(ModelSpec(name=f"triton:m@{service.url.removesuffix('/v1')}", patience=0)))


def test_a_key_is_sent_for_a_gateway(triton, monkeypatch):
    triton.key = "open-sesame"
    with pytest.raises(ulmus.UlmusError, match="Set TRITON_API_KEY"):
        ask(model(triton))
    monkeypatch.setenv("TRITON_API_KEY", triton.key)
    assert ask(model(triton)).text


@pytest.mark.parametrize(
    ("spec", "address"),
    [
        ("triton:m", "grpc://localhost:8001"),
        ("Triton:m@localhost", "grpc://localhost:8001"),
        ("triton:m@[::1]:9001", "grpc://[::1]:9001"),
        ("triton:m@grpcs://localhost", "grpcs://localhost:443"),
        ("triton:m@http://localhost:9001/", "http://localhost:9001"),
    ],
)
def test_addresses(spec, address):
    assert load_model(ModelSpec(name=spec)).route.startswith(f"triton:m at {address},")


@pytest.mark.parametrize("spec", ["triton:m@http://localhost:9000/v1", "openai:m@grpc://localhost:8001"])
def test_an_address_of_the_other_protocol_is_refused(spec):
    with pytest.raises(UsageError, match="gRPC"):
        load_model(ModelSpec(name=spec))


def test_it_gets_operators_that_need_no_chat_and_no_form(triton):
    used = [(spec := ModelSpec(name="triton:m"), load_model(spec))]
    for for_small, names in [((), ["span"]), (("complete", "guided"), ["complete"])]:
        task = Task([""], None, "", operators=TaskOperators(for_small=for_small))
        assert [(arm.operator, arm.weight) for arm in choose_arms([], used, task, None)] == [(*names, 1)]
    with pytest.raises(UsageError, match="needs a chat model"):
        run(triton, "run", operator="rewrite")


def test_without_the_client_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "ulmus.models.hosted.triton_api", raising=False)
    monkeypatch.setitem(sys.modules, "tritonclient.grpc", None)
    with pytest.raises(ulmus.UlmusError, match=r"\[triton\]"):
        load_model(ModelSpec(name="triton:m"))
