"""A plain install, outside the checkout: its size, what works in it, and what asks for an extra."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx2
import pytest

from tests.promises.stored import HERE
from tests.services import chat, nudge
from tests.stand_ins import ROOT
from ulmus.run.database import FORMAT

pytestmark = pytest.mark.slow

MOST_MB = 350

OWN_TASK = """
import random, sys, ulmus

def score(program):
    value = program.call("f")
    mark = ulmus.Judge().rate(str(value), "How catchy is it?")
    return ulmus.Score(mark + value + random.random(), embedding=[value, *ulmus.Embedder("openai:e")("text")])

seeds = ["import numpy\\ndef f():\\n    return 1.0\\n"]
ulmus.evolve(score, seeds, model="openai:m", api_base=sys.argv[1], budget=8, cells=50, noisy=True, out="own")
"""

OWN_POET = """
import ulmus

class Jumper:
    def train(self, agent, height, seed):
        return {"reach": (float(agent["reach"]) if agent else 0.0) + 0.5}

    def score(self, agent, height):
        return float(agent["reach"]) - float(height)

def bar(height, rng):
    return f"{float(height) + rng.uniform(0, 2):.2f}"

result = ulmus.poet(generator=bar, learner=Jumper(), seeds=["0"], iterations=8, criterion=(-3, 1), ready=0,
                    reproduce_every=2, children=4, workers=2, out="jumps")
assert result.best.parents
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def installed(folder, source):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-c", ROOT / "constraints.txt", source)
    return folder / "bin"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The `bin` folder of an environment with the wheel, which is built from the source archive."""
    folder = tmp_path_factory.mktemp("plain")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return installed(folder / "env", next(folder.glob("*.whl")))


@pytest.fixture
def stored():
    with tarfile.open(HERE / f"format-{FORMAT}.tar.xz") as tar:
        tar.extractall(filter="data")
    return json.loads(Path("expected.json").read_text())


def test_a_plain_install_is_small(plain):
    megabytes = int(run("du", "--summarize", "--block-size=1MB", plain.parent).split()[0])
    print(f"A plain install takes {megabytes} MB.")
    assert megabytes < MOST_MB


def test_help_needs_no_extra(plain):
    for command in ((), ("run",), ("poet",), ("bench",)):
        assert "Usage" in run(plain / "ulmus", *command, "--help")
    assert "[local]" in run(plain / "ulmus", "doctor")
    assert "evolve" in run(plain / "python", "-c", "import ulmus; from ulmus import *; help(ulmus)")


def test_hosted_models_evolve_and_judge_a_noisy_task_in_a_cvt_archive(plain, service):
    def answer(call):
        if call.path.endswith("/embeddings"):
            return 200, {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1}}
        return chat("7") if "catchy" in call.text else nudge(call)

    service.usual = answer
    run(plain / "python", "-c", OWN_TASK, service.url)
    summary = json.loads(run(plain / "ulmus", "show", "own", "--json"))
    assert summary["valid"] == 8 and summary["confirmation"]["interval"]
    assert Path(run(plain / "ulmus", "report", "own").strip()).is_file()


def test_an_openevolve_folder_runs(plain, stored):
    run(plain / "ulmus", "run", "open", "--operator", "jitter", "--out", "folder")
    assert json.loads(run(plain / "ulmus", "show", "folder", "--json"))["valid"] == 5


def test_poet_runs_on_an_environment_of_ones_own(plain):
    run(plain / "python", "-c", OWN_POET)
    assert Path(run(plain / "ulmus", "report", "jumps").strip()).is_file()


@pytest.mark.parametrize("name", ["cvt", "sodarace", "floorplans", "walkers"])
def test_a_stored_run_shows_and_exports(plain, stored, name):
    shown = json.loads(run(plain / "ulmus", "show", name, "--json"))
    assert shown["digest"] == stored[name]["summary"]["digest"]
    for rows in ("rows.csv", "rows.jsonl"):
        run(plain / "ulmus", "export", name, "--to", rows)
    assert len(Path(rows).read_text().splitlines()) == len(stored[name]["rows"])


def test_the_page_shows_every_stored_run_and_only_large_pictures_ask_for_an_extra(plain, stored):
    extras = {"sodarace": "simulators", "walkers": "simulators", "floorplans": "floorplans"}
    command = plain / "ulmus", "ui", *stored, "--port", "0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with httpx2.Client(follow_redirects=True, timeout=60) as client:
                page = client.get(server.stdout.readline().strip()).url
                for name in stored:
                    for route in ("status", "map", "progress", "individuals/0", "individuals/0/large.svg"):
                        answer = client.get(f"{page}api/{route}", params={"run": name})
                        if name in extras and route.endswith(".svg"):
                            assert f"[{extras[name]}]" in answer.json()["error"]
                        else:
                            assert answer.is_success or "no picture" in answer.text, answer.url
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("run task.py --out new", "local"),
        ("run sodarace --operator random --out new", "simulators"),
        ("run sodarace --operator random --dry-run", "simulators"),
        ("run floorplans --operator random --out new", "floorplans"),
        ("poet --generator cppn --out new", "simulators"),
        ("poet --out new", "simulators"),
        ("dataset terrains --to terrains.jsonl", "simulators"),
        ("bench poet walkers", "simulators"),
        ("report sodarace", "simulators"),
        ("report walkers", "simulators"),
        ("report floorplans", "floorplans"),
        ("export cvt --to rows.parquet", "parquet"),
    ],
)
def test_a_command_names_the_extra_that_it_needs(plain, stored, command, extra):
    refused = subprocess.run([plain / "ulmus", *command.split()], capture_output=True, text=True)
    assert refused.returncode == 1 and "Traceback" not in refused.stderr, refused.stderr
    assert refused.stderr.count(f'pip install ".[{extra}]"') == 1, refused.stderr


def test_no_model_is_asked_for_a_terrain_that_cannot_be_made(plain, service):
    command = plain / "ulmus", "terrain", "a hill", "--model", f"openai:m@{service.url}"
    assert "[simulators]" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not service.calls


@pytest.mark.parametrize(
    "code", ["ulmus.VoxelEnv", "ulmus.evolve('sodarace')", "ulmus.poet(generator='cppn')"]
)
def test_python_gets_the_same_error(plain, code):
    program = f"import ulmus\ntry:\n    {code}\nexcept ulmus.UlmusError as error:\n    print(error)"
    assert "[simulators]" in run(plain / "python", "-c", program)


def test_the_extras_from_a_git_url_run_the_domains_as_the_checkout_does(tmp_path):
    folder = installed(tmp_path / "env", f"ulmus[floorplans,simulators] @ git+file://localhost{ROOT}")
    for domain in ("sodarace", "floorplans"):
        digests = set()
        for n, python in enumerate([folder / "python", sys.executable]):
            ulmus, out = (python, "-m", "ulmus"), f"{domain}{n}"
            run(*ulmus, "run", domain, "--operator", "random", "--budget", "20", "--out", out)
            digests.add(json.loads(run(*ulmus, "show", out, "--json"))["digest"])
        assert len(digests) == 1
        assert Path(run(folder / "ulmus", "report", f"{domain}0").strip()).is_file()
    run(folder / "python", "-c", "import ulmus; ulmus.VoxelEnv().reset()")
