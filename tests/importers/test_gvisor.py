"""A task folder under real gVisor. Every target is one that the test itself made."""

import os
import shutil
import socket
from pathlib import Path

import psutil
import pytest

import ulmus
from tests.importers.folders import PLAIN, children, openevolve, run, write

pytestmark = pytest.mark.slow


def test_an_evaluator_works_and_its_candidates_are_confined_and_leave_no_mark(tmp_path):
    write({"private": "1"}, ".")
    evaluator = """
    def evaluate(path):
        added = float(subprocess.check_output(["cat", "data"]))
        return {"combined_score": value(path) + added}
    """
    openevolve(evaluator, data="10")
    with socket.create_server(("127.0.0.1", 0)) as server:
        cases = {
            "return 2.0": 12,
            f"return float(open({str(tmp_path / 'private')!r}).read())": "FileNotFoundError",
            f"import socket; socket.create_connection({server.getsockname()})": "refused",
            "was = os.stat('data'); open('data', 'w').write('99')\n"
            "os.utime('data', ns=(was.st_atime_ns, was.st_mtime_ns)); return 3.0": 13,
            "subprocess.Popen(['sleep', '999'], start_new_session=True); return 4.0": 14,
            "held = b'x' * 2**29; time.sleep(9)": "memory",
            "9 ** 9 ** 9": "deadline",
        }
        made = children(*cases, sandbox="gvisor", timeout=5, memory=256)
    for child, expected in zip(made, cases.values(), strict=True):
        assert expected in child.feedback if isinstance(expected, str) else child.fitness == expected, child
    assert not [
        one for one in psutil.Process().children(recursive=True) if "runsc" in " ".join(one.cmdline())
    ]


def test_a_container_that_fails_to_start_is_tried_again(monkeypatch, tmp_path):
    shim = f'#!/bin/sh\nrm {tmp_path}/once 2>/dev/null && exit 128\nexec {shutil.which("runsc")} "$@"'
    (write({"runsc": shim}, "bin") / "runsc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    openevolve()

    def model(prompt):
        Path("once").touch()
        return "```python\ndef f():\n    return 2.0\n```"

    assert run(sandbox="gvisor", model=model, budget=1).best.fitness == 2
    assert not Path("once").exists()


def test_grants_reach_it_and_a_missing_one_is_named(tmp_path, service):
    write({"data/bonus": "5", "out/kept": ""}, ".")
    uses = f"""
    import socket
    def value(path):
        bonus = float(open({str(tmp_path / "data/bonus")!r}).read())
        socket.create_connection({service.server_address}).close()
        open({str(tmp_path / "out/made")!r}, "w").close()
        return bonus
    {PLAIN}
    """
    openevolve(uses)
    with pytest.raises(ulmus.UlmusError, match=r"--allow-read \S+bonus"):
        run(sandbox="gvisor")
    assert run(sandbox="gvisor", allow_read="data", allow_write="out", allow_network=True).best.fitness == 5
    assert Path("out/made").exists()
