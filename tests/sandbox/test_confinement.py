"""Guarantee 3. Every target here is a file, socket or process that the test itself made."""

import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from tests.stand_ins import is_alive, start_python, wait_for
from ulmus import CandidateError
from ulmus.sandbox import Limits, confined

DENIED = "error: PermissionError", "error: OSError", "error: FileNotFoundError"  # gVisor shows no such file
HERE = pytest.mark.parametrize("kind", ["kernel", pytest.param("gvisor", marks=pytest.mark.slow)])


def attempt(sandbox, body, target=None, timeout=10):
    source = "import ctypes, os, sys, time\ndef f(target):\n" + textwrap.indent(body, "    ")
    with sandbox.load(source, timeout=timeout) as program:
        return program.call("f", target)


def refusal(sandbox, body, target=None, timeout=10):
    with pytest.raises(CandidateError) as caught:
        attempt(sandbox, body, target, timeout)
    return f"{caught.value.status}: {caught.value}"


def is_at_rest():
    processes = psutil.Process().children(recursive=True)
    before = sum(process.cpu_times().user for process in processes)
    time.sleep(0.3)
    return sum(process.cpu_times().user for process in processes) - before < 0.1


@pytest.mark.parametrize(
    "body",
    [
        "open(target).read()",
        "os.listdir(os.path.dirname(target))",
        "open(target, 'a').write('x')",
        "open(target + '.new', 'w')",
        "os.open(target, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(target, 0)",
        "os.remove(target)",
        "os.rename(target, 'mine')",
        "os.link(target, 'mine')",
        "os.symlink(target, 'mine')",
        "os.chown(target, 1, 1)",
        "os.chmod(target, 0o777), os.utime(target, (0, 0)), open(target)",  # the first two do nothing
    ],
)
def test_the_users_files_cannot_be_read_or_changed(sandbox, tmp_path, body):
    private = tmp_path / "private"
    private.write_text("secret")
    before = private.stat()
    assert refusal(sandbox, body, str(private)).startswith(DENIED)
    after = private.stat()
    assert (after.st_mode, after.st_mtime_ns, after.st_nlink) == (before.st_mode, before.st_mtime_ns, 1)
    assert os.listdir(tmp_path) == ["private"]


@HERE
def test_keys_in_the_environment_do_not_reach_a_candidate(monkeypatch, kind):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    Path(".env").touch()
    with confined(Limits(), kind) as sandbox:
        assert refusal(sandbox, "open(target)", os.path.abspath(".env")).startswith(DENIED)
        assert "sk-not" not in attempt(sandbox, "return str(os.environ)")
        assert refusal(sandbox, "open(f'/proc/{target}/environ')", os.getpid()).startswith(DENIED)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_there_is_no_network(sandbox, kind):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        body = f"import socket\nsocket.socket(type={int(kind)}).connect(target)"
        assert "PermissionError" in refusal(sandbox, body, server.getsockname())


@pytest.mark.parametrize(
    "body",
    [
        "os.kill(target, 9)",
        "os.pidfd_open(target)",
        "import fcntl\nfcntl.fcntl(0, fcntl.F_SETOWN, target)",
        "import resource\nresource.prlimit(target, resource.RLIMIT_NOFILE, (0, 0))",
        "os.kill(os.getppid(), 0)",
    ],
)
def test_other_processes_cannot_be_signalled_or_throttled(sandbox, body):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        reason = refusal(sandbox, body, bystander.pid)
        assert "PermissionError" in reason or "ProcessLookupError" in reason  # gVisor shows no such process
        assert bystander.poll() is None
        bystander.kill()


@pytest.mark.parametrize(
    "loop",
    [
        "while True: pass",
        "time.sleep(1000)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); 9 ** 9 ** 9",
    ],
)
def test_a_candidate_is_dead_at_its_deadline(sandbox, back_end, loop):
    source = f"import os, signal, time\npid = os.getpid\ndef f():\n    {loop}"
    with pytest.raises(CandidateError) as caught, sandbox.load(source, timeout=0.5) as program:
        pid = program.call("pid")
        try:
            program.call("f")
        finally:
            assert is_at_rest() if back_end == "gvisor" else not is_alive(pid)  # its ids are its own
    assert caught.value.status == "timeout"


