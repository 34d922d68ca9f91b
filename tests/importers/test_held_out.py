"""A folder's second evaluator."""

from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import LOADER, PROGRAM, children, openevolve, run, write
from tests.importers.test_shinka import EVALUATE

SECOND = LOADER + "def evaluate(path): return dict(combined_score=value(path) + int(open({name!r}).read()))"
SPYING = """
def evaluate(path):
    names = subprocess.getoutput("find . ! -type d").split()
    really = [subprocess.getoutput(f"cat {name}") for name in ORIGINALS]
    return {"combined_score": value(path), "names": " ".join(sorted(names)), "leaked": "100" in really}
"""


def scores(out="run"):
    held = ulmus.open_run(out).summary()["held_out"]
    return held["seed"], held["best"]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("second", "data", "settings"),
    [
        ("held_out/check.py", "held_out/n", {}),
        ("final/evaluator.py", "final/deep/n", {}),
        ("evaluator_test.py", "cases/test_1", {"held_out_files": "cases/test_*"}),
    ],
)
def test_it_scores_the_seed_and_the_best_from_files_that_the_search_cannot_see(
    second, data, settings, monkeypatch
):
    monkeypatch.setattr("ulmus.sandbox.evaluator.copy._COPIED_FILES", 0)
    spying = f"ORIGINALS = {[str(Path('task', data).absolute())]}\n{SPYING}"
    openevolve(spying, **{second: SECOND.format(name=data), data: "100", "cases/train": "1"})
    made = children("return 3", "return 2", held_out=second, **settings)
    assert scores() == (101, 103)
    names = "./cases/train ./config.yaml ./evaluator.py ./initial_program.py"
    assert [(child.data["names"], child.data["leaked"]) for child in made] == [(names, False)] * 2


@pytest.mark.slow
def test_a_change_to_it_or_its_data_only_makes_its_scores_stale(capsys):
    config = "held_out: held_out/evaluator.py"
    openevolve(
        config=config, **{"held_out/evaluator.py": SECOND.format(name="held_out/n"), "held_out/n": "10"}
    )
    digest = run().digest
    assert scores() == (11, 11) and "not honoured" not in capsys.readouterr().err
    write({"held_out/n": "20"})
    assert run().digest == digest and scores() == (21, 21)
    write({"held_out/evaluator.py": SECOND.format(name="held_out/n").replace("+", "-")})
    assert run().digest == digest and scores() == (-19, -19)


def test_a_seed_that_fails_it_has_no_score_and_the_best_still_has(capsys):
    openevolve(
        **{"second.py": LOADER + "def evaluate(path): return {'combined_score': 1 / (value(path) - 1)}"}
    )
    children("return 3", held_out="second.py")
    assert scores() == (None, 0.5) and "ZeroDivisionError" in capsys.readouterr().err


def test_a_shinka_folders_second_evaluator_is_a_script_too():
    write({"initial.py": PROGRAM, "evaluate.py": EVALUATE, "evaluate_test.py": EVALUATE.replace("=2", "=5")})
    assert run(held_out="evaluate_test.py").best.fitness == 2 and scores() == (5, 5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"held_out": "missing.py"}, "no file missing.py"),
        ({"held_out": "../task/second.py"}, "inside the folder"),
        ({"held_out": "evaluator.py", "evaluator_file": "evaluator.py"}, "which the search needs"),
        ({"held_out_files": "second.py"}, "Name that as held_out"),
        ({"held_out": "second.py", "held_out_files": ["nothing*"]}, "matches nothing"),
        ({"held_out": "second.py", "held_out_files": ["*.py"]}, "which the search needs"),
        ({"held_out": "second.py", "allow_read": "."}, "would let the search read second.py"),
    ],
    ids=range(7),
)
def test_a_setting_that_would_not_hold_anything_out_is_refused(settings, message):
    openevolve(**{"second.py": ""})
    with pytest.raises(ulmus.UlmusError, match=message):
        run(**settings)
