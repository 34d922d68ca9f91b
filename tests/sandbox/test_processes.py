"""Candidates that start processes and use heavy libraries: they work, and guarantee 3 holds."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import venv

import pytest

import ulmus
from tests.sandbox.conftest import BACK_ENDS
from tests.serving import TOKEN, serving
from tests.stand_ins import is_alive, wait_for
from ulmus import CandidateError, UlmusError
from ulmus.core.bundle import join
from ulmus.core.clock import Clock
from ulmus.sandbox import Limits, confined, landlock, launch, limits_for, open_sandbox

OLD_KERNEL = "import ulmus.sandbox.landlock as landlock\nlandlock.version = lambda: 2\n"
HEAD = """\
import concurrent.futures, multiprocessing, os, signal, subprocess, sys, time
def square(x): return unit * x * x
"""
IN_A_POOL = "with multiprocessing.get_context({!r}).Pool(2) as pool: return pool.map(square, range(4))"
POOLS = {
    **{method: IN_A_POOL.format(method) for method in ("fork", "spawn", "forkserver")},
    "futures": "with concurrent.futures.ProcessPoolExecutor(2) as pool: return [*pool.map(square, range(4))]",
    "joblib": "import joblib, numpy\n    rows = numpy.arange(4).repeat(40_000).reshape(4, -1)\n"
    "    first = joblib.delayed(lambda rows, n: int(square(rows[n, 0])))\n"  # large enough to be mapped
    "    return joblib.Parallel(2)(first(rows, n) for n in range(4))",
    "shared memory": "from multiprocessing.shared_memory import ShareableList\n"
    "    shared, count = ShareableList([0] * 4), multiprocessing.Value('i', 4)\n"
    "    def fill():\n        for n in range(count.value): shared[n] = square(n)\n"
    "    worker = multiprocessing.get_context('fork').Process(target=fill)\n"
    "    worker.start(), worker.join()\n    return list(shared)",
}


@pytest.fixture(scope="module")
def old_kernel():
    """Before Landlock 6 the watchdog checks signals, and before Landlock 9 there are no sockets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "_BOOT", launch._BOOT.replace("from ulmus", OLD_KERNEL + "from ulmus"))
        sandbox = confined(limits_for(256))  # its one watchdog is used again and again
    with sandbox:
        yield sandbox


@pytest.fixture(params=[*BACK_ENDS, "old kernel"])
def anywhere(request, opened):
    return request.getfixturevalue("old_kernel") if request.param == "old kernel" else opened(request.param)


def run(sandbox, body, *args, timeout=60):
    with sandbox.load(f"{HEAD}def f(*args):\n    {body}", timeout=timeout, prelude="unit = 10") as program:
        return program.call("f", *args)


@pytest.mark.parametrize("body", POOLS.values(), ids=POOLS)
def test_pools_work(anywhere, body):
    assert run(anywhere, body) == [0, 10, 40, 90]


def test_spawned_workers_find_a_program_of_several_files(sandbox):
    main = f"{HEAD}from other import unit\ndef f():\n    {POOLS['spawn']}"
    with sandbox.load(join({"main.py": main, "other.py": "unit = 2"}), timeout=60) as program:
        assert program.call("f") == [0, 2, 8, 18]


def test_a_pool_lasts_from_call_to_call_and_an_error_in_it_is_the_candidates(anywhere):
    source = (
        f"{HEAD}pool = multiprocessing.get_context('fork').Pool(2)\nf = lambda x: pool.apply(square, [x])"
    )
    with anywhere.load(source, timeout=60, prelude="unit = 1") as program:
        with pytest.raises(CandidateError, match="TypeError"):
            program.call("f", "text")
        assert [program.call("f", n) for n in range(3)] == [0, 1, 4]


def test_a_manager_works_where_sockets_can_be_confined(sandbox, back_end):
    if back_end != "gvisor" and landlock.version() < landlock.UNIX_SOCKETS:
        pytest.skip("this kernel cannot confine Unix sockets")
    assert run(sandbox, "with multiprocessing.Manager() as manager: return list(manager.list([1]))") == [1]


