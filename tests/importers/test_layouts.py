"""Task folders as third parties lay them out."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import LOADER, PLAIN, PROGRAM, openevolve, run, write
from tests.importers.test_shinka import shinka
from tests.services import KEY


def scoring(number):
    return f"def evaluate(path): return {{'combined_score': {number}}}"


@pytest.mark.parametrize(
    "files",
    [
        {"evaluator/evaluator.py": scoring(7), "evaluator/evaluate.py": scoring(0)},
        {"Eval/evaluator_main.py": "from part import N\n" + scoring("N"), "Eval/part.py": "N = 7"},
        {"evaluator.py": scoring(7), "evaluator/evaluator.py": scoring(0), "evaluator_b.py": scoring(0)},
    ],
    ids=range(3),
)
def test_the_evaluator_is_found_at_the_top_or_else_in_a_folder_of_its_own(files):
    write({"initial_program.py": PROGRAM, **files})
    assert run().best.fitness == 7


@pytest.mark.parametrize("inside", ["", "evaluator/"])
def test_of_several_evaluators_one_has_to_be_named(inside):
    names = f"{inside}evaluator_full.py", f"{inside}evaluator_quick.py"
    write({"initial_program.py": PROGRAM, names[0]: scoring(7), names[1]: scoring(0)})
    with pytest.raises(ulmus.UlmusError, match=f"{', '.join(names)}.*evaluator_file"):
        run()
    assert run(evaluator_file="./" + names[0].replace("/", "\\")).best.fitness == 7


UPWARDS = (
    "import pathlib\nTOP = next(p for p in pathlib.Path(__file__).resolve().parents if (p / {!r}).exists())\n"
)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("name", ["common/size", "task/size"])
@pytest.mark.parametrize("tool", [openevolve, shinka])
def test_a_seed_finds_the_files_above_it(tool, name):
    sought = name.removeprefix("task/")
    seed = UPWARDS.format(sought) + f"def f(): return int((TOP / {sought!r}).read_text())"
    tool(**{"initial_program.py" if tool is openevolve else "initial.py": seed})
    write({"common/other": "", name: "3"}, ".")
    assert run(allow_read="common").best.fitness == (3 if tool is openevolve else 6)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "looking",
    [
        UPWARDS.format("common"),
        "assert os.path.isdir('../common')",
        "import glob; assert glob.glob('../common/*')",
        "sys.path.append('..'); import common.part",
    ],
    ids=range(4),
)
def test_an_evaluator_that_looks_upwards_in_vain_is_told_what_to_grant(looking):
    write({"common/part.py": ""}, ".")
    openevolve(f"{looking}\n{PLAIN}")
    with pytest.raises(ulmus.UlmusError, match=f"--allow-read {Path('common').absolute()}"):
        run()
    assert run(allow_read="common").best.ok


def test_one_that_does_without_is_warned_but_not_of_what_tools_look_for(capsys):
    write({"weights": "", "pyproject.toml": "", ".git/HEAD": ""}, ".")
    looking = "import inspect; inspect.stack()\n"
    openevolve(
        looking + "[os.path.exists(f'../{name}') for name in ('weights', 'pyproject.toml', '.git')]\n" + PLAIN
    )
    assert run().best.ok
    assert re.findall(r"--allow-read \S+/(\S+)\.", capsys.readouterr().err) == ["weights"]


def test_a_skydiscover_benchmark_runs_as_its_container_would(capsys):
    evaluator = f"{scoring('int(open(chr(110)).read())')}\ndef evaluate_stage1(path): return {{'a': 0}}"
    config = "diff_based_generation: false\nmax_solution_length: 999\nevaluator: {cascade_evaluation: true}"
    inside = {"evaluator/evaluator.py": evaluator, "evaluator/evaluate.sh": "", "evaluator/n": "7"}
    write({"initial_program.py": PROGRAM, "config.yaml": config, **inside})
    result = run()
    settings = result.summary()["settings"]
    assert (result.best.fitness, settings["rewrite_share"], settings["max_length"]) == (7, 1, 999)
    assert "not honoured" not in capsys.readouterr().err


@pytest.mark.parametrize("editable", [False, True])
def test_an_installed_tool_is_used_in_place_of_its_stand_in_and_loads_no_env_file(editable):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    libraries = next(Path("env").glob("lib/*/site-packages"))
    loading = "import os\ndef load_dotenv(path): os.environ['LOADED'] = open(path).read()"
    write({"dotenv.py": loading, "clone.pth": str(Path("clone").absolute()), "../keys": KEY}, libraries)
    keys = str((libraries.parent / "keys").absolute())
    tools = {
        "openevolve/__init__.py": "VERSION = 3",
        "openevolve/evaluation_result.py": "class EvaluationResult: metrics = {'combined_score': 2}",
        "shinka/__init__.py": f"from dotenv import load_dotenv\nload_dotenv({keys!r})",
        "shinka/core/__init__.py": "RUNNER = 5",
    }
    write(tools, "clone" if editable else libraries)
    openevolve(
        """
        from openevolve import VERSION
        from openevolve.evaluation_result import EvaluationResult
        from shinka.core import RUNNER
        def evaluate(path):
            assert (VERSION, RUNNER, os.getenv("LOADED")) == (3, 5, None)
            return EvaluationResult()
        """
    )
    assert run(python="env").best.fitness == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_java_is_told_to_allow_the_network_only_if_it_uses_it(service, capsys):
    source = """
    public class Main {{ public static void main(String[] none) throws Exception {{
        {}; System.out.println(java.nio.file.Files.readString(java.nio.file.Path.of("n")));
    }} }}"""
    evaluator = """
    def evaluate(path):
        return {"combined_score": float(subprocess.check_output(["java", path]))}
    """
    write(
        {
            "initial_program.java": source.format(""),
            "evaluator.py": LOADER + evaluator.replace("\n    ", "\n"),
        }
    )
    write({"n": "7"})
    assert run().best.fitness == 7 and "--allow-network" not in capsys.readouterr().err
    write({"initial_program.java": source.format(f'new java.net.Socket("127.0.0.1", {service.server_port})')})
    with pytest.raises(ulmus.UlmusError, match="--allow-network"):
        run("online")
