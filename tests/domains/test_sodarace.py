import re
from pathlib import Path
from random import Random

import pytest

import ulmus
from tests.stand_ins import ROOT
from ulmus.core.records import Individual, Status
from ulmus.domains import sodarace
from ulmus.domains.sodarace.body import read_body
from ulmus.operators.guided import uniform

PAPER = ROOT.parent / "shared/papers/openelm.txt"
LOOPS = """\
def make_walker():
    maker = walker_creator()
    ring = [maker.add_joint(5 * math.cos(k), 5 * math.sin(k)) for k in range(5)]  # é
    for k in range(5):
        maker.add_muscle(ring[k], ring[k - 1], amplitude=1, phase=k / 5)
    return maker.get_walker()
"""


@pytest.fixture(scope="module")
def task():
    return sodarace.Sodarace().task()


@pytest.fixture
def score(sandbox, task):
    def score(source):
        with sandbox.load(source, timeout=10, prelude=task.prelude) as program:
            return task.score(program)

    return score


def test_the_square_is_the_best_seed(task, score):
    square, *others = (score(seed).fitness for seed in task.seeds)
    assert square == pytest.approx(32.28, rel=0.01)
    assert 0 < max(others) < square


@pytest.mark.skipif(not PAPER.exists(), reason="needs ../shared")
def test_the_papers_listing_builds_the_square(task, score):
    listing = re.search(r"def make_square.*?get_walker\(\)\n", Path(PAPER).read_text(), re.DOTALL)[0]
    listing = re.sub(r"(?m)^ {3}(?= {4}\S|\S)", "    ", listing)  # the text lost a space on some lines
    assert score(listing) == score(task.seeds[0])


@pytest.mark.parametrize(
    ("joints", "muscles", "reason"),
    [
        ([(0, 0), (1, float("nan"))], [(0, 1, 0, 0)], "joint 1, y.*finite"),
        ([(0, 0), (1001, 0)], [(0, 1, 0, 0)], "joint 1, x.*1000"),
        ([(0, 0), (1, 0)], [(0, 1, -10.5, 0)], "amplitude"),
        ([(0, 0), (1, 0)], [(0, 2, 0, 0)], "does not exist"),
        ([(0, 0), (1, 0)], [(0, -1, 0, 0)], "does not exist"),
        ([(0, 0), (0.01, 0)], [(0, 1, 0, 0)], "same place"),
        ([(0, 0), (1, 0), (2, 0)], [(0, 1, 0, 0), (2, 2, 0, 0)], "connected"),
        ([(k, 0) for k in range(12)], [(0, k, 0, 0) for k in range(1, 12)], "more than 10"),
        ([(k, 0) for k in range(65)], [(k, k + 1, 0, 0) for k in range(64)], "at most 64"),
        ([], [], "at least 2"),
    ],
)
def test_an_invalid_body_is_refused_with_the_reason(joints, muscles, reason):
    with pytest.raises(ulmus.CandidateError, match=reason):
        read_body({"joints": joints, "muscles": muscles})


def test_a_link_from_a_joint_to_itself_is_ignored():
    assert len(read_body({"joints": [(0, 0), (1, 0)], "muscles": [(0, 1, 0, 0), (1, 1, 5, 0)]}).muscles) == 1


def test_a_program_cannot_grade_itself(task, score):
    claim = task.seeds[0].replace("wc.get_walker()", "{**wc.get_walker(), 'fitness': 1e9, 'height': 0}")
    assert score(claim) == score(task.seeds[0])
    with pytest.raises(ulmus.CandidateError, match="must return"):
        score("def make_walker(): return 1e9")


@pytest.mark.parametrize("source", [sodarace.SEEDS[0], LOOPS])
def test_template_edits_keep_any_walker_valid_however_far_they_go(task, score, source):
    rng, valid = Random(0), 0
    parent = Individual(id=0, genome=source, status=Status.OK, data=score(source).data)
    for _ in range(60):
        child = uniform((parent,), task.brief, rng)
        try:
            parent = Individual(id=0, genome=child, status=Status.OK, data=score(child).data)
            valid += 1
        except ulmus.CandidateError as error:
            assert "same place" in str(error)
    assert valid >= 45
    assert len(parent.data["joints"]) > 15


def test_the_terrain_changes_the_score_and_is_kept_with_the_run():
    def run(out, **settings):
        return ulmus.evolve("sodarace", operator="random", budget=2, out=out, **settings)

    first = [next(run(out, terrain=out).individuals()).fitness for out in ("flat", "Bumps")]
    assert first[1] < first[0] / 2
    assert run("Bumps").summary()["settings"]["terrain"] == "bumps"
    with pytest.raises(ulmus.UlmusError, match="terrain = bumps, not flat"):
        run("Bumps", terrain="flat")