def test_a_pool_is_sized_by_all_the_cores(opened):
    assert run(opened("kernel"), "return os.sched_getaffinity(0)") == os.sched_getaffinity(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "import numba\n@numba.njit(cache=True)\ndef g(x): return x + 1\ndef f(): return g(1)",
        "from scipy.optimize import differential_evolution as search\ndef g(x): return 2 + x[0] ** 2\n"
        "def f(): return search(g, [(-1, 1)], workers=-1, updating='deferred', maxiter=3).fun",
        "import torch\ndef f(): return torch.ones(2).sum()",
    ],
    ids=["numba", "scipy", "torch"],
)
def test_heavy_libraries_work(source):
    with confined(limits_for(4096)) as sandbox, sandbox.load(source, timeout=120) as program:
        assert program.call("f") == pytest.approx(2)


def test_a_new_interpreter_is_confined_too(anywhere, tmp_path):
    (tmp_path / "private").write_text("secret")
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2)]
        addresses = ["\0" + str(tmp_path)[-90:], str(tmp_path / "socket")]
        for server, address in zip(servers, addresses, strict=True):
            server.bind(address), server.listen()
        attempts = [
            f"open({str(tmp_path / 'private')!r})",
            "open('/dev/left-for-the-next', 'x')",
            f"os.kill({run(anywhere, 'return os.getppid()')}, 0)",
            "os.setsid()",
            "os.setpgid(0, 0)",
            "socket.socket()",
            *(f"socket.socket(socket.AF_UNIX).connect({a!r})" for a in addresses),
        ]
        script = "import os, socket, sys\nfor one in sys.argv[1:]:\n"
        script += "  try: eval(one), print(one)\n  except OSError: print('no')"
        body = "return subprocess.check_output([sys.executable, '-c', *args], text=True).splitlines()"
        assert run(anywhere, body, script, *attempts) == ["no"] * len(attempts)


def test_a_new_interpreter_has_the_candidates_packages(sandbox):
    assert run(sandbox, "return subprocess.call([sys.executable, '-c', 'import numpy'])") == 0


def test_a_child_cannot_signal_a_bystander(old_kernel, opened):
    body = "if not (child := os.fork()): os.kill(args[0], 9)\n    os.waitpid(child, 0)"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        for sandbox in (old_kernel, opened("kernel")):
            run(sandbox, body, bystander.pid)
        assert bystander.poll() is None
        bystander.kill()


DAEMONS = f"""{HEAD}
def start():
    for _ in range(3):
        if not os.fork():
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            if os.fork(): os._exit(0)
            open(str(os.getpid()), "w").close()
            time.sleep(1000)
    while len(ids := [int(name) for name in os.listdir() if name.isdigit()]) < 3: time.sleep(0.01)
    return os.getppid(), ids
sleep, crash = time.sleep, os._exit
"""


@pytest.mark.parametrize("ending", [("sleep", 0), ("sleep", 1000), ("crash", 1)], ids=str)
def test_no_process_is_left_after_a_return_a_timeout_or_a_crash(anywhere, ending):
    clock = Clock(60).start()
    with contextlib.suppress(CandidateError), anywhere.load(DAEMONS, timeout=clock) as program:
        _, daemons = program.call("start")
        clock.start(0.3)
        program.call(*ending)
    for daemon in daemons:  # asked inside, since gVisor's ids are its own
        with pytest.raises(CandidateError, match="ProcessLookupError"):
            run(anywhere, "os.kill(args[0], 0)", daemon)


def test_no_process_is_left_when_the_server_is_killed():
    with (
        confined(Limits()) as sandbox,
        pytest.raises(UlmusError),
        sandbox.load(DAEMONS, timeout=60) as program,
    ):
        watchdog, daemons = program.call("start")
        os.kill(watchdog, signal.SIGKILL)
        program.call("sleep", 0)
    wait_for(lambda: not any(map(is_alive, daemons)))


