"""A function that is given to `evolve`."""

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from random import seed

import numpy as np
import pytest

import ulmus
from tests.stand_ins import Reader, is_alive, start_python, wait_for
from ulmus.core.clock import Clock
from ulmus.tasks.random_state import Turns

PROGRAMS = [f"def f(x):\n    return {factor} * x\n" for factor in (1.5, 2.5, 3.5)]


def evolve(scorer, out, workers, **settings):
    settings = {"seeds": PROGRAMS, "operator": "jitter", "budget": 12, "progress": False} | settings
    return ulmus.evolve(scorer, out=out, workers=workers, **settings)


def scores(result):
    return [(one.genome, one.status, one.fitness) for one in result.individuals()]


def with_random(program):
    seed(0)
    return sum(program.call("f", random.random()) for _ in range(10))


def with_numpy_for_some(program):
    if program.source in PROGRAMS:
        return 100
    np.random.seed(1)
    return sum(program.call("f", time.sleep(0.002) or np.random.normal()) for _ in range(5))


def putting_the_state_back(program):
    state = random.getstate()
    total = with_random(program)
    random.setstate(state)
    return total


def with_torch(program):
    import torch

    torch.manual_seed(2)
    return sum(program.call("f", torch.rand(1).item()) for _ in range(10))


def with_a_judge(program):
    seed(3)
    return random.random() + ulmus.Judge().logprobs([(program.source, "1")])[0] + random.random()


@pytest.mark.parametrize(
    "scorer",
    [
        with_random,
        with_numpy_for_some,
        putting_the_state_back,
        with_a_judge,
        pytest.param(with_torch, marks=pytest.mark.slow),
    ],
)
def test_a_scorer_that_seeds_a_global_generator_scores_as_on_one_worker(scorer):
    alone = evolve(scorer, "alone", 1, judge=Reader())
    assert scores(evolve(scorer, "together", 3, judge=Reader(delay=0.01))) == scores(alone)


def test_scorers_that_only_draw_still_run_at_once_and_keep_their_side_effects():
    inside, company = [], []

    def score(text):
        random.random(), np.random.rand(100_000)
        inside.append(text)
        time.sleep(0.05)
        company.append(len(inside))
        inside.remove(text)
        return 1

    evolve(score, "run", 3, language="text", budget=30)
    assert max(company[10:]) > 1


def test_a_run_whose_scorer_draws_nothing_leaves_the_callers_generators_alone():
    seed(5), np.random.seed(5)
    evolve(len, "run", 2, language="text")
    assert (random.random(), np.random.rand()) == (random.Random(5).random(), np.random.RandomState(5).rand())


@pytest.mark.cold
def test_the_subprocesses_of_an_overdue_scorer_are_killed_and_the_callers_are_not():
    def score(text):
        if text != "1.5":
            subprocess.run("sleep 600 & echo $! > process; wait", shell=True, check=True)
        return 1

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as callers:
        result = evolve(score, "run", 1, seeds=["1.5"], language="text", budget=1, timeout=1)
        assert callers.poll() is None
    assert [one.status for one in result.individuals()] == ["ok", "timeout"]
    wait_for(lambda: not is_alive(int(Path("process").read_text())))


STUCK = """
import ctypes, itertools, os, re, threading, time, ulmus, ulmus.core.clock
ulmus.core.clock.GRACE = 0.5

def backtrack(): re.fullmatch("(a+)+", "a" * 99 + "b")
def count(): sum(itertools.count())
def sleep(): ctypes.PyDLL(None).sleep(600)
def delegate():
    thread = threading.Thread(target=lambda: (time.sleep(0.3), backtrack()), daemon=True)
    thread.start(), thread.join()

turn = threading.Lock()

def score(text):
    with turn, open("first", "a+") as first:
        if text != "1.5 2.5" and not first.tell():
            first.write(text)
    if text == open("first").read():
        {how}()
    time.sleep(0.05)
    return 1

ulmus.evolve(
    score, ["1.5 2.5"], language="text", operator="jitter", budget=6, timeout={timeout}, workers=2, out="run"
)
"""


@contextlib.contextmanager
def stuck(how, timeout):
    with start_python(STUCK.format(how=how, timeout=timeout), start_new_session=True) as run:
        try:
            yield run
        finally:
            run.kill()


def culprit_alone_failed(run):
    errors = run.communicate(timeout=120)[1]
    assert not run.returncode, errors
    failed = [one for one in ulmus.open_run("run").individuals() if one.status not in ("ok", "duplicate")]
    return [(one.genome, one.status) for one in failed] == [(Path("first").read_text(), "timeout")]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("how", ["sleep", "backtrack", "count"])
def test_a_scorer_that_holds_the_interpreters_lock_is_a_timeout_and_the_run_goes_on(how):
    with stuck(how, 1) as run:
        assert culprit_alone_failed(run)


@pytest.mark.slow
def test_if_it_cannot_be_freed_the_same_call_carries_on_past_that_child():
    with stuck("delegate", 1) as run:
        assert "the same call carries on, past that child" in run.communicate(timeout=120)[1]
    with stuck("delegate", 1) as run:
        assert culprit_alone_failed(run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "kill", "said"),
    [
        ("backtrack", os.kill, "KeyboardInterrupt"),
        ("delegate", os.killpg, "Interrupted: the scorer is stuck"),
    ],
)
def test_ctrl_c_works_while_a_scorer_holds_the_interpreters_lock(how, kill, said):
    with stuck(how, 600) as run:
        wait_for(lambda: os.path.exists("first") and os.path.getsize("first"))
        time.sleep(1)
        kill(run.pid, signal.SIGINT)
        assert said in run.communicate(timeout=120)[1]
    assert "timeout" not in {one.status for one in ulmus.open_run("run").individuals()}


def test_scores_that_end_as_the_run_closes_are_kept():
    import torch

    torch.manual_seed(0)  # the caller's state, which closing puts back
    turns, kept = Turns(), []
    with turns.scoring(Clock(10).start()):
        with turns.scoring(Clock(10).start()):
            turns.close()
        kept.append("the second")
    assert kept == ["the second"]