def test_the_deadline_covers_all_calls_together(sandbox):
    with (
        pytest.raises(CandidateError, match="deadline"),
        sandbox.load("from time import sleep", timeout=0.5) as p,
    ):
        for _ in range(10):
            p.call("sleep", 0.2)


@HERE
def test_nothing_is_left_when_the_driver_is_killed(kind, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = f"""
from ulmus.sandbox import Limits, confined
source = '''
def write():
    open("file", "w").close()
def spin():
    while True: pass
'''
with confined(Limits(), {kind!r}).load(source, timeout=1000) as program:
    print(program.call("write"), flush=True)
    program.call("spin")
"""
    with start_python(script) as driver:
        driver.stdout.readline()
        started = psutil.Process(driver.pid).children(recursive=True)
        assert len(started) >= 2 and os.listdir()
        driver.kill()
    wait_for(lambda: not (any(is_alive(process.pid) for process in started) or os.listdir()), seconds=10)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return len(bytearray(2**30))", "memory"),
        ("while True: print('x' * 1000)", "printed"),
        ("return 'x' * 3_000_000", "returned"),
        ("for n in range(8 * target): open(str(n), 'w').write('x' * 2**20)", "wrote"),
        ("import tempfile\nos.held = [tempfile.TemporaryFile() for _ in range(8)]\n"
         "for file in os.held: file.write(bytes(target * 2**20))", "wrote"),
        ("file = os.open('x', os.O_RDWR | os.O_CREAT)\nos.write(file, b'x')\n"
         "ctypes.CDLL(None).mmap(None, 1, 1, 1, file, None)\n"
         "os.close(file), os.remove('x'), time.sleep(1)", "wrote"),
        ("for n in range(10**6): open(str(n), 'w').close()", "files"),
        ("os.mkdir('hidden', 0o300)", "folder"),
        ("while True: os.mkdir('deep'); os.chdir('deep')", "folder|files"),
        ("import threading\nthreading.stack_size(2**16)\n"
         "for _ in range(1100): threading.Thread(target=time.sleep, args=[9]).start()", "threads"),
    ],
)  # fmt: skip
def test_resources_are_limited_and_the_next_candidate_starts_clean(sandbox, back_end, body, reason):
    with pytest.raises(CandidateError, match=reason) as caught:
        attempt(sandbox, body, 9 if back_end == "served" else 1)  # a server has the default scratch space
    assert caught.value.status == "limit"
    assert attempt(sandbox, "return os.listdir()") == []


def test_one_candidate_leaves_nothing_for_the_next(sandbox):
    attempt(sandbox, "import math\nmath.pi = 3\nos.mkdir('locked', 0o500)\nprint('hello')")
    with sandbox.load("import math, os\ndef f(): return math.pi, os.listdir()", timeout=10) as program:
        assert program.call("f") == (pytest.approx(3.14159, abs=1e-5), [])
        assert program.output == ""


def test_ordinary_work_is_allowed(sandbox):
    body = """\
import decimal, hashlib, pathlib, tempfile, numpy.linalg
from concurrent.futures import ThreadPoolExecutor
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "x").write_text("6")
    number = int(pathlib.Path(folder, "x").read_text())
with ThreadPoolExecutor(4) as pool:
    return number + sum(pool.map(numpy.linalg.det, [numpy.eye(200)] * 4))
"""
    assert attempt(sandbox, body) == 10


def test_a_candidate_cannot_touch_the_clock(sandbox):
    source = """
import time
def f():
    time.monotonic = time.perf_counter = time.time = lambda: 0
    time.sleep(0.2)
"""
    with sandbox.load(source, timeout=10) as program:
        program.call("f")
        assert program.seconds >= 0.2


def test_a_candidate_cannot_work_between_calls(sandbox):
    source = """
import threading, time
ticks = []
def tick():
    while True:
        time.sleep(0.01)
        ticks.append(1)
threading.Thread(target=tick).start()
def count(): return len(ticks)
"""
    with sandbox.load(source, timeout=10) as program:
        before = program.call("count")
        time.sleep(0.6)
        assert program.call("count") - before < 20
