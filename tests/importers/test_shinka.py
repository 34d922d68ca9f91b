from pathlib import Path

import pytest

from tests.importers.folders import PROGRAM, children, run, write
from ulmus import UlmusError
from ulmus.elites.finding import find

EVALUATE = """\
import argparse
from shinka.core import run_shinka_eval

def aggregate(results):
    print("the answer is swordfish")
    return {
        "combined_score": sum(results),
        "public": {"runs": len(results)},
        "private": {"held_out": "swordfish"},
        "text_feedback": "Go higher.",
    }

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    flags = parser.parse_args()
    run_shinka_eval(
        program_path=flags.program_path,
        results_dir=flags.results_dir,
        experiment_fn_name="f",
        num_runs=2,
        get_experiment_kwargs=lambda run: {},
        validate_fn=lambda result: (result < 50, "too large"),
        aggregate_metrics_fn=aggregate,
    )
"""
LAUNCHER = """\
open("it-was-run", "w")
task_sys_msg = "Make f " + "large."
evo_config = EvolutionConfig(
    task_sys_msg=task_sys_msg, num_generations=6, llm_models=["local/m@{url}"], meta_rec_interval=10
)
db_config = DatabaseConfig(num_islands=3)
"""


def shinka(**files):
    return write({"initial.py": PROGRAM, "evaluate.py": EVALUATE, **files})


def test_a_folder_runs_with_the_settings_in_its_script_and_private_metrics_stay_private(service, capsys):
    shinka(**{"run_evo.py": LAUNCHER.format(url=service.url)})
    result = run(budget=None)
    seed = next(result.individuals())
    assert (seed.fitness, seed.data["private"]) == (2, {"held_out": "swordfish"})
    assert result.progress.valid == 6 and result.summary()["settings"]["islands"] == 3
    for call in service.calls:
        assert all(part in call.text for part in ("Make f large.", "runs 2", "Go higher."))
        assert "swordfish" not in call.text
    assert "meta_rec_interval" in capsys.readouterr().err and not list(Path().rglob("it-was-run"))


def test_an_incorrect_program_fails_whatever_its_score():
    shinka()
    made = children("return 99", "return 1 / 0", "sys.exit(0)", "return float('-inf')", "return -3")
    assert [child.status for child in made] == ["invalid", "invalid", "crash", "invalid", "ok"]
    assert "too large" in made[0].feedback and "ZeroDivisionError" in made[1].feedback


@pytest.mark.parametrize(
    "files",
    [
        {"shinka.yaml": "evo_config:\r\n  task_sys_msg: |\r\n    Be quick.\r\n"},
        {"run_evo.py": 'import textwrap\nsearch_task_sys_msg = textwrap.dedent("  Be quick.")'},
        {"run_evo.py": 'how = "quick"\nEvolutionConfig(**dict(task_sys_msg=f"Be {how}."))'},
        {"run_evo.py": 'load("b.yaml")', "a.yaml": "task_sys_msg: No.", "b.yaml": "task_sys_msg: Be quick."},
    ],
    ids=range(4),
)
def test_the_description_is_found_where_people_put_it(files):
    source, _ = find(shinka(**files), {})
    assert source.given["description"].strip() == "Be quick."


@pytest.mark.parametrize(
    "files", [{}, {"run_evo.py": "EvolutionConfig(task_sys_msg=open('x').read())"}], ids=range(2)
)
def test_a_missing_description_is_warned_of(files):
    assert any("task_sys_msg" in warning for warning in find(shinka(**files), {})[0].warnings)


def test_limits_that_are_set_afterwards_count():
    script = "c = EvolutionConfig(num_generations=500)\nc.num_generations = 5\nc.max_api_costs = 1.0"
    given = find(shinka(**{"run_evo.py": script}), {})[0].given
    assert (given["budget"], given["budget_dollars"]) == (5, 1)


@pytest.mark.parametrize("script", ["cap = float(2)", "if DEBUG:\n    cap = 1\nelse:\n    cap = 100"])
def test_a_cap_that_cannot_be_read_has_to_be_given(script):
    shinka(**{"run_evo.py": f"{script}\nEvolutionConfig(max_api_costs=cap)"})
    with pytest.raises(UlmusError, match="--budget-dollars"):
        run()
    assert run(budget_dollars=2).best.ok
