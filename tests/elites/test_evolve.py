import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ulmus
from tests.stand_ins import MEASURES, ROOT, SEED, Mover, evolve, quickly, score, start_python
from ulmus.core import fences


def test_search_improves_on_the_seed_and_the_result_agrees_with_the_log():
    result = quickly(budget=200)
    everyone = list(result.individuals())
    assert [one.id for one in everyone] == list(range(201))
    assert (
        result.best
        == max((one for one in everyone if one.ok), key=lambda one: one.fitness)
        == result.archive[0]
    )
    assert result.best.fitness > everyone[0].fitness + 5
    assert result.progress.valid == sum(one.ok for one in everyone[1:])
    assert result.progress.niches == len(result.archive) > 10


def test_the_log_names_the_operator_and_model_of_each_child():
    other = Mover()
    other.name = "other"
    result = evolve(operator=["rewrite", "jitter"], model=[Mover(), other], budget=64)
    origins = [(child.operator, child.model) for child in result.individuals()][1:]
    assert set(origins) == {("rewrite", "stand-in"), ("rewrite", "other"), ("jitter", None)}
    assert result.summary()["model_calls"] == sum(model is not None for _, model in origins)


def test_callbacks_see_each_child_in_order_and_can_stop_the_run():
    seen = []
    stopped = evolve(
        callbacks=[lambda child, now: now.evaluated == 25, lambda child, now: seen.append(child.id)]
    )
    assert (seen, stopped.progress.evaluated) == (list(range(1, 26)), 25)
    assert evolve().digest == evolve("whole").digest


def test_it_runs_inside_an_event_loop():
    async def cell():
        return evolve(budget=5)

    assert asyncio.run(cell()).progress.evaluated == 5


def test_without_a_folder_the_same_call_resumes_and_another_starts_afresh():
    first = evolve(None, budget=5)
    assert evolve(None, budget=9).folder == first.folder
    assert evolve(None, budget=5, seed=1).folder != first.folder


def test_an_indented_seed_with_windows_line_ends_is_the_same_seed():
    typed = "    def point():\r\n        return 1.0, 2.0\r\n"
    assert ulmus.evolve(score, typed, operator="jitter", budget=0, out="run").best.genome == SEED


def test_a_task_file_names_a_seed_from_its_own_folder():
    Path("job").mkdir()
    Path("job/slow.py").write_text(SEED)
    Path("job/task.py").write_text("import pathlib\nseeds = [pathlib.Path('slow.py')]\nscore = lambda p: 1")
    assert ulmus.evolve("job/task.py", operator="jitter", budget=0).best.genome == SEED


def test_what_lies_past_a_range_is_counted_and_a_seed_there_is_warned_of(capsys):
    def wide(text):
        return ulmus.Score(float(text), {"width": float(text)})

    settings = {"language": "text", "operator": "jitter", "measures": {"width": (0, 10)}, "budget": 0}
    result = ulmus.evolve(wide, ["-3", "5", "20"], **settings)
    assert "A seed's width is outside its range of 0 to 10" in capsys.readouterr().err
    assert (result.summary()["past_range"], result.summary()["best_seed_fitness"]) == ({"width": 2}, 20)
    assert "2 past the range of width" in result.plot().axes[0].get_title()


def asserting(text):
    raise AssertionError


@pytest.mark.parametrize(
    ("task", "settings", "advice"),
    [
        (score, {"seeds": ["slow.py"], "language": "python"}, r"pathlib.Path\('slow.py'\)"),
        (lambda text: (1, {"size": 2}), {}, r"ulmus.Score\(fitness, measures\)"),
        (asserting, {}, r"line \d+: raise AssertionError"),
        (lambda text: ulmus.Score(1, {"size": 2}), {"measures": {"Size": (0, 5)}}, "it has 'size'"),
        (len, {"measures": ["height", "width"]}, "each name with its range"),
        ("reviews.csv", {}, "ulmus run prompts --config"),
    ],
)
def test_a_first_mistake_is_answered_with_the_fix(task, settings, advice):
    with pytest.raises(ulmus.UlmusError, match=advice):
        ulmus.evolve(task, **{"seeds": ["1"], "language": "text", "operator": "jitter"} | settings)


def test_a_task_file_can_import_its_neighbours_and_a_change_in_them_is_noticed():
    Path("task.py").write_text(
        'from neighbour_of_task import weight\nSEEDS = "def f(): return 2.0"\n'
        'def score(program): return weight(program.call("f"))'
    )
    script = (
        "import ulmus; print(ulmus.evolve('task.py', operator='jitter', budget=0, out='run').best.fitness)"
    )
    Path("neighbour_of_task.py").write_text("def weight(x): return 3 * x")
    assert start_python(script).communicate()[0] == "6.0\n"
    Path("neighbour_of_task.py").write_text("def weight(x): return 400 * x")
    assert "neighbour_of_task.py has changed" in start_python(script).communicate()[1]


def test_importing_ulmus_and_its_command_line_loads_nothing_heavy():
    heavy = "{'numpy', 'torch', 'pydantic', 'matplotlib', 'numba', 'rich', 'jinja2'}"
    script = f"import sys, ulmus, ulmus.cli; print(sorted({heavy} & set(sys.modules)))"
    assert start_python(script).communicate()[0] == "[]\n"


def test_every_public_name_exists():
    assert all(getattr(ulmus, name).__name__ == name for name in ulmus.__all__)


def tell_score(genome):
    try:
        x, y = map(float, genome.split("return")[1].split(","))
    except ValueError as error:
        return error
    return ulmus.Score(100 - abs(x - 5) - abs(y + 5), {"x": x, "y": y})


def test_ask_and_tell_in_any_order_gives_the_run_that_evolve_gives():
    with ulmus.Search([SEED], out="told", model=Mover(), budget=60, measures=MEASURES) as search:
        waiting = []
        while not search.done:
            while asked := search.ask():
                waiting += asked
            candidate = waiting.pop()
            search.tell(candidate, tell_score(candidate.genome))
        assert search.ask() == []
        assert search.result().digest == evolve().digest


def test_a_score_can_be_told_by_key_after_reopening():
    def opened():
        return ulmus.Search([SEED], out="told", model=Mover(), budget=20, measures=MEASURES)

    while True:
        with opened() as search:
            candidates = search.ask()
        if not candidates:
            break
        with opened() as search:
            for candidate in candidates:
                with pytest.raises(ulmus.UlmusError, match="not recorded"):
                    search.tell(candidate.key, "3.5")
                search.tell(candidate.key, tell_score(candidate.genome))
            with pytest.raises(ulmus.UlmusError, match="told already"):
                search.tell(candidates[0], 1.0)
    assert ulmus.open_run("told").digest == evolve(budget=20).digest


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    ["README.md"]
    + [f"docs/{name}.md" for name in ("tasks", "models", "domains", "prompts", "judges", "poet", "voxels")]
    + ["docs/best.md", "docs/contributing.md", "docs/operators.md", "docs/own-domain.md", "docs/timing.md"]
    + ["docs/selection-and-archives.md", "docs/repository.md", "docs/gymnasium.md"],
)
def test_the_python_in_the_docs_runs(page):
    blocks = fences.blocks((ROOT / page).read_text())
    examples = [block.text for block in blocks if block.language == "python"]
    assert examples
    Path("page.py").write_text("\n".join(examples))
    shutil.copytree(ROOT / "examples/fuzzy", "fuzzy")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # as in an environment that is active
    done = subprocess.run(
        [sys.executable, "page.py"], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr
