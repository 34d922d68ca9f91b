"""Whole runs whose scores vary: what they report as the best, and what that costs."""

import itertools
import os
import re
import time
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import ulmus
from ulmus.cli.printing import summary_text


def writer(every=None):
    """Each child takes 10, or one in `every` takes 8. All differ."""

    def write(prompt, seed):
        return f"```\n{8 if every and seed % every == 0 else 10} {seed}\n```"

    return write


def timer():
    """Its noise follows from the text and its count, and not from the order in which threads come."""
    counts = Counter()

    def seconds(text):
        counts[text] += 1
        return float(text.split()[0]) * Random(f"{text} {counts[text]}").uniform(0.7, 1.3)

    return seconds


def evolve(scorer, every=None, **settings):
    usual = {"language": "text", "minimize": True, "budget": 80, "out": "run", "workers": 1}
    models = {"model": writer(every), "operator": "rewrite"}
    return ulmus.evolve(scorer, ["10 seed"], progress=False, **usual | models | settings)


@pytest.mark.parametrize("noisy", [True, False])
def test_with_no_gain_the_best_is_the_seed_everywhere(noisy):
    result = evolve(timer(), noisy=noisy)
    summary = result.summary()
    low, high = summary["confirmation"]["interval"]
    assert (result.best.id, summary["confirmation"]["gain"]) == (0, None)
    assert low < 10 < high
    assert result.best.fitness == result.progress.best == summary["best_seed_fitness"]
    assert Path(summary["best"]["path"]).read_text() == result.best.genome
    for text in (summary_text(summary, genome=False), result.report().read_text(), result._repr_html_()):
        assert "no gain shown" in text
        assert f"took {summary['confirmation']['evaluations']} evaluations" in text


@pytest.mark.parametrize("noisy", [True, False])
def test_a_real_gain_is_reported_with_its_interval(noisy):
    result = evolve(timer(), every=8, noisy=noisy)
    summary = result.summary()
    low, high = summary["confirmation"]["gain_interval"]
    assert result.best.genome.startswith("8 ")
    assert 0 < low < 2 < high
    assert result.best in result.archive
    assert Path(summary["best"]["path"]).read_text() == result.best.genome
    assert len(result.dataframe().loc[result.best.id, "measurements"]) > 3


def test_the_count_of_evaluations_is_the_true_one():
    calls, seconds = [], timer()
    result = evolve(lambda text: calls.append(text) or seconds(text), every=8)
    assert len(calls) == 1 + result.progress.valid + result.summary()["confirmation"]["evaluations"]


def test_a_lucky_score_does_not_reach_the_target():
    result = evolve(timer(), target=8)
    assert (result.progress.evaluated, result.summary()["ended_by"]) == (80, None)


def test_the_held_out_score_is_of_the_best_that_is_believed():
    result = evolve(timer(), held_out=lambda text: len(text))
    assert result.summary()["held_out"]["best"] == len("10 seed")


def test_a_program_that_draws_from_its_own_seed_gives_the_same_run_resumed_and_replayed():
    seed = "import random\ndef f():\n    return 10.0 * random.uniform(0.9, 1.1)\n"

    def run(out, **settings):
        return ulmus.evolve(lambda program: program.call("f"), [seed], out=out, progress=False, **settings)

    whole = run("whole", operator="jitter", budget=24, workers=2)
    run("parts", operator="jitter", budget=11, workers=1)
    parts = run("parts", operator="jitter", budget=24, workers=3)
    assert whole.summary()["confirmation"]["gain"] > 0
    for other in (parts, run("again", replay="whole")):
        assert (other.digest, other.best) == (whole.digest, whole.best)
        assert other.summary()["confirmation"] == whole.summary()["confirmation"]


def test_a_run_that_varied_unannounced_replays():
    seconds = timer()
    original = evolve(seconds, every=8)
    again = ulmus.evolve(seconds, ["10 seed"], language="text", minimize=True, replay="run", out="again")
    assert list(again.individuals()) == list(original.individuals())


def test_a_scorer_that_has_begun_to_vary_is_noticed_on_resume(monkeypatch):
    counts = Counter()

    def seconds(text):
        counts[text] += 1
        noise = Random(f"{text} {counts[text]}").uniform(-1, 1)
        return float(text.split()[0]) + noise * Path("busy").exists()

    assert not evolve(seconds, every=8, budget=20).summary()["confirmation"]["varies"]
    Path("busy").touch()
    result = evolve(seconds, every=8, budget=20)
    assert result.summary()["confirmation"]["varies"]
    assert result.best.genome.startswith("8 ")


def test_a_record_that_arrives_as_the_time_ends_is_still_confirmed(monkeypatch):
    ages = [0.0]
    monkeypatch.setattr("ulmus.run.session.Session.age", lambda self: ages[-1])

    def length(text):
        if text != "10 seed" and not ages[-1]:
            ages.append(1.5)
            time.sleep(0.3)  # for the run to notice, which it may also do later
        return float(text.split()[0])

    result = evolve(length, every=1, budget_time=1)
    assert (result.summary()["ended_by"], result.best.fitness) == ("budget_time", 8)


@pytest.mark.parametrize("noisy", [True, False])
def test_a_search_is_asked_again_only_if_it_is_noisy(noisy):
    seconds, told = timer(), 0
    settings = {"language": "text", "minimize": True, "model": writer(), "operator": "rewrite"}
    with ulmus.Search(["10 seed"], out="run", budget=20, noisy=noisy, **settings) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, seconds(candidate.genome))
                told += 1
        assert search.done
        confirmation = search.result().summary()["confirmation"]
    assert told == 21 + (confirmation["evaluations"] if noisy else 0)
    assert (confirmation is not None) == noisy


def test_a_best_that_fails_on_resume_is_dropped_with_the_reason(monkeypatch):
    def seconds(text):
        if text != "10 seed" and os.environ["FLAKY"]:
            os.environ["FLAKY"], fails = os.environ["FLAKY"][1:], os.environ["FLAKY"][0] == "x"
            assert not fails, "out of range"
        return float(text.split()[0])

    monkeypatch.setenv("FLAKY", "")
    assert evolve(seconds, every=1, budget=1).best.id == 1
    monkeypatch.setenv("FLAKY", "x.x")
    summary = evolve(seconds, every=1, budget=1).summary()
    assert summary["best"]["id"] == 0
    assert re.search("individual 1 is no longer the best.*out of range", summary_text(summary, genome=False))


def test_a_best_that_fails_the_held_out_check_comes_with_a_caution():
    result = evolve(
        lambda text: float(text[:2]), every=1, budget=1, held_out=lambda text: 1 / (text[0] == "1")
    )
    for text in (summary_text(result.summary(), genome=False), result.report().read_text()):
        assert "failed the held-out check" in text


def test_a_seed_that_only_passes_once_is_not_said_to_repeat():
    calls = itertools.count()
    summary = evolve(lambda text: float("nan") if next(calls) else 1, budget=0).summary()
    assert "the best failed in 5 of its repeats" in summary_text(summary, genome=False)
