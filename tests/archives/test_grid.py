from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmus.archives.elites import EliteMap
from ulmus.archives.partitions import Grid
from ulmus.core.records import Individual, Measure, Status

AXES = {"a": Measure(-1, 2, 6), "b": Measure(0, 500, 12)}


def individual(id, fitness, a=0.0, b=0.0, status=Status.OK):
    return Individual(id=id, genome=str(id), status=status, fitness=fitness, measures={"a": a, "b": b})


def enters(archive, newcomer):
    return newcomer not in archive.add(newcomer)


additions = st.tuples(
    st.integers(-5, 5) | st.floats(-5, 5),
    st.floats(-3, 4) | st.sampled_from([-1, -0.5, 0.5, 2]),
    st.floats(-100, 900) | st.integers(0, 12).map(lambda k: k * 500 / 12),
)


@pytest.mark.slow
@given(st.lists(additions, min_size=1, max_size=80))
def test_the_same_additions_give_the_same_map_as_pyribs(rows):
    from ribs.archives import GridArchive as Reference  # here, since it takes seconds

    ours = EliteMap(Grid(AXES), offset=-5)
    theirs = Reference(solution_dim=1, dims=[6, 12], ranges=[(-1, 2), (0, 500)], qd_score_offset=-5)
    for id, (fitness, a, b) in enumerate(rows):
        assert enters(ours, individual(id, fitness, a, b)) == bool(
            theirs.add_single([id], fitness, [a, b])["status"]
        )
    cells = map(tuple, theirs.int_to_grid_index(theirs.data("index")).tolist())
    assert {ours.partition.niche(elite): elite.id for elite in ours} == dict(
        zip(cells, theirs.data("solution")[:, 0], strict=True)
    )
    assert ours.qd_score == pytest.approx(theirs.stats.qd_score)
    assert ours.best.fitness == theirs.stats.obj_max


def test_minimising_keeps_the_lowest_and_scores_from_the_offset():
    archive = EliteMap(Grid(AXES), minimize=True, offset=10)
    for id, (fitness, a) in enumerate([(4, 0), (3, 0), (5, 0), (99, 1)]):
        archive.add(individual(id, fitness, a))
    assert [elite.fitness for elite in archive] == [3, 99]
    assert archive.qd_score == 7


def test_a_failure_never_enters():
    archive = EliteMap(Grid(AXES))
    assert not enters(archive, individual(0, None, status=Status.CRASH))
    assert (len(archive), archive.best) == (0, None)


def test_every_elite_and_only_elites_are_sampled():
    archive, rng = EliteMap(Grid(AXES)), Random(0)
    for id in range(6):
        archive.add(individual(id, id, a=id % 3 - 1))
    assert {archive.sample(rng).id for _ in range(100)} == {3, 4, 5}


def test_the_digest_follows_content_and_not_order():
    one, other, everyone = (
        EliteMap(Grid(AXES)),
        EliteMap(Grid(AXES)),
        [individual(n, n, a=n % 3) for n in range(9)],
    )
    for a, b in zip(everyone, reversed(everyone), strict=True):
        one.add(a)
        other.add(b)
    assert one.digest() == other.digest()
    other.add(individual(9, 9))
    assert one.digest() != other.digest()


def test_no_lucky_score_takes_the_niche_of_the_latest_confirmed_best():
    def one(id, fitness, confirmed=False, x=0.1):
        return Individual(
            id=id, genome=str(id), status=Status.OK, fitness=fitness, measures={"x": x}, confirmed=confirmed
        )

    def archive():
        return EliteMap(Grid({"x": Measure(0, 1, 2)}))

    made = [one(0, 9), one(1, 5, True), one(2, 8), one(3, 6, True, x=0.9), one(4, 8), one(5, 9, x=0.9)]
    whole = archive()
    assert [enters(whole, child) for child in made] == [True, True, False, True, True, False]
    restored = archive()
    restored.restore(whole.snapshot(), made.__getitem__)
    assert not enters(restored, made[5])
