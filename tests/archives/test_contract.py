"""What every archive has to do, and then what tells each from the others."""

import json
import math
import sys
from collections import Counter
from random import Random
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ulmus
from tests.archives import own
from tests.stand_ins import quickly
from ulmus.archives import ARCHIVES
from ulmus.archives.deep_grid import DeepGrid
from ulmus.archives.elites import EliteMap
from ulmus.archives.front import Front
from ulmus.archives.genetic import Genetic
from ulmus.archives.partitions import Grid, Voronoi, centroids_around, centroids_in_cube
from ulmus.core.records import Individual, Measure, Status
from ulmus.elites import ledger
from ulmus.elites.own_archive import LiveMap, OwnArchive

AXES = {"a": Measure(0, 1, 3), "b": Measure(0, 1, 3)}
CENTROIDS = centroids_in_cube(9, 2, np.random.default_rng(0))
KINDS = {
    "grid": lambda **scoring: EliteMap(Grid(AXES), **scoring),
    "deep-grid": lambda **scoring: DeepGrid(Grid(AXES), depth=3, seed=0, **scoring),
    "cvt": lambda **scoring: EliteMap(Voronoi(CENTROIDS, AXES), **scoring),
    "population": lambda **scoring: Genetic(Grid(AXES), size=6, tournament=2, **scoring),
}
OWN = {"rings": own.Rings, "latest": own.Latest, "pyribs": own.Ribs}
each_kind = pytest.mark.parametrize(
    "kind", [*ARCHIVES, "rings", "latest", pytest.param("pyribs", marks=pytest.mark.slow)]
)
rows = st.lists(st.tuples(st.integers(-5, 5), st.floats(-1, 2), st.floats(0, 1)), min_size=1, max_size=50)


def one(id, fitness, a=0.0, b=0.0, **fields):
    fields = {"status": Status.OK, "measures": {"a": a, "b": b}, **fields}
    return Individual(id=id, genome=str(id), fitness=fitness, **fields)


class Logged:
    """The individuals so far, as a user's archive is filled from them again."""

    def __init__(self, everyone):
        self.everyone = everyone

    def __len__(self):
        return 0

    def individuals(self, stop):
        return self.everyone[:stop]


def empty(kind, everyone=(), **scoring):
    if kind in OWN:
        return LiveMap(Grid(AXES), own=OwnArchive.of(OWN[kind]()), log=Logged(everyone), **scoring)
    return KINDS[kind](**scoring)


def filled(archive, everyone):
    for individual in everyone:
        archive.add(individual)
    return archive


@each_kind
@given(rows, st.booleans())
def test_the_totals_follow_from_the_members(kind, rows, minimize):
    archive, sign = empty(kind, minimize=minimize, offset=1), -1 if minimize else 1
    for id, row in enumerate(rows):
        offered = {member.id for member in archive.members()} | {id}
        dropped = [gone.id for gone in archive.add(one(id, *row))]
        assert sorted(dropped) == sorted(offered - {member.id for member in archive.members()})
        best = {}
        for member in archive.members():
            niche = archive.partition.niche(member)
            best[niche] = max(best.get(niche, -math.inf), sign * member.fitness)
        assert len(archive) == len(best)
        assert archive.qd_score == pytest.approx(sum(max(0, quality - sign) for quality in best.values()))
        rivals = [sign * fitness for fitness, *_ in rows[: id + 1]] if kind in OWN else best.values()
        assert sign * archive.best.fitness == max(rivals)
        qualities = [sign * elite.fitness for elite in archive]
        assert qualities == sorted(qualities, reverse=True)
        assert not best or archive.sample(Random(id)) in archive.members()


@each_kind
@given(rows, rows)
def test_one_restored_from_a_snapshot_carries_on_alike(kind, before, after):
    everyone = [one(id, *row) for id, row in enumerate(before + after)]
    original, copy = filled(empty(kind), everyone[: len(before)]), empty(kind, everyone)
    copy.restore(json.loads(json.dumps(original.snapshot())), everyone.__getitem__)
    for individual in everyone[len(before) :]:
        assert original.add(individual) == copy.add(individual)
        if len(original):
            assert original.sample(Random(individual.id)) == copy.sample(Random(individual.id))
    assert (original.digest(), original.qd_score, list(original)) == (
        copy.digest(),
        copy.qd_score,
        list(copy),
    )


