"""A cap holds against the service's own bill, which includes the tries that gave the run nothing."""

import contextlib
import itertools
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ulmus
from tests.billing import PRICE, Biller, limit, program
from tests.services import Stream, chat, error, events, message
from tests.stand_ins import cli, hosted, wait_for
from tests.ui.test_server import client, get
from ulmus.models.hosted import sender
from ulmus.run.log import Log

PAID = {"price": PRICE, "budget": 500, "operator": "rewrite"}
TASK = 'seeds = ["def f():\\n    return 1.0\\n"]\ndef score(p): return len(p.source)\n'
LOSSES = {
    "silence": lambda answer: time.sleep(0.5) or answer,
    "hanging up": lambda answer: None,
    "a broken stream": lambda answer: (200, Stream([*events(answer[1])[:3], None])),
    "a gateway's timeout": lambda answer: error(504, "upstream timed out"),
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.005)


def losing_every_third(biller, lose):
    """What is lost is as dear as it can be."""
    numbers, mine = itertools.count(), threading.local()
    biller.needs = lambda call: limit(call) if mine.is_lost else 2000

    def answer(call):
        mine.is_lost = next(numbers) % 3 == 0
        return lose(biller(call)) if mine.is_lost else biller(call)

    return answer


@pytest.mark.parametrize("loss", LOSSES)
def test_lost_tries_count_against_a_cap_in_dollars(service, loss):
    service.usual = losing_every_third(biller := Biller(), LOSSES[loss])
    summary = hosted(service, **PAID, budget_dollars=1.5, request_timeout=0.3).summary()
    spend = summary["spend"]
    assert summary["ended_by"] == "budget_dollars" and summary["valid"]
    assert spend["dollars"] < biller.dollars <= spend["dollars"] + spend["unanswered"]["dollars"] <= 1.5
    assert spend["unanswered"]["requests"] == len(service.calls) - summary["model_calls"]
    assert get(client(), "status")["unanswered"] == spend["unanswered"]["dollars"]


def test_lost_tries_count_against_a_cap_in_tokens_over_all_sessions(service):
    service.usual = losing_every_third(biller := Biller(), LOSSES["hanging up"])
    for cap in (60_000, 60_000, 150_000):
        hosted(service, **PAID, budget_tokens=cap)
        assert cap / 2 < sum(biller.tokens) <= cap


def test_lost_tries_and_a_judges_calls_count_against_a_cap_in_calls_over_all_sessions(service):
    service.usual = losing_every_third(Biller(), LOSSES["hanging up"])

    def score(source):
        return len(ulmus.Judge().answer([source])[0])

    for cap in (7, 7, 20):
        summary = hosted(service, scorer=score, **PAID, budget_calls=cap).summary()
        assert summary["ended_by"] == "budget_calls" and cap - 2 <= len(service.calls) <= cap


def test_a_judges_lost_tries_count_too(service):
    service.usual = losing_every_third(biller := Biller(), LOSSES["hanging up"])

    def score(source):
        return len(ulmus.Judge().answer([source])[0])

    result = hosted(service, scorer=score, **PAID | {"operator": "jitter"}, budget_dollars=2)
    assert result.summary()["ended_by"] == "budget_dollars" and 1 < biller.dollars <= 2


def test_a_search_stops_at_its_cap_when_a_try_is_lost(service):
    service.usual = losing_every_third(biller := Biller(), LOSSES["hanging up"])
    settings = PAID | {"model": f"openai:m@{service.url}", "budget_dollars": 1.5}
    with ulmus.Search(["def f():\n    return 1.0\n"], out="run", **settings) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, len(candidate.genome))
        assert search.done and 0.75 < biller.dollars <= 1.5


@pytest.mark.parametrize("status", [429, 500, 503, 529])
@pytest.mark.slow_after(2)
def test_a_try_that_the_service_turns_down_costs_nothing(service, status):
    service.script, service.usual = [error(status)] * 8, (biller := Biller())
    summary = hosted(service, **PAID | {"budget": 6}, budget_dollars=0.5).summary()
    assert summary["evaluated"] == 6 and summary["spend"]["dollars"] == pytest.approx(biller.dollars)
    assert summary["spend"]["unanswered"] == {"requests": 0, "tokens": 0, "dollars": 0}


def test_a_paid_model_that_is_silent_for_too_long_gets_more_time(service, capsys):
    biller = Biller()
    service.usual = lambda call: time.sleep(0.3 if len(service.calls) > 1 else 3) or biller(call)
    assert hosted(service, **PAID | {"budget": 3}, window=1, request_timeout=0.25).progress.valid == 3
    assert len(service.calls) == 4 and "From now on it has 1 s" in " ".join(capsys.readouterr().err.split())


def test_a_reply_with_no_count_of_tokens_may_have_cost_the_most(service):
    biller = Biller(limit)
    service.usual = lambda call: (200, {"choices": biller(call)[1]["choices"]})
    assert hosted(service, **PAID, budget_dollars=1).progress.valid and biller.dollars <= 1


def test_writing_to_the_cache_costs_more_than_a_given_price(service):
    service.usual = message("No.", cache_creation_input_tokens=1000)
    spend = hosted(service, model="anthropic:m", price=PRICE, budget=1).summary()["spend"]
    assert spend["dollars"] == pytest.approx((100 * 2 + 1000 * 2.5 + 20 * 10) / 1e6)


def test_a_service_that_bills_more_than_its_price_is_believed(service, capsys):
    biller = Biller(limit)

    def dearer(call):
        status, body = biller(call)
        prompt, reply = body["usage"].values()
        return status, body | {"usage": body["usage"] | {"cost": 3 * (prompt * 2 + reply * 10) / 1e6}}

    service.usual = dearer
    spent = hosted(service, **PAID, max_tokens=2000, budget_dollars=1).summary()["spend"]["dollars"]
    assert spent == pytest.approx(3 * biller.dollars) and 0.9 < spent <= 1
    assert "bills 3.0 times its price" in capsys.readouterr().err


