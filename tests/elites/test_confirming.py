"""Measuring a would-be best again, on children whose true values are known."""

import itertools
from random import Random
from statistics import fmean

import pytest
from scipy import stats

from ulmus.core.confirmation import interval
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.elites.confirmer import Confirmer


class Bench:
    """`draw(id)` gives one measurement, or None for a failure."""

    def __init__(self, draw, count, *, seeds=1, minimize=True, noisy=False):
        self.draw, self.turns = draw, []
        made = [Individual(id=id, genome=str(id), **vars(self.evaluation(id))) for id in range(count)]
        self.firsts = [one.fitness for one in made]
        confirmer = Confirmer(None, self.measure, made.__getitem__, minimize=minimize, noisy=noisy)
        self.committed = result(confirmer.begin(made[:seeds]))
        self.committed += [result(confirmer.consider(child)) for child in made[seeds:]]
        self.state = confirmer.state
        self.summary = self.state.summary(minimize=minimize)

    def evaluation(self, id):
        if (score := self.draw(id)) is None:
            return Evaluation(status=Status.ERROR, feedback="IndexError")
        return Evaluation(status=Status.OK, fitness=score)

    def measure(self, occasion, individuals):
        assert occasion not in dict(self.turns), "the same occasion would give the same random seeds"
        self.turns.append((occasion, [one.id for one in individuals]))
        yield
        return [self.evaluation(one.id) for one in individuals]


def result(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def timed(truths, seed, noise=lambda rng: rng.uniform(0.7, 1.3), **options):
    rng = Random(seed)
    return Bench(lambda id: truths[id] * noise(rng), len(truths), **options)


def scripted(*draws, **options):
    """Each individual's measurements in order. The last is repeated."""
    left = [list(one) for one in draws]
    return Bench(lambda id: left[id].pop(0) if len(left[id]) > 1 else left[id][0], len(left), **options)


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: rng.uniform(0.7, 1.3),
        lambda rng: rng.lognormvariate(-0.125, 0.5),
        lambda rng: sum(rng.random() < 0.5 for _ in range(6)) / 3,
    ],
    ids=["uniform", "skewed", "coarse"],
)
def test_a_run_with_no_gain_claims_none(noise):
    runs = [timed([10] * 100, seed, noise, noisy=True) for seed in range(40)]
    assert sum(run.summary["gain"] is not None for run in runs) <= 2
    assert fmean(run.state.fitness for run in runs) == pytest.approx(10, rel=0.06)
    assert fmean(min(run.firsts) for run in runs) < 7.5


@pytest.mark.parametrize("minimize", [True, False])
def test_a_fifth_is_found_under_noise_of_three_tenths(minimize):
    better = 8 if minimize else 12
    truths = [10] + [better if id % 10 == 9 else 10 for id in range(100)]
    runs = [timed(truths, seed, minimize=minimize) for seed in range(30)]
    found = [run for run in runs if truths[run.state.best] == better]
    assert len(found) >= 28
    assert sum(run.summary["interval"][0] <= better <= run.summary["interval"][1] for run in found) >= 25
    assert all(run.summary["gain_interval"][0] > 0 for run in found)


def test_the_cost_is_counted_and_grows_slower_than_the_run():
    short, long = timed([10] * 200, 0), timed([10] * 3200, 0)
    assert long.state.evaluations == sum(len(ids) for _, ids in long.turns)
    assert long.state.evaluations < 5 * short.state.evaluations < 5 * 400


def test_a_score_that_repeats_costs_one_evaluation_for_each_record():
    run = scripted([5], [6], [4], [4.5], [3 + 1e-12, 3], [3.5])
    assert (run.state.best, run.state.fitness, run.state.evaluations) == (4, 3 + 1e-12, 3)
    assert not run.state.has_varied
    assert [one.measurements for one in run.committed] == [()] * 6


def test_the_test_takes_turns_with_the_seed_and_reports_only_its_own_measurements():
    run = scripted([10, 10.1, 9.9, 10, 10.2, 10], [0.1, 5.1, 4.9, 5])
    assert run.turns[-1][1] == [1, 0, 0, 1, 1, 0]
    assert run.state.fitness == run.committed[1].fitness == pytest.approx(5)
    assert run.committed[1].measurements == (0.1, 5.1, 4.9, 5)


def test_a_random_child_of_a_steady_seed_is_not_believed_on_its_luck():
    run = scripted([10], [2, 30, 31, 29], [9])
    assert (run.state.best, run.state.varies, run.state.has_varied) == (2, False, True)
    assert run.committed[1].fitness > 10


def test_once_a_child_has_varied_two_equal_scores_are_not_enough():
    run = scripted([10], [9, 30, 31], [2, 2, 40, 41])
    assert run.state.best == 0


def test_a_child_that_fails_when_it_is_run_again_has_failed():
    run = scripted([10], [2, None])
    assert run.state.best == 0
    assert (run.committed[1].status, run.committed[1].fitness) == (Status.ERROR, None)
    assert run.committed[1].feedback == "it scored 2, but failed when it was run again: IndexError"


def test_where_the_seed_fails_at_times_too_a_child_may():
    run = scripted([10, None, 10.1, 9.9, 10, 10.2, 10], [5, 5.1, None, 4.9, 5.2, 5])
    assert run.state.best == 1


def test_the_gain_is_over_the_seed_that_is_truly_best():
    run = scripted([1, 20, 21], [12, 10, 11, 10.5], [15, 16], seeds=3)
    assert (run.state.seed, run.summary["gain"]) == (1, None)
    assert 10 <= run.state.fitness <= 11


def test_a_gain_is_still_found_after_the_machine_has_become_slower():
    rng, calls = Random(0), itertools.count()

    def seconds(id):
        """The seed and 39 children are first scored, and some again, on the faster machine."""
        is_later = id >= 40 or next(calls) >= 70
        return (8 if id == 90 else 10) * (2 if is_later else 1) * rng.gauss(1, 0.02)

    run = Bench(seconds, 100)
    assert (run.state.best, run.summary["gain"]) == (90, pytest.approx(4, rel=0.25))


def test_the_interval_is_students():
    values = [3.1, 2.2, 5.0, 4.4, 3.9]
    assert interval(values) == pytest.approx(list(stats.ttest_1samp(values, 0).confidence_interval()))