@each_kind
def test_neither_a_failure_nor_a_member_enters(kind):
    archive = empty(kind)
    assert archive.add(failure := one(0, None, status=Status.CRASH)) == [failure]
    assert (len(archive), archive.best) == (0, None)
    assert archive.add(one(1, 1.0)) == []
    assert archive.add(one(1, 1.0)) == [one(1, 1.0)]


@each_kind
def test_a_run_is_the_same_in_sessions_on_any_workers_and_from_its_folder(kind, monkeypatch):
    monkeypatch.setattr(ledger, "SNAPSHOT_EVERY", 8)
    settings = {"cells": 20, "depth": 2, "population": 5, "islands": 2, "migration_interval": 4}
    settings = {"archive": OWN[kind]()} if kind in OWN else {"archive": kind, **settings}
    totals = []
    whole = quickly(
        "whole", budget=40, workers=1, callbacks=lambda child, now: totals.append(now), **settings
    )
    quickly(budget=25, **settings)
    again = {"archive": OWN[kind]()} if kind in OWN else {}
    assert quickly(budget=40, workers=3, **again).digest == whole.digest
    assert list(whole.history())[1:] == totals
    assert totals[-1].best == whole.best.fitness
    assert (whole.folder / "best" / "best_program.txt").read_text() == whole.best.genome
    assert whole.plot().axes


def test_a_deep_grid_lets_a_worse_newcomer_in_and_in_time_evicts_the_best():
    archive = filled(KINDS["deep-grid"](), [one(0, 100), *(one(id, 1) for id in range(1, 30))])
    assert len(archive.members()) == 3
    assert 29 in {member.id for member in archive.members()}
    assert archive.best.fitness == 1


def test_a_deep_grid_draws_in_proportion_to_fitness():
    archive, rng = filled(KINDS["deep-grid"](), [one(0, -4), one(1, -3), one(2, -1)]), Random(0)
    drawn = Counter(archive.sample(rng).id for _ in range(4000))
    assert drawn[2] / drawn[1] == pytest.approx(3, rel=0.1)


def point(text):
    return [float(word) for word in text.split()]


def search(archive, score, seed, budget, step=0.1):
    """Without the log, since thousands of children are needed."""
    rng, made = Random(seed), [0.5] * 6
    for id in range(budget):
        archive.add(one(id, score(made, rng), *made[:2], data=made))
        made = [min(1, max(0, x + rng.gauss(0, step))) for x in archive.sample(rng).data]
    return archive


def slope(made, rng=None):
    return 1 - sum(made[2:])


def test_under_noise_that_hides_single_steps_a_deep_grid_holds_truly_better_elites():
    def truth(archive):
        return fmean(slope(elite.data) for elite in archive)

    def noisy(made, rng):
        return slope(made) + rng.gauss(0, 0.5)

    plain = [truth(search(KINDS["grid"](), noisy, seed, 3000, 0.04)) for seed in range(4)]
    deep = [
        truth(search(DeepGrid(Grid(AXES), depth=10, seed=seed), noisy, seed, 3000, 0.04)) for seed in range(4)
    ]
    assert fmean(deep) > fmean(plain) + 0.3


def test_a_population_improves_and_covers_fewer_niches_than_a_grid():
    fine = Grid({"a": Measure(0, 1, 10), "b": Measure(0, 1, 10)})
    population = search(Genetic(fine, size=100, tournament=3), slope, 0, 2000)
    assert population.best.fitness > 0.99
    assert len(population.members()) == 100
    assert len(population) < 0.7 * len(search(EliteMap(fine), slope, 0, 2000))


