"""The sandbox beside a fresh interpreter for each program, on a NumPy program that paints an image."""

import contextlib
import os
import queue
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ulmus.sandbox import Limits, confined

PROGRAM = """\
import numpy as np

def draw():
    y, x = np.mgrid[:32, :32]
    image = np.zeros((32, 32, 3))
    image[np.hypot(x - 16, y - 16) <= 10] = (255, 255, 0)
    return image
"""
FORKING = f"""\
import gc, os, sys, numpy.random

def paint():
    exec({PROGRAM!r}, names := {{}})
    return names["draw"]().tobytes()

paint(), gc.freeze(), os.sched_setaffinity(0, [int(sys.argv[1])])
while os.read(0, 1):
    if not os.fork():
        os._exit(not os.write(1, paint()))
    os.wait()
"""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # as in the sandbox; NumPy starts faster with no thread pool
WORKERS = 2
ROUNDS = 5


def fresh_interpreter() -> np.ndarray:
    script = PROGRAM + "import sys; sys.stdout.buffer.write(draw().tobytes())"
    done = subprocess.run(
        [sys.executable, "-I", "-c", script], env=ONE_THREAD, capture_output=True, check=True
    )
    return np.frombuffer(done.stdout).reshape(32, 32, 3)


@contextlib.contextmanager
def forks() -> Iterator[Callable[[], np.ndarray]]:
    """The least that a process for each program can cost: no walls, no limits and no clock."""
    idle = queue.SimpleQueue()

    def bare_fork() -> np.ndarray:
        (server := idle.get()).stdin.write(b"x")
        server.stdin.flush()
        image = np.frombuffer(server.stdout.read(32 * 32 * 3 * 8)).reshape(32, 32, 3)
        idle.put(server)
        return image

    with contextlib.ExitStack() as servers:
        for core in (sorted(os.sched_getaffinity(0)) * WORKERS)[:WORKERS]:
            command, pipe = [sys.executable, "-I", "-c", FORKING, str(core)], subprocess.PIPE
            idle.put(
                servers.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, env=ONE_THREAD))
            )
        rate(bare_fork, 20)
        yield bare_fork


def rate(run: Callable[[], np.ndarray], count: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        images = list(pool.map(lambda _: run(), range(count)))
    seconds = time.perf_counter() - started
    assert all(np.count_nonzero(image[..., 0]) == 317 for image in images)
    return count / seconds


def compare(kind: str, baseline: Callable[[], np.ndarray], counts: tuple[int, int], target: int = 0) -> None:
    with confined(Limits(), kind) as sandbox:

        def sandboxed() -> np.ndarray:
            with sandbox.load(PROGRAM, timeout=10) as program:
                return program.call("draw")

        rate(sandboxed, 20)
        rounds = [(rate(sandboxed, counts[0]), rate(baseline, counts[1])) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratios = [a / b for a, b in rounds]
    print(
        f"sandbox {kind}: {ours:.0f} programs/s, {baseline.__name__}: {theirs:.1f}/s, "
        f"{ours / theirs:.2f}x (rounds {min(ratios):.2f} to {max(ratios):.2f})"
        + f"; target {target}x"
        * bool(target)
    )


if __name__ == "__main__":
    compare("kernel", fresh_interpreter, (600, 30), target=25)
    with forks() as bare_fork:
        compare("kernel", bare_fork, (600, 600))
