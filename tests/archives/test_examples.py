"""The three methods in examples/ that are made of a user's parts."""

import math
import re
import runpy
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

import ulmus
from tests.stand_ins import ROOT
from ulmus.core.records import Individual, Status

EXAMPLES = ROOT / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


def printed_by(name, *arguments):
    done = subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["funsearch.py", "novelty_search.py", "pyribs_archive.py"])
def test_an_example_is_short_and_uses_only_public_names(name):
    text = (EXAMPLES / name).read_text()
    assert len(text.splitlines()) < 60 and "from ulmus" not in text
    assert set(re.findall(r"\bulmus\.(\w+)", text)) <= set(ulmus.__all__)


def test_funsearch_restarts_the_worse_islands_and_reports_who_left():
    archive, held, rng = example("funsearch.py")["Islands"](reset_every=20), set(), Random(0)
    for id in range(100):
        parents = tuple(one.id for one in archive.sample(rng)) if id else ()
        assert any(island.keys() >= set(parents) for island in archive.islands)
        score = {"fitness": (fitness := rng.randrange(30) / 300), "cases": (fitness,)}
        child = Individual(id=id, genome="x", status=Status.OK, parents=parents, **score)
        held = (held | {id}) - {one.id for one in archive.add(child)}
        assert held == {id for island in archive.islands for id in island}
    bests = [max(one.fitness for one in island.values()) for island in archive.islands]
    assert list(map(len, archive.islands[:2])) == [1, 1] and set(bests[:2]) <= set(bests[2:])


def test_funsearch_shows_two_versions_worst_first_and_asks_for_the_third():
    names, prompts = example("funsearch.py"), []

    def model(prompt, seed):
        prompts.append(prompt)
        return f"\n    return n / {Random(seed).uniform(1, 9):.2f}\n\nprint('and so on')"

    method = {"archive": names["Islands"](count=2), "operator": ulmus.Operator(names["best_shot"], 2)}
    result = ulmus.evolve(
        names["score"], [names["SEED"]], model=model, budget=24, window=1, initial=0, **method
    )
    fitness = {one.genome.split()[-1]: one.fitness for one in result.individuals() if one.ok}
    pairs = [re.findall(r"/ (\S+)", prompt) for prompt in prompts if prompt.endswith("def guess_v2(n):")]
    assert pairs and all(fitness[v0] <= fitness[v1] for v0, v1 in pairs)
    assert result.best.fitness > fitness["2"]


@pytest.mark.slow
def test_funsearch_runs_with_the_default_model():
    Path("short.py").write_text((EXAMPLES / "funsearch.py").read_text().replace(": 200,", ": 16,"))
    assert printed_by(Path("short.py").absolute()).startswith("def guess(n):")
    assert ulmus.open_run(*Path("runs").iterdir()).progress.valid > 0


@pytest.mark.slow
def test_novelty_search_escapes_the_trap_that_holds_a_search_by_fitness():
    by_fitness, by_novelty = map(float, re.findall(r"ends (\S+) from", printed_by("novelty_search.py")))
    assert by_novelty < 3 and by_fitness >= 4


@pytest.mark.slow
def test_ulmus_and_pyribs_count_the_same_elites_and_qd_score():
    numbers = re.findall(r"\d+(?:\.\d)?", printed_by("pyribs_archive.py"))
    elites, qd_score, niches, ours = map(float, numbers)
    assert elites == niches > 200 and math.isclose(qd_score, ours)
