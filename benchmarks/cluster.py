"""How busy one driver keeps 64 workers on four Ray nodes, and how many evaluations a second it can feed.

An evaluation calls its program in the sandbox, and waits. The waits are log-normal, with a mean of 1 s:
half are under 0.6 s, one in a hundred is over 6 s, and one in a thousand over 13 s. Efficiency is the time
waited, over that of the workers. All four nodes are on this machine.
"""

import argparse
import sys
import time

import numpy as np
import psutil

from benchmarks.ray_cluster import ADDRESS, Rig, rig

NODES, WORKERS = 4, 64
TASK = """\
import random, time, ulmus

seeds = ["def point():\\n    return 1.0, 2.0, 3.0\\n"]
measures = dict.fromkeys("xy", (-10, 10, 20))
noisy = True  # so that each child is evaluated

def score(program):
    x, y, z = program.call("point") if {mean} else (0, 0, 0)
    began = time.time()
    time.sleep(wait := {mean} * random.Random(hash((x, y, z, began))).lognormvariate(-0.5, 1))
    with open({journal!r}, "a") as file:
        file.write(f"{{began}} {{wait}}\\n")
    return ulmus.Score(-abs(z - 5), dict(x=x, y=y))
"""


def run(cluster: Rig, mean: float, window: int, budget: int, workers: int) -> tuple[float, float, np.ndarray]:
    """The command's seconds, those of its processor, and when each wait began and how long it was."""
    folder = cluster.folder / f"{mean}-{window}-{workers}"
    (folder / "task").mkdir(parents=True)
    (folder / "task/task.py").write_text(TASK.format(mean=mean, journal=str(folder / "journal")))
    flags = [f"--window={window}", f"--budget={budget}", f"--workers={workers}", "--timeout=100"]
    command = [sys.executable, "-m", "ulmus", "run", "task/task.py", "--operator=jitter", *flags]
    began, used = time.time(), sum(psutil.Process().cpu_times()[2:4])
    driver = cluster.start([*command, f"--cluster={ADDRESS}"], cwd=folder)
    errors = driver.communicate()[1]
    assert not driver.returncode, errors
    for line in errors.splitlines():
        if line.startswith("Warning"):
            print(" ", line)
    return time.time() - began, sum(psutil.Process().cpu_times()[2:4]) - used, np.loadtxt(folder / "journal")


def efficiency(cluster: Rig, window: int, budget: int) -> None:
    seconds, _, journal = run(cluster, 1.0, window, budget, WORKERS)
    starts, waits = journal.T
    low, high = np.quantile(starts, [0.25, 0.9])
    steady = (np.clip(starts + waits, low, high) - np.clip(starts, low, high)).sum() / (high - low)
    print(
        f"window {window}, {budget:,} children in {seconds:.0f} s: "
        f"{waits.sum() / WORKERS / seconds:.1%} of ideal from start to exit, "
        f"{steady / WORKERS:.1%} once under way (target 90%)",
        flush=True,
    )


def feeding(cluster: Rig) -> None:
    _, used, journal = run(cluster, 0, 256, budget := 20_000, 8)
    rate = budget / 2 / (journal[-1, 0] - np.median(journal[:, 0]))
    print(
        f"no waits: {rate:.0f} evaluations/s, at {1000 * used / budget:.2f} ms of the driver's processor each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="WINDOW:CHILDREN",
        default=["64:1500", "256:4000", "1024:12000", "2048:30000"],
    )
    runs = parser.parse_args().runs
    with rig() as cluster:
        for number in range(NODES):
            cluster.add(f"node{number}" if number else "head", WORKERS // NODES)
        feeding(cluster)
        for one in runs:
            efficiency(cluster, *map(int, one.split(":")))


if __name__ == "__main__":
    main()
