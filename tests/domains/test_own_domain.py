"""A subclass of `ulmus.Domain`, as a user writes it."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import ulmus
from ulmus.core.scripts import load_script
from ulmus.elites.finding import find
from ulmus.tasks.settings import OWN_LIMITS

SOURCE = """
import functools
import ulmus

class Sums(ulmus.Domain):
    total: int = 100
    seeds, language = ["1 2"], "text"

    @functools.cached_property
    def goal(self):
        return 1 * self.total

    def score(self, text):
        return sum(map(int, text.split())) - self.goal
"""
IMAGES = "import ulmus\nclass Sums(ulmus.domains.Images):\n    size: int = 8\n"
DRAW = "\n    def draw(self, individual, axes):\n        axes.plot([1, 2])\n"


class Near(ulmus.Domain):
    file: Path
    target: float = 0.0  # named like a setting of the run

    name, language, minimize = "images", "text", True
    seeds = ("1.5", "2.5")

    @property
    def measures(self):
        return {"size": (0, self.target, 4)}

    @cached_property
    def goal(self):
        return float(self.file.read_text())

    def score(self, text):
        return ulmus.Score(abs(float(text) - self.goal), {"size": float(text)})


def task_of(domain):
    source, given = find(domain, {})
    return source.build(source.chosen(source.under(given)))


def fingerprint_of(source, **options):
    (path := Path(f"sums{len(list(Path().iterdir()))}.py")).write_text(source)
    return task_of(load_script(path, "sums").Sums(**options)).fingerprint


def test_it_runs_with_the_protections_of_a_scoring_function():
    Path("goal.txt").write_text("4")
    domain = Near(file="goal.txt", target=8)
    assert domain.goal == 4  # which must not hide the file
    result = ulmus.evolve(domain, operator="jitter", budget=12, out="run")
    settings = result.summary()["settings"]
    assert result.best.fitness == min(one.fitness for one in result.individuals() if one.ok) < 1.5
    assert (result.progress.evaluated, settings["measures"]["size"]["high"]) == (12, 8)
    assert OWN_LIMITS.items() <= settings.items() and result.summary()["confirmation"]["measurements"] > 0
    with pytest.raises(ulmus.UlmusError, match="no pictures"):  # it is not taken for the built-in `images`
        result.export("pictures", "svg")
    with pytest.raises(ulmus.UlmusError, match="Give another --out"):
        ulmus.evolve("images", out="run")
    with pytest.raises(ulmus.UlmusError, match="undo the change"):
        ulmus.evolve(Near(file="goal.txt", target=9), out="run")
    Path("goal.txt").write_text("5")
    with pytest.raises(ulmus.UlmusError, match=r"goal\.txt has changed"):
        ulmus.evolve(domain, out="run", budget=14)


@pytest.mark.parametrize(("old", "new"), [("= 100", "= 50"), ("1 *", "2 *"), (") - ", ") + ")])
def test_its_fingerprint_follows_its_code_and_options(old, new):
    assert fingerprint_of(SOURCE.replace(old, new)) != fingerprint_of(SOURCE)
    assert fingerprint_of(SOURCE, total=5) == fingerprint_of(SOURCE.replace("100", "5"))


@pytest.mark.parametrize(
    ("source", "method"),
    [
        (SOURCE, DRAW),
        (SOURCE, DRAW.replace("axes", "ax")),
        (SOURCE, "\n    def held_out(self, text):\n        return 1\n"),
        (IMAGES, DRAW),
    ],
)
def test_a_method_that_decides_nothing_is_not_in_its_fingerprint(source, method):
    assert fingerprint_of(source + method) == fingerprint_of(source)


@pytest.mark.parametrize("source", [SOURCE.replace("- self.goal", "- self.draw()"), IMAGES])
def test_a_draw_with_another_meaning_is_in_its_fingerprint(source):
    assert len({fingerprint_of(f"{source}\n    def draw(self):\n        return {n}\n") for n in (1, 2)}) == 2


def test_its_operators_are_the_default_and_its_run_resumes_and_replays():
    class Growing(ulmus.Domain):
        step: int = 3
        seeds, language = ("1",), "text"

        @property
        def operators(self):
            return [self.grow]

        def grow(self, parents, brief, rng):
            return str(int(parents[0].genome) + self.step * rng.randint(1, 99))

        def score(self, text):
            return int(text)

    ulmus.evolve(Growing(), budget=2, out="run")
    result = ulmus.evolve(Growing(), budget=4, out="run", operator=None)
    assert [(one.operator, one.fitness % 3) for one in result.individuals()][1:] == [("grow", 1)] * 4
    assert ulmus.evolve(Growing(), replay="run").digest == result.digest
    assert ulmus.evolve(Growing(), operator="jitter", budget=1).summary()["settings"]["operator"] == [
        "jitter"
    ]


def test_an_option_may_be_an_array():
    class Weighted(ulmus.Domain):
        weights: np.ndarray
        seeds = ("x = 1",)

        def score(self, program):
            return self.weights.sum()

    assert len({task_of(Weighted(weights=np.full(2000, n))).fingerprint for n in (1, 1, 2)}) == 2


def test_a_mistake_is_refused_by_name():
    with pytest.raises(ulmus.UlmusError, match=r"option of Sums 'totl'. Did you mean 'total'"):
        fingerprint_of(SOURCE, totl=1)
    with pytest.raises(ulmus.UlmusError, match="Sums has no `seeds`"):
        fingerprint_of(SOURCE.replace('seeds, language = ["1 2"],', "language ="))
    with pytest.raises(ulmus.UlmusError, match=r"Sums\.noisy raised AttributeError on line 18 .* 'goa'"):
        fingerprint_of(f"{SOURCE}\n    @property\n    def noisy(self):\n        return self.goa\n")
    with pytest.raises(ulmus.UlmusError, match=r"Sums\.description is a method"):
        fingerprint_of(f"{SOURCE}\n    def description(self):\n        return 'Sums'\n")


def test_a_subclass_of_a_built_in_domain_is_warned_of_what_it_cannot_set():
    class Described(ulmus.domains.Floorplans):
        description = "Huts"

    [warning] = find(Described(), {})[0].warnings
    assert "Described.description has no effect" in warning
    assert not find("images", {})[0].warnings
