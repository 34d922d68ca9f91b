"""Runs `in_namespace.py` with only loopback, an empty environment and none of this machine's logins."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.stand_ins import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_fresh_copy_of_the_program_against_a_stand_in(kind, tmp_path):
    assert (ROOT / ".venv/programs/.ready").exists(), "`make peers` installs the programs"
    node = os.path.realpath(shutil.which("node"))
    needed = [Path(path).resolve() for path in (ROOT, sys.executable, node, tmp_path)]
    homes = [Path.home() / name for name in (".claude", ".codex", ".agents", ".config")]
    hidden = [
        folder
        for folder in (*homes, *map(Path, ("/etc/claude-code", "/etc/codex", "/home", "/run")))
        if folder.is_dir() and not any(path.is_relative_to(folder) for path in needed)
    ]
    tests = [
        Path(__file__).with_name("in_namespace.py"),
        "-k",
        kind,
        "--basetemp",
        tmp_path / "tests",
    ]
    variables = f"HOME={tmp_path}", f"NODE={node}", "PATH=/nonexistent"
    steps = [
        ["ip", "link", "set", "lo", "up"],
        *(["mount", "-t", "tmpfs", "none", folder] for folder in hidden),
        ["env", "-i", *variables, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
    ]
    isolated = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]
    isolated += ["--map-root-user"] if os.geteuid() else []
    script = " && ".join(shlex.join(map(str, step)) for step in steps) + "; exit $?"
    done = subprocess.run(
        [*isolated, "sh", "-c", script],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