def test_a_larger_tournament_draws_better_parents():
    def mean_drawn(tournament):
        archive = filled(Genetic(Grid({}), size=9, tournament=tournament), (one(n, n) for n in range(9)))
        return fmean(archive.sample(Random(n)).fitness for n in range(500))

    assert mean_drawn(1) == pytest.approx(4, abs=0.4)
    assert mean_drawn(5) > 6.5


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "dimensions"), [(200, 2), (50, 8), (2000, 200)])
def test_the_same_centroids_give_the_same_map_as_pyribs(cells, dimensions):
    from ribs.archives import CVTArchive  # here, since it takes seconds

    rng = np.random.default_rng(0)
    centroids, axes = rng.random((cells, dimensions)), {str(n): Measure(0, 1) for n in range(dimensions)}
    ours = EliteMap(Voronoi(centroids, axes))
    theirs = CVTArchive(solution_dim=1, centroids=centroids, ranges=[(0, 1)] * dimensions)
    for id, (fitness, *place) in enumerate(rng.random((300, 1 + dimensions)).tolist()):
        newcomer = one(id, fitness, measures=dict(zip(axes, place, strict=True)))
        added = newcomer not in ours.add(newcomer)
        assert added == bool(theirs.add_single([id], fitness, place)["status"])
    assert {niche: elite.id for (niche,), elite in ours.leaders.items()} == dict(
        zip(theirs.data("index"), theirs.data("solution")[:, 0], strict=True)
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("dimensions", [2, 1, 5])
def test_centroids_and_niches_are_the_same_without_scipy(dimensions, monkeypatch):
    def niches():
        rng = np.random.default_rng(1000)
        centroids, points = (
            1e7 + centroids_in_cube(1000, dimensions, rng),
            1e7 + rng.random((300, dimensions)),
        )
        partition = Voronoi(centroids, {})
        return centroids.tolist(), [int(partition.cells(point)) for point in (*points, *1e20 * points[:5])]

    with_tree = niches()
    monkeypatch.setitem(sys.modules, "scipy.spatial", None)
    assert niches() == with_tree


def test_k_means_makes_cells_of_about_one_size():
    rng = np.random.default_rng(0)
    points = rng.random((20_000, 2))
    fitted, unfitted = centroids_in_cube(50, 2, rng), rng.random((50, 2))
    even, uneven = (
        np.bincount(Voronoi(centroids, {}).cells(points)).std() for centroids in (fitted, unfitted)
    )
    assert even < 0.6 * uneven


def test_cells_around_a_centre_do_not_depend_on_the_scale():
    rng, centre = np.random.default_rng(0), np.full(30, 7.0)
    partition, steps = Voronoi(centroids_around(centre, 40, rng), {}), rng.standard_normal((200, 30))
    near, far = partition.cells(centre + 1e-3 * steps), partition.cells(centre + 1e3 * steps)
    assert (near == far).all()
    assert len(set(near)) > 30


def texts(score, **settings):
    defaults = {"language": "text", "operator": "jitter", "budget": 40, "progress": False}
    return ulmus.evolve(score, ["1.0 2.0 3.0"], **defaults | settings)


def test_an_embedding_gets_a_cvt_whose_centroids_stay_with_the_run(monkeypatch):
    result = texts(lambda text: ulmus.Score(1, embedding=np.tile(point(text), 100)), cells=30)
    assert result.summary()["settings"]["archive"] == "cvt"
    assert 3 < result.progress.niches <= 30
    monkeypatch.setattr("ulmus.archives.partitions._k_means", None)
    assert len(ulmus.open_run(result.folder).archive) == result.progress.niches
    assert result.report().is_file()


def test_an_embedding_of_another_length_is_the_candidates_failure():
    result = texts(lambda text: ulmus.Score(1, embedding=[x for x in point(text) if x > 0]), cells=4)
    assert any("first seed's has 3" in child.feedback for child in result.individuals())


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"archive": "cvt", "measures": {}}, "measures or an embedding"), ({"selection": "pareto"}, "cases")],
)
def test_an_archive_or_a_selection_that_the_scores_cannot_feed_is_refused(settings, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        texts(len, **settings)


def test_the_front_keeps_a_specialist_and_drops_one_that_others_cover():
    front = Front(minimize=False)
    for id, cases in enumerate([(1, 1, 1, 0), (0, 0, 0, 1), (1, 0, 0, 0), (0.9, 0.9, 0.9, 0.9)]):
        front.add(one(id, fmean(cases), cases=cases))
    drawn = Counter(front.sample(Random(n)).id for n in range(2000))
    assert drawn.keys() == {0, 1}
    assert drawn[0] / drawn[1] == pytest.approx(3, rel=0.15)


def test_pareto_parents_led_on_some_example_and_a_resumed_run_agrees(monkeypatch):
    monkeypatch.setattr(ledger, "SNAPSHOT_EVERY", 8)

    def score(text):
        return ulmus.Score(min(point(text)), cases=point(text))

    settings = {"selection": "pareto", "window": 1, "initial": 0, "measures": {}}
    texts(score, out="run", budget=20, **settings)
    everyone = list(texts(score, out="run", **settings).individuals())
    assert everyone == list(texts(score, out="whole", **settings).individuals())
    for child in everyone[1:]:
        tops = np.max([earlier.cases for earlier in everyone[: child.id] if earlier.ok], axis=0)
        assert (everyone[child.parents[0]].cases == tops).any()
    assert len({child.parents for child in everyone}) > 4
