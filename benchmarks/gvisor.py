"""Warm gVisor beside a fresh `runsc` for each program, on a NumPy program that paints an image."""

import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.sandbox import PROGRAM, compare


def fresh_runsc() -> np.ndarray:
    script = PROGRAM + "import sys; sys.stdout.buffer.write(draw().tobytes())"
    with tempfile.TemporaryDirectory() as root:
        runsc = ["runsc", "--rootless", "--network=none", "--ignore-cgroups", f"--root={root}", "do"]
        environment = {"OPENBLAS_NUM_THREADS": "1", "PATH": "/usr/local/bin:/usr/bin:/bin"}
        done = subprocess.run(
            [*runsc, sys.executable, "-I", "-c", script], env=environment, capture_output=True, check=True
        )
    return np.frombuffer(done.stdout).reshape(32, 32, 3)


if __name__ == "__main__":
    compare("gvisor", fresh_runsc, (200, 10), target=5)
