"""The sandbox beside a fresh interpreter for each program, on a NumPy program that paints an image."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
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
WORKERS = 2
ROUNDS = 5


def fresh_interpreter() -> np.ndarray:
    script = PROGRAM + "import sys; sys.stdout.buffer.write(draw().tobytes())"
    environment = {"OPENBLAS_NUM_THREADS": "1"}  # as in the sandbox; it starts faster with no thread pool
    done = subprocess.run(
        [sys.executable, "-I", "-c", script], env=environment, capture_output=True, check=True
    )
    return np.frombuffer(done.stdout).reshape(32, 32, 3)


def rate(run: Callable[[], np.ndarray], count: int) -> float:
    started = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        images = list(pool.map(lambda _: run(), range(count)))
    seconds = time.perf_counter() - started
    assert all(np.count_nonzero(image[..., 0]) == 317 for image in images)
    return count / seconds


def compare(kind: str, baseline: Callable[[], np.ndarray], counts: tuple[int, int], target: int) -> None:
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
        f"{ours / theirs:.1f}x (rounds {min(ratios):.1f} to {max(ratios):.1f}; target {target}x)"
    )


if __name__ == "__main__":
    compare("kernel", fresh_interpreter, (600, 30), target=25)
