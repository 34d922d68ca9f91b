"""What Ulmus checks of a user's archive and rule of selection, without a run around them."""

import copy
import random
import threading
from dataclasses import dataclass, field
from random import Random

import pytest

import ulmus
from tests.archives.own import Latest, Ribs, Rings, tournament
from ulmus.archives.elites import EliteMap
from ulmus.archives.partitions import Grid
from ulmus.core.records import Individual, Measure, Status
from ulmus.elites.own_archive import LiveMap, OwnArchive
from ulmus.elites.own_selection import OwnRule
from ulmus.elites.selection import ReadOnly
from ulmus.tasks.fingerprint import fingerprint_with_state

GRID = Grid({"a": Measure(0, 1, 10), "b": Measure(0, 1, 10)})
EVERYONE = [
    Individual(id=n, genome=str(n), status=Status.OK, fitness=n % 4, measures={"a": n / 10, "b": 0.5})
    for n in range(10)
]


def filled(archive, everyone=EVERYONE):
    live = LiveMap(GRID, own=OwnArchive.of(archive), log=[])
    for individual in everyone:
        live.add(individual)
    return live


def choices(function, times=20):
    archive, rule = EliteMap(GRID), OwnRule("The rule", function)
    for individual in EVERYONE:
        archive.add(individual)
    return [[one.id for one in rule(ReadOnly(archive), Random(n))] for n in range(times)]


def test_a_rule_sees_the_elites_best_first_and_may_choose_several():
    assert choices(lambda elites, rng: elites[:3], 1) == [[3, 7, 2]]
    assert len({id for [id] in choices(tournament)}) > 3


def annealing():
    calls = 0

    def rule(elites, rng):
        nonlocal calls
        calls += 1
        return elites[0 if calls < 1000 else 1]

    return rule


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (lambda elites, rng: None, "returned None. It has to return one of the elites"),
        (lambda elites, rng: 3, "returned 3"),
        (lambda elites, rng: [], r"returned \[\]"),
        (lambda elites, rng: elites[0].genome, "returned '3'"),
        (lambda elites, rng: Individual(id=77, genome="", status=Status.ERROR), "77, which is not in the"),
        (lambda elites, rng: elites.pop(), r"raised AttributeError on line \d+ of .*test_own_parts.py"),
        (lambda elites: elites[0], "raised TypeError: .* 1 positional argument"),
        (lambda elites, rng: random.choice(elites), "different parents .* randomness from `rng`"),
        (annealing(), "changed a variable"),
    ],
)
def test_a_rule_that_a_run_cannot_use_is_refused(rule, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        choices(rule)


def answering(answer):
    class Mine(ulmus.Archive):
        def add(self, individual):
            return answer(individual)

    return Mine()


class Locked(Rings):
    def __init__(self):
        self.lock = threading.Lock()


@dataclass(slots=True)
class Slotted(ulmus.Archive):
    members: list = field(default_factory=list)

    def add(self, individual):
        return []


@pytest.mark.parametrize(
    ("archive", "said"),
    [
        (answering(lambda one: True), r"Mine.add\(\) returned True.* \[individual\] to refuse"),
        (answering(lambda one: None), "returned None"),
        (answering(lambda one: [one.id]), r"returned \[0\]"),
        (answering(lambda one: EVERYONE[:1]), "dropped individual 0, which was not in the archive"),
        (answering(lambda one: one.measures["c"]), r"raised KeyError on line \d+"),
        (Rings, "not the class Rings"),
        ({}, "subclass of ulmus.Archive, and not dict"),
        (Locked(), "cannot be copied"),
        (Slotted(), "has slots"),
    ],
)
def test_an_archive_that_a_run_cannot_use_is_refused(archive, said):
    with pytest.raises(ulmus.UlmusError, match=said):
        filled(archive)


@pytest.mark.parametrize("kind", [Rings, Latest, pytest.param(Ribs, marks=pytest.mark.slow)])
def test_an_archive_that_is_used_again_starts_empty_with_its_first_fingerprint(kind):
    archive, fresh = OwnArchive.of(kind()).archive, kind()
    before = fingerprint_with_state(archive)
    filled(archive)
    assert fingerprint_with_state(OwnArchive.of(archive).archive) == before
    assert list(filled(archive, EVERYONE[:5])) == list(filled(fresh, EVERYONE[:5]))


@pytest.mark.slow
def test_what_the_user_holds_of_an_archive_stays_part_of_it():
    grid, members = (archive := Ribs()).grid, archive.members
    filled(archive)
    live = filled(archive, EVERYONE[:5])
    assert sorted(grid.data("solution")[:, 0]) == sorted(members) == sorted(one.id for one in live) == [3, 4]


def test_a_parameter_that_add_updates_is_in_the_fingerprint_and_the_picture_is_not():
    def fingerprint_of(offered, **methods):
        (archive := type("Mine", (Latest,), {"__module__": __name__, **methods})()).offered = offered
        return fingerprint_with_state(archive)

    assert fingerprint_of(0) == fingerprint_of(0, draw=lambda self, axes: None) != fingerprint_of(1)
    assert fingerprint_of(0) != fingerprint_of(0, sample=lambda self, rng: self.members[0])


def test_a_global_that_shares_its_name_with_an_attribute_is_not_in_the_fingerprint(monkeypatch):
    before = fingerprint_with_state(Rings())
    monkeypatch.setattr("tests.archives.own.rings", [1, 2], raising=False)
    assert fingerprint_with_state(Rings()) == before


def test_emptying_never_undoes_a_change_of_the_users():
    filled(archive := Rings())
    with pytest.raises(ulmus.UlmusError, match="copy of one that a run has used"):
        filled(copy.copy(archive))
    archive.width = 2.0
    with pytest.raises(ulmus.UlmusError, match=r"Rings.width has been set"):
        filled(archive)


def test_state_outside_the_object_is_refused():
    seen = []
    filled(archive := answering(lambda one: seen.append(one) or []))
    with pytest.raises(ulmus.UlmusError, match="cannot be emptied"):
        filled(archive)


def test_two_runs_cannot_share_an_archive_at_once():
    first = filled(archive := Rings(), EVERYONE[:3])
    filled(archive)
    with pytest.raises(ulmus.UlmusError, match="Another run has taken over"):
        first.add(EVERYONE[3])
