"""What every kind of runner owes a scorer, and guarantee 4."""

import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sandbox.conftest import BACK_ENDS
from ulmus import CandidateError, UlmusError
from ulmus.core.errors import Stopped
from ulmus.sandbox import Limits, Sandbox, confined, plain
from ulmus.sandbox.guarded_runner import GuardedRunner


@pytest.fixture(params=[*BACK_ENDS, "guard"])
def either(request, opened):
    if request.param != "guard":
        yield opened(request.param)
        return
    with Sandbox(GuardedRunner, Limits()) as sandbox:
        yield sandbox


def test_calls_share_the_programs_state_and_its_prelude(either):
    source = """
seen = []
def add(x, times=1):
    print('adding', x)
    seen.extend([x * unit] * times)
    return seen
"""
    with either.load(source, timeout=30, prelude="unit = 10") as program:
        assert program.call("add", 1) == [10]
        assert program.call("add", 2, times=2) == [10, 20, 20]
        assert program.output == "adding 1\nadding 2\n"


@pytest.mark.parametrize(
    ("source", "status", "reason"),
    [
        ("def f(:", "syntax", "line 1"),
        ("def f():\n    return 1 / 0", "error", r"ZeroDivisionError.*\(line 2\)"),
        ("def g(): pass", "error", r"defines no f\(\)"),
        ("def f(): raise SystemExit(0)", "error", "SystemExit"),
        ("def f(): return f()", "error", "RecursionError"),
        ("def f(): return input()", "error", "EOFError"),
        ("def f(): return object()", "error", "not plain data"),
        ("def f(): raise ValueError(object())", "error", "<object object>"),
        ("import os\ndef f(): os._exit(0)", "crash", "exited with 0"),
        ("import ctypes\ndef f(): ctypes.string_at(0)", "crash", "signal 11"),
        ("while True: pass", "timeout", "deadline"),
    ],
)
def test_a_failure_has_a_status_and_a_reason_and_the_sandbox_goes_on(either, source, status, reason):
    limit = 0.3 if status == "timeout" else 30
    with pytest.raises(CandidateError, match=reason) as caught, either.load(source, timeout=limit) as program:
        program.call("f")
    assert caught.value.status == status
    with either.load("def f(): return 1", timeout=30) as program:
        assert program.call("f") == 1


def test_a_scorer_may_catch_an_exception_but_cannot_hide_a_crash(either):
    source = "import os\ndef f(x): return 1 / x\ndie = os._exit"
    with pytest.raises(CandidateError, match="exited"), either.load(source, timeout=30) as program:
        with pytest.raises(CandidateError):
            program.call("f", 0)
        assert program.call("f", 2) == 0.5
        with pytest.raises(CandidateError):
            program.call("die", 0)


def test_closing_is_not_blamed_on_the_candidate(either):
    with pytest.raises(Stopped), either.load("from time import sleep", timeout=30) as program:
        program.call("sleep", 0)
        threading.Timer(0.1, either.close).start()
        program.call("sleep", 20)


def test_a_lost_server_is_an_error_of_the_setup():
    with confined(Limits()) as sandbox:
        with (
            pytest.raises(UlmusError, match="server stopped"),
            sandbox.load("from os import *", timeout=9) as p,
        ):
            os.kill(p.call("getppid"), signal.SIGKILL)
            p.call("getpid")
        with sandbox.load("def f(): return 1", timeout=9) as program:
            assert program.call("f") == 1


def test_the_weak_guard_stops_accidents(tmp_path):
    (tmp_path / "kept").touch()
    source = "import os, shutil, subprocess\nremove, wipe, run = os.remove, shutil.rmtree, subprocess.run"
    with Sandbox(GuardedRunner, Limits()) as sandbox, sandbox.load(source, timeout=30) as program:
        for name, argument in (("remove", str(tmp_path / "kept")), ("wipe", str(tmp_path)), ("run", "true")):
            with pytest.raises(CandidateError, match="guard"):
                program.call(name, argument)
    assert (tmp_path / "kept").exists()


def test_an_object_that_equals_everything_comes_back_as_plain_data(sandbox):
    source = "class Yes(int):\n    def __eq__(self, other): return True\ndef f(): return Yes(3)"
    with sandbox.load(source, timeout=9) as program:
        answer = program.call("f")
    assert type(answer) is int
    assert answer != 4


@pytest.mark.parametrize(
    "forged",
    [
        b"",
        b"\x80\x04N.",
        b'["timeout", "x"]',
        b"[" * 100_000,
        b'["ok", {"array": ["|O8", [1], {"bytes": ""}]}]',
    ],
    ids=range(5),
)
def test_a_forged_answer_is_only_a_failure(sandbox, forged):
    source = "import os\ndef f(x): os.ftruncate(3, 0), os.pwrite(3, x, 0), os.kill(os.getpid(), 19)"
    with pytest.raises(CandidateError, match="could not be read"), sandbox.load(source, timeout=9) as program:
        program.call("f", forged)


def test_an_empty_array_cannot_claim_endless_rows():
    assert plain.loads(plain.dumps(np.zeros((5, 0)))).shape == (5, 0)
    with pytest.raises(ValueError, match="not plain"):
        plain.loads(plain.dumps(np.zeros((10**10, 0))))


keys = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
values = st.recursive(
    keys | st.sets(keys) | st.complex_numbers(allow_nan=False),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys | st.tuples(keys), inner),
    max_leaves=8,
)


@given(values)
def test_plain_data_keeps_its_value_and_type(value):
    copy = plain.loads(plain.dumps(value))
    assert copy == value
    assert type(copy) is type(value)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.complex128])
def test_arrays_cross_in_both_directions(sandbox, dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype)
    with sandbox.load("def f(a): return a.T", timeout=9) as program:
        np.testing.assert_array_equal(program.call("f", array), array.T, strict=True)
