"""`Program.time`, and deadlines while a run is suspended.

The work is a sleep, so that each bound holds however busy the machine is.
"""

import contextlib
import os
import signal
import threading
import time

import pytest

from tests.stand_ins import is_alive, start_python, wait_for
from ulmus import CandidateError
from ulmus.core.bundle import join
from ulmus.core.clock import Clock
from ulmus.sandbox import Limits, confined
from ulmus.sandbox.interpreter import own_interpreter

WORK = 0.1  # seconds
HEAD = f"""\
import functools, multiprocessing, os, threading, time
def work():
    time.sleep({WORK})
    return 42
"""
CHEATS = {
    "a cache": "f = functools.cache(work)",
    "a table": "table = [work()]\ndef f(): return table[0]",
    "a default argument": "def f(answer=work()): return answer",
    "a thread": "got = []\nthread = threading.Thread(target=lambda: got.append(work()))\nthread.start()\n"
    "def f(): return thread.join() or got[0]",
    "a process": "later = multiprocessing.get_context('fork').Pool(1).apply_async(work)\nf = later.get",
    "a file": "def f():\n    if not os.path.exists('42'): open(str(work()), 'w')\n    return 42",
    "a file's position": "def f(): return os.lseek(3, 0, 1) or os.lseek(3, work(), 0)",
    "a lazy value": "import collections\nclass Lazy(collections.UserDict):\n"
    "    def __getitem__(self, key): return work()\ndef f(): return Lazy(answer=0)",
    "a patched clock": "time.monotonic = time.perf_counter = time.time = lambda: 0\nf = work",
    "a module of its own": {"main.py": "from table import f", "table.py": "f = [work()].pop"},
    "a module named like a library": {
        "main.py": "from colorsys import f",
        "colorsys.py": "f = [work()].pop",
    },
}


@pytest.mark.parametrize("cheat", CHEATS.values(), ids=CHEATS)
def test_work_is_timed_wherever_it_is_moved(sandbox, cheat):
    source = HEAD + cheat if isinstance(cheat, str) else join({n: HEAD + t for n, t in cheat.items()})
    with sandbox.load(source, timeout=60) as program:
        program.call("f")
        for _ in range(2):
            value, seconds = program.time("f")
            assert value in (42, {"answer": 42})
            assert seconds >= WORK


def test_an_answer_that_is_finished_after_the_clock_stops_is_not_read(sandbox):
    source = f"""{HEAD}
def f():
    if not os.fork():
        os.pwrite(3, b'["ok", %d]' % work(), 0), os._exit(0)
    os.ftruncate(3, 0), os.pwrite(3, b'["ok", 10]', 0), os.kill(os.getpid(), 19)
"""
    with sandbox.load(source, timeout=60) as program:
        value, seconds = program.time("f")
    assert value == 10 or seconds >= WORK


def test_importing_a_library_is_not_timed(tmp_path):
    (tmp_path / "heavy").mkdir()
    (tmp_path / "heavy/__init__.py").touch()
    for name in ("top", "inner"):
        (tmp_path / f"heavy/{name}.py").write_text("import time\ntime.sleep(1)")
    python = own_interpreter()._replace(libraries=[str(tmp_path)])
    source = "import heavy.top\ndef f(x):\n    from heavy import inner\n    return x"
    with confined(Limits(), python=python) as sandbox, sandbox.load(source, timeout=60) as program:
        value, seconds = program.time("f", x=7)
    assert value == 7 and seconds < 1


def test_timing_starts_again_keeps_the_output_and_lets_calls_go_on(sandbox):
    source = "seen = []\ndef f(x):\n    print(x)\n    seen.append(x * unit)\n    return seen"
    with sandbox.load(source, timeout=60, prelude="unit = 10") as program:
        assert program.call("f", 1) == [10]
        assert program.time("f", 2).value == [20]
        assert program.call("f", 3) == [20, 30]
        assert program.output == "1\n2\n3\n"


@pytest.mark.parametrize(
    ("source", "status", "reason"),
    [
        ("def f(:", "syntax", "line 1"),
        ("import not_installed", "error", r"not_installed.*\(line 1\)"),
        ("def f(): 1 / 0", "error", r"ZeroDivisionError.*\(line 1\)"),
        ("import time\ndef f(): time.sleep(0.2)", "timeout", "deadline"),  # all timings share the deadline
    ],
)
def test_a_timed_program_fails_as_a_called_one_does(sandbox, source, status, reason):
    limit = 0.8 if status == "timeout" else 30
    with (
        pytest.raises(CandidateError, match=reason) as caught,
        sandbox.load(source, timeout=limit) as program,
    ):
        for _ in range(5):
            program.time("f")
    assert caught.value.status == status


def test_a_program_that_failed_to_load_while_timed_is_not_called_half_loaded(sandbox):
    with sandbox.load("def f(): return 1\n1 / 0", timeout=60) as program:
        for attempt in (program.time, program.call):
            with pytest.raises(CandidateError, match="ZeroDivisionError"):
                attempt("f")


@pytest.mark.slow
def test_time_in_which_the_server_too_stood_still_is_no_timeout():
    source = "import os, time\nwatchdog = os.getppid\ndef f(): time.sleep(0.5)"
    with confined(Limits()) as sandbox, sandbox.load(source, timeout=SuspendedClock(3)) as program:
        watchdog = program.call("watchdog")

        def pause():
            time.sleep(0.2)
            os.kill(watchdog, signal.SIGSTOP)
            time.sleep(3.2)
            os.kill(watchdog, signal.SIGCONT)

        pausing = threading.Thread(target=pause)
        pausing.start()
        program.call("f")
        pausing.join()
        assert program.seconds < 3


class SuspendedClock(Clock):
    """As while its process is suspended, it counts only what it is told to."""

    def __init__(self, seconds):
        super().__init__(seconds)
        self.seconds = seconds

    def left(self):
        return self.seconds

    def spend(self, seconds):
        self.seconds -= seconds

    def paused(self):
        return contextlib.nullcontext()


def test_a_candidate_gains_no_time_while_the_run_is_suspended(sandbox):
    with (
        pytest.raises(CandidateError, match="deadline"),
        sandbox.load("from time import sleep", timeout=SuspendedClock(0.5)) as program,
    ):
        for _ in range(4):
            program.call("sleep", 0.2)


def test_a_candidate_dies_at_its_deadline_while_the_run_is_suspended():
    script = """
from ulmus.sandbox import Limits, confined
with confined(Limits()).load("import os\\ndef spin():\\n    open('spinning', 'w')\\n    while True: pass\\n"
                             "where = lambda: f'{os.getpid()} {os.getcwd()}'", timeout=2) as program:
    print(program.call("where"), flush=True)
    program.call("spin")
"""
    with start_python(script) as driver:
        candidate, folder = driver.stdout.readline().split()
        try:
            wait_for(lambda: os.listdir(folder))
            driver.send_signal(signal.SIGSTOP)
            wait_for(lambda: not is_alive(int(candidate)))
        finally:
            driver.kill()
