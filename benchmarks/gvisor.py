"""Warm gVisor beside a fresh `runsc` for each program, on a NumPy program that paints an image."""

import statistics
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.sandbox import PROGRAM, rate
from ulmus.sandbox import Limits, confined

ROUNDS = 5


def fresh_runsc() -> np.ndarray:
    script = PROGRAM + "import sys; sys.stdout.buffer.write(draw().tobytes())"
    with tempfile.TemporaryDirectory() as root:
        runsc = ["runsc", "--rootless", "--network=none", "--ignore-cgroups", f"--root={root}", "do"]
        environment = {"OPENBLAS_NUM_THREADS": "1", "PATH": "/usr/local/bin:/usr/bin:/bin"}
        done = subprocess.run(
            [*runsc, sys.executable, "-I", "-c", script], env=environment, capture_output=True, check=True
        )
    return np.frombuffer(done.stdout).reshape(32, 32, 3)


def main() -> None:
    with confined(Limits(), "gvisor") as sandbox:

        def warm() -> np.ndarray:
            with sandbox.load(PROGRAM, timeout=10) as program:
                return program.call("draw")

        rate(warm, 20)
        rounds = [(rate(warm, 200), rate(fresh_runsc, 10)) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratios = [a / b for a, b in rounds]
    print(
        f"warm gVisor: {ours:.1f} programs/s, a fresh runsc: {theirs:.2f}/s, "
        f"{ours / theirs:.1f}x (rounds {min(ratios):.1f} to {max(ratios):.1f}; target 5x)"
    )


if __name__ == "__main__":
    main()
