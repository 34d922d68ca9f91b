"""Machines that cannot confine."""

import errno
import struct
import sys
from pathlib import Path

import pytest

import ulmus
from tests.stand_ins import cli, evolve
from ulmus.sandbox import kernel, seccomp


def without_landlock():
    """Make this process's kernel answer as one that has no Landlock."""
    program = [
        (0x20, 0, 0, 0),
        (0x15, 0, 1, 444),
        (0x06, 0, 0, 0x50000 | errno.ENOSYS),
        (0x06, 0, 0, 0x7FFF0000),
    ]
    kernel.prctl(38, 1)
    seccomp.install(b"".join(struct.pack("HBBI", *instruction) for instruction in program))


@pytest.mark.slow
def test_without_landlock_a_run_is_refused_until_the_flag_is_given():
    Path("task.py").write_text('seeds = ["def f(): return 1.0"]\ndef score(p): return p.call("f")')
    command = ["run", "task.py", "--operator", "jitter", "--budget", 3]
    refused = cli(*command, preexec_fn=without_landlock)
    assert refused.returncode == 1
    assert "no Landlock" in refused.stderr and "--allow-unconfined" in refused.stderr
    accepted = cli(*command, "--allow-unconfined", preexec_fn=without_landlock)
    assert accepted.returncode == 0
    assert "not confined" in accepted.stderr
    assert "NOT confined" in cli("doctor", preexec_fn=without_landlock).stdout


def test_the_weak_guard_gives_the_same_run(monkeypatch):
    confined = evolve("confined", budget=6)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ulmus.UlmusError, match="needs Linux"):
        evolve(budget=6)
    assert evolve(budget=6, allow_unconfined=True).digest == confined.digest


def test_text_needs_no_sandbox(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    result = ulmus.evolve(float, ["1.5"], language="text", operator="jitter", budget=20, out="run")
    assert result.best.fitness > 1.5
