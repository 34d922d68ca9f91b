"""Installing from a wheel and from a git URL, and running outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stand_ins import ROOT

pytestmark = pytest.mark.slow


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_plain_install_runs_without_the_checkout_or_torch():
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # the wheel is built from the source archive
    run(sys.executable, "-m", "venv", "env")
    digests = []
    for n, source in enumerate([next(Path("dist").glob("*.whl")), f"git+{ROOT.as_uri()}"]):
        run("env/bin/pip", "install", "-c", ROOT / "constraints.txt", source)
        run("env/bin/ulmus", "run", "sodarace", "--operator", "random", "--budget", "20", "--out", f"run{n}")
        assert Path(run("env/bin/ulmus", "report", f"run{n}").strip()).is_file()
        digests.append(json.loads(run("env/bin/ulmus", "show", f"run{n}", "--json"))["digest"])
        refused = subprocess.run(["env/bin/ulmus", "run", "sodarace"], capture_output=True, text=True)
        assert refused.returncode == 1 and "[local]" in refused.stderr
        run("env/bin/pip", "uninstall", "-y", "ulmus")
    assert digests[0] == digests[1]