def test_what_replies_have_cost_is_allowed_for_in_every_session(service):
    """This service does not count reasoning against the limit."""
    usage = {"prompt_tokens": 100, "completion_tokens": 9000}
    service.usual = lambda call: (200, chat(program(call))[1] | {"usage": usage})
    for _ in range(2):
        spend = hosted(service, **PAID, max_tokens=1000, budget_dollars=0.96).summary()["spend"]
        assert 0.87 < spend["dollars"] <= 0.96


def test_tries_that_may_be_billed_are_few_even_with_no_cap(service, monkeypatch):
    monkeypatch.setattr(sender, "_FIRST_WAIT", 0.0005)
    service.usual = error(524, "a timeout occurred")
    with pytest.raises(ulmus.UlmusError, match="lost 4 tries"):
        hosted(service, **PAID, window=1)
    assert len(service.calls) == 4


def test_a_servers_error_after_a_long_wait_may_be_billed(service, monkeypatch):
    monkeypatch.setattr(sender, "_WORKED", 0.05)
    service.script, service.usual = [lambda call: time.sleep(0.1) or error(502)], Biller()
    assert hosted(service, **PAID | {"budget": 1}).summary()["spend"]["unanswered"]["requests"] == 1


def test_a_reply_whose_stream_breaks_after_its_end_is_not_bought_again(service):
    service.usual = lambda call: (200, Stream([*events(chat(program(call))[1])[:-1], None]))
    summary = hosted(service, **PAID | {"budget": 2}).summary()
    assert (summary["valid"], len(service.calls), summary["spend"]["unanswered"]["requests"]) == (2, 2, 0)


def test_the_last_requests_get_less_room_so_that_most_of_a_cap_is_used(service):
    service.usual = biller = Biller()
    summary = hosted(service, **PAID, budget_dollars=0.5).summary()
    assert 0.45 < biller.dollars <= 0.5 and summary["evaluated"] == len(service.calls)
    assert limit(service.calls[0]) == 25_000 and 4000 <= limit(service.calls[-1]) < 7000


def test_a_cap_below_one_full_request_still_buys_children(service):
    service.usual = biller = Biller()
    assert hosted(service, **PAID, budget_dollars=0.2).progress.valid >= 7 and biller.dollars <= 0.2


def test_a_dry_run_says_when_a_cap_would_buy_nothing(service):
    Path("task.py").write_text(TASK)
    flags = "--model", f"openai:m@{service.url}", "--price", PRICE, "--budget-dollars", 0.05, "--dry-run"
    assert "would make no child" in cli("run", "task.py", *flags, check=True).stdout


def test_a_reply_that_only_a_cap_cut_off_makes_no_child(service):
    service.usual = Biller()
    whole = list(hosted(service, "whole", **PAID | {"budget": 30}).individuals())
    service.usual = biller = Biller(lambda call: 2000 if limit(call) > 15_000 else 20_000)
    capped = list(hosted(service, **PAID | {"budget": 30}, budget_dollars=0.5).individuals())
    assert 10 < len(capped) < 30 and capped == whole[: len(capped)] and biller.dollars <= 0.5
    assert list(hosted(service, budget=None, budget_dollars="none").individuals()) == whole


@contextlib.contextmanager
def run_with_requests_in_flight(service, biller, *flags):
    """Gives the process, and the event that lets the service answer. Under a cap, the first goes alone."""
    Path("task.py").write_text(TASK)
    answering = threading.Event()
    service.script, service.usual = [biller], lambda call: (biller(call), answering.wait(60))[0]
    command = [
        "run",
        "task.py",
        "--model",
        f"openai:m@{service.url}",
        "--price",
        PRICE,
        "--out",
        "run",
        "--without=founders,depth,tree,tune",
        *flags,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "ulmus", *command], stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            wait_for(lambda: len(service.calls) == 5)
            yield run, answering
        finally:
            run.kill()
            answering.set()


def test_requests_in_flight_at_a_kill_count(service):
    with run_with_requests_in_flight(service, biller := Biller(limit), "--budget-dollars", "1.85"):
        pass
    assert "4 requests with no known bill: at most $1.0" in cli("show", "run").stdout
    assert "Unanswered, at most" in ulmus.open_run("run").report().read_text()
    done = cli("run", "task.py", "--out", "run", check=True)
    assert len(service.calls) == 7 and biller.dollars <= 1.85 and "whose bill is not known" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_patient", [True, False])
def test_ctrl_c_waits_for_replies_that_cost_money_until_it_is_pressed_again(service, is_patient):
    with run_with_requests_in_flight(service, Biller(), "--budget-dollars", "10") as (run, answering):
        run.send_signal(signal.SIGINT)
        assert any("Stopping once" in line for line in run.stderr)
        answering.set() if is_patient else run.send_signal(signal.SIGINT)
        assert run.wait(20) == 130
    summary = ulmus.open_run("run").summary()
    counts = summary["model_calls"], summary["spend"]["unanswered"]["requests"]
    assert counts == ((5, 0) if is_patient else (1, 4))


def test_the_log_has_the_services_own_name_for_the_model(service):
    service.usual = 200, chat("No.")[1] | {"model": "m-2026-12-01"}
    hosted(service, budget=1, operator="rewrite")
    with Log(Path("run")) as log:
        assert [reply.model for _, reply in log.calls(1, "rewrite")] == ["m-2026-12-01"]
