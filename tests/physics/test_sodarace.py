import math

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks import box2d_trial
from benchmarks.evolved import evolved
from ulmus.domains.sodarace.body import read_body
from ulmus.physics.sodarace import distance, trial
from ulmus.physics.terrain import TERRAINS

FLAT = TERRAINS["flat"]


def walker(joints, muscles):
    return read_body({"joints": joints, "muscles": [(*m, 0, 0)[:4] for m in muscles]}).walker()


SQUARE = walker(
    [(0, 0), (0, 10), (10, 10), (10, 0), (5, 5)],
    [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4), (0, 4, 5), (1, 4, 10), (2, 4, 2)],
)
WHEEL = walker(
    [(0.5 + 1.5 * math.cos(6.28 * i / 9), -0.5 + 1.5 * math.sin(6.28 * i / 9)) for i in range(8)] + [(12, 6)],
    [(i, j, size, (i + 1) / 8) for i in range(8) for j, size in (((i + 1) % 8, 1), ((i + 2) % 8, 1), (8, 3))],
)


@pytest.fixture(scope="module")
def walkers():
    return [read_body(child.data).walker() for child in evolved(220)[-200:]]


@pytest.mark.parametrize(
    ("body", "measures", "moves", "fitness"),
    [
        (SQUARE, (70.4, 68.181818, 241.586514), -33.18, 32.28),
        (WHEEL, (56.164081, 88.025759, 464.568415), 22.66, 19.56),
    ],
)
def test_known_values(body, measures, moves, fitness):
    assert (body.height, body.width, body.mass) == pytest.approx(measures)
    assert distance(box2d_trial.trial(body, FLAT)) == pytest.approx(fitness, abs=0.01)
    poses = trial(body, FLAT)
    assert (poses[1] - poses[0])[:, 0].mean() == pytest.approx(moves, rel=0.01)
    assert distance(poses) == pytest.approx(fitness, rel=0.01)


@pytest.mark.parametrize("terrain", TERRAINS)
@pytest.mark.slow
def test_evolved_walkers_rank_as_in_box2d(walkers, terrain):
    ours = [distance(trial(body, TERRAINS[terrain])) for body in walkers]
    theirs = [distance(box2d_trial.trial(body, TERRAINS[terrain])) for body in walkers]
    assert spearmanr(ours, theirs).statistic >= (0.99 if terrain == "flat" else 0.98)


@pytest.mark.parametrize("top", [(1, 20), (-30, 60), (0.1, 5)])
def test_a_stick_that_falls_over_scores_about_nothing(top):
    poses = trial(walker([(0, 0), top], [(0, 1)]), FLAT)
    assert poses[-1, :, 1].max() < 2.1  # it did fall
    assert distance(poses) < 1


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("terrain", ["slope", "bumps", "tunnel"])
def test_each_terrain_is_harder_than_flat_ground_and_cannot_be_passed_through(walkers, terrain):
    best = sorted(walkers, key=lambda body: -distance(trial(body, FLAT)))[:20]
    runs = [trial(body, TERRAINS[terrain], frames=90) for body in best]
    assert sum(map(distance, runs)) < 0.95 * sum(distance(trial(body, FLAT)) for body in best)
    for body, poses in zip(best, runs, strict=True):
        floor, ceiling = TERRAINS[terrain].around(0, body.width)
        assert (poses[..., 1] > np.interp(poses[..., 0], *floor.T)).all()
        assert not len(ceiling) or (poses[..., 1] < np.interp(poses[..., 0], *ceiling.T)).all()


def test_the_animation_shows_the_trial_that_was_scored():
    np.testing.assert_array_equal(trial(WHEEL, FLAT, frames=150)[[0, -1]], trial(WHEEL, FLAT))


def test_extreme_bodies_stay_finite():
    body = walker(
        [(-1000, 0), (1000, 1000), (0, -1000), (0.02, -1000)], [(0, 1, 10), (1, 2, -10), (2, 3, 10)]
    )
    assert all(np.isfinite(trial(body, terrain)).all() for terrain in TERRAINS.values())
