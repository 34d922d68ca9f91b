"""A reply that the token limit spoils is asked for again, and a run with nothing usable stops."""

import itertools
from random import Random

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import ulmus
from tests.billing import PRICE, Biller, limit, program
from tests.services import chat, error
from tests.stand_ins import hosted

PAID = {"price": PRICE, "operator": "rewrite"}
CODE = "".join(f"x{n} = {Random(n).random()}\n" for n in range(200))


@pytest.mark.parametrize("cut", ["", None, "<think>Let me see", f"```python\n{CODE}"], ids=range(4))
def test_a_reply_lost_to_the_limit_is_asked_for_again_and_the_run_remembers(service, cut, capsys):
    service.usual = biller = Biller(lambda call: 30_000, cut)
    summary = hosted(service, **PAID, budget=12).summary()
    assert summary["valid"] == 12 and 12 < summary["model_calls"] == len(service.calls) <= 16
    assert summary["spend"]["dollars"] == pytest.approx(biller.dollars)
    assert capsys.readouterr().err.count("It is asked again") == 1
    service.calls.clear()
    assert hosted(service, budget=16).progress.valid == 16
    assert [limit(call) for call in service.calls] == [100_000] * 4


def test_a_small_limit_goes_straight_to_what_reasoning_needs(service):
    service.usual = Biller(lambda call: 20_000)
    assert hosted(service, **PAID, budget=2, window=1, max_tokens=1000).progress.valid == 2
    assert [limit(call) for call in service.calls] == [1000, 25_000, 25_000]


def test_a_lower_limit_that_is_given_later_is_tried(service):
    service.usual = Biller(lambda call: 30_000 if len(service.calls) < 3 else 500)
    hosted(service, **PAID, budget=1)
    hosted(service, budget=2, max_tokens=1000)
    assert [limit(call) for call in service.calls] == [25_000, 100_000, 1000]


def test_more_room_is_given_only_within_the_cap_and_the_remedy_works(service):
    service.usual = biller = Biller(lambda call: 1000 if call.body.get("reasoning_effort") else 90_000)
    with pytest.raises(ulmus.UlmusError, match=r"every reply was cut off.*--reasoning-effort"):
        hosted(service, **PAID, budget_dollars=0.6)
    assert len(service.calls) == 1
    assert hosted(service, budget=None, reasoning_effort="low").progress.valid > 10 and biller.dollars <= 0.6


@pytest.mark.parametrize("cap", [1, 2])
def test_a_small_cap_buys_children_from_a_model_that_reasons_at_length(service, cap):
    service.usual = biller = Biller(lambda call: 30_000)
    assert hosted(service, **PAID, budget_dollars=cap).progress.valid >= 2 * cap - 1 and biller.dollars <= cap


@pytest.mark.parametrize(
    ("cut", "status"),
    [
        ("```python\ndef f():\n    return 2\n```\nThis is better because", "ok"),
        ("```\n" + "x = 1\n" * 999, "unparsed"),
    ],
    ids=["it has a whole program", "it repeats itself"],
)
def test_a_cut_off_reply_is_not_asked_for_again_if_that_gains_nothing(service, cut, status):
    service.usual = Biller(lambda call: 10**6, cut)
    [_, child] = hosted(service, **PAID, budget=1).individuals()
    assert child.status == status and len(service.calls) == 1


@pytest.mark.parametrize(("price", "calls"), [("0,0", 1), (PRICE, 2)])
def test_a_limit_on_a_free_model_that_does_not_reason_is_kept(service, price, calls):
    service.usual = Biller(lambda call: 2000, f"```python\n{CODE}")
    hosted(service, price=price, budget=1, max_tokens=1000)
    assert len(service.calls) == calls


def test_a_models_own_limit_is_not_pressed_again_and_again(service):
    biller = Biller(lambda call: 40_000 if len(biller.bills) < 3 else 100)
    too_much = error(400, "max_tokens is too large: this model supports at most 32000 completion tokens")
    service.usual = lambda call: too_much if limit(call) > 32_000 else biller(call)
    assert hosted(service, **PAID, budget=4, window=1).progress.valid == 2
    assert [limit(call) for call in service.calls] == [25_000, 100_000, *[32_000] * 4]


def test_an_object_with_a_limit_of_its_own_is_not_asked_again():
    replies = iter([AIMessage("", response_metadata={"finish_reason": "length"})] * 2)
    model = GenericFakeChatModel(messages=replies)
    assert ulmus.evolve(len, ["a"], language="text", model=model, budget=1).summary()["model_calls"] == 1


def test_a_few_replies_that_are_all_reasoning_do_not_stop_a_productive_run(service):
    numbers = itertools.count()
    service.usual = lambda call: chat("", "length") if next(numbers) % 6 else chat(program(call))
    assert hosted(service, **PAID, budget=20, window=1).progress.valid == 4


@pytest.mark.parametrize("cut", ["", "It deserves"])
def test_a_judge_gets_room_to_reason(service, cut):
    service.usual = Biller(lambda call: 20_000, cut)
    result = hosted(service, scorer=lambda text: len(ulmus.Judge().answer([text])[0]), budget=0)
    assert result.best.fitness > 20


def test_a_run_with_cut_off_replies_replays(service):
    service.usual = Biller(lambda call: 30_000)
    original = hosted(service, **PAID, budget=6)
    service.calls.clear()
    again = hosted(service, "again", replay="run", model=None, budget=None)
    assert again.digest == original.digest and not service.calls


@pytest.mark.parametrize(
    ("answer", "most", "said"),
    [
        (chat("I would rather not."), 30, "unparsed.*replied 'I would rather not.'.*--dry-run"),
        (chat(""), 30, "unparsed.*replied ''"),
        (chat(None, refusal="Never."), 30, "refused.*Never.*Reword"),
        (chat("```python\ndef f():\n    return 1.0\n```"), 80, "duplicate.*another --model"),
        (Biller(lambda call: 10**6), 11, "still reasoning.*--reasoning-effort"),
    ],
    ids=["prose", "empty", "refusals", "duplicates", "endless reasoning"],
)
def test_a_run_in_which_nothing_is_usable_stops_early_with_the_cause(service, answer, most, said):
    service.usual = answer
    with pytest.raises(ulmus.UlmusError, match=said):
        hosted(service, **PAID, budget=320)
    assert ulmus.open_run("run").summary()["model_calls"] == len(service.calls) <= most


def test_a_run_that_turns_useless_stops_and_goes_on_with_another_model(service):
    service.usual = lambda call: chat(
        program(call) if len(service.calls) < 10 or call.body["model"] == "n" else ""
    )
    with pytest.raises(ulmus.UlmusError, match="nothing is usable"):
        hosted(service, **PAID, budget=60)
    assert hosted(service, model="openai:n", budget=None).progress.valid > 25


def test_rare_successes_keep_a_run_going(service):
    numbers = itertools.count()
    service.usual = lambda call: chat("No." if next(numbers) % 15 else program(call))
    assert hosted(service, **PAID, budget=50, window=1).progress.valid == 4


def test_a_free_models_failing_children_do_not_stop_a_run(service):
    service.usual = chat("```python\ndef f():\n    return 1.0\n```")
    assert hosted(service, budget=90).progress.evaluated == 90


def test_skip_failing_goes_on_regardless_and_the_cause_is_told_at_the_end(service, capsys):
    service.usual = chat("No.")
    assert hosted(service, **PAID, budget=40, skip_failing=True).progress.evaluated == 40
    assert "replied 'No.'" in " ".join(capsys.readouterr().err.split())