def test_children_stand_still_between_calls_and_cannot_wake_one_another(anywhere):
    source = f"""{HEAD}
if not os.fork():
    while True:
        time.sleep(0.01)
        open("ticks", "a").write("x")
def count(): return os.path.exists("ticks") and os.path.getsize("ticks")
def wake(): os.kill(0, signal.SIGCONT)
"""
    with anywhere.load(source, timeout=60) as program:
        before, ran = program.call("count"), program.seconds
        time.sleep(0.5)
        assert program.call("count") - before < 10 + 100 * (ran + program.seconds)
        with pytest.raises(CandidateError, match="PermissionError"):
            program.call("wake")


def test_memory_is_limited_in_all_processes_together(anywhere):
    body = "os.fork(), os.fork()\n    held = b'x' * 100 * 2**20\n    time.sleep(30)"
    with pytest.raises(CandidateError, match="more than 256 MB of memory"):
        run(anywhere, body)


def test_memory_that_forks_share_is_counted_once(anywhere):
    assert run(anywhere, "held = b'x' * 100 * 2**20\n    os.fork(), os.fork(), time.sleep(0.3)\n    return 1")


@pytest.mark.parametrize("kind", ["kernel", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_the_number_of_processes_is_limited(kind):
    with confined(Limits(threads=20), kind) as sandbox:
        with pytest.raises(CandidateError, match="more than 20 processes"):
            run(sandbox, "for _ in range(5): os.fork()\n    time.sleep(30)")
        assert run(sandbox, "return 1") == 1


def test_a_crowd_that_is_stopped_to_be_measured_still_answers_each_call_once():
    source = f"""{HEAD}
for _ in range(4 * len(os.sched_getaffinity(0)) + 1):
    os.fork() or (time.sleep(1000), os._exit(0))
calls = []
def f(seconds):
    time.sleep(seconds), calls.append(seconds)
    return len(calls)
"""
    with confined(Limits(memory=2**34)) as sandbox, sandbox.load(source, timeout=60) as program:
        assert [program.call("f", 0.019 + n / 20_000) for n in range(50)] == list(range(1, 51))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It has neither Ulmus nor NumPy, but a package of its own and a link to a project outside."""
    folder, project = tmp_path_factory.mktemp("environment"), tmp_path_factory.mktemp("project")
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "only_here.py").write_text("unit = 10")
    (packages / "editable.pth").write_text(str(project))
    (project / "answers.py").touch()
    return folder


@pytest.mark.parametrize("kind", BACK_ENDS)
def test_candidates_run_in_another_environment(environment, kind, monkeypatch):
    monkeypatch.setenv("ULMUS_SERVE_TOKEN", TOKEN)
    with contextlib.ExitStack() as stack:
        python = str(environment)
        if kind == "served":
            kind, python = stack.enter_context(serving("--sandbox=kernel", f"--python={python}")).url, None
        sandbox = stack.enter_context(
            open_sandbox(Limits(), kind, allow_unconfined=False, warn=print, python=python)
        )
        with sandbox.load(
            f"{HEAD}from only_here import unit\ndef f(): \n    {POOLS['spawn']}", timeout=60
        ) as program:
            assert program.call("f") == [0, 10, 40, 90]
        for module in ("numpy", "answers"):
            with pytest.raises(CandidateError, match="ModuleNotFoundError"):
                run(sandbox, f"import {module}")


def test_python_is_a_setting_of_a_task_of_ones_own(environment):
    def evolve(**settings):
        seeds = ["from only_here import unit\ndef f(): return 1.5 * unit"]
        return ulmus.evolve(lambda p: p.call("f"), seeds, operator="jitter", budget=2, out="run", **settings)

    with pytest.raises(UlmusError, match="There is no Python at"):
        evolve(python="nowhere")
    with pytest.raises(UlmusError, match="ulmus serve --python"):
        evolve(python=str(environment), sandbox="http://127.0.0.1:1")
    assert evolve(python=str(environment)).summary()["best_seed_fitness"] == 15
