"""A run of a million children beside one of ten thousand: time, memory, `show` and the start of a resume.

The model and the scorer are instant, and every child has a reply, an evaluation and a row in the log.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random
from threading import Event

import psutil

import ulmus
from ulmus.core.fences import blocks
from ulmus.core.model import Reply, Request
from ulmus.run.log import Log

SHORT, LONG = 10_000, 1_000_000
STRETCH, ROUNDS = 5000, 5


class Walker:
    name, batch, small, chats, hosted = "walker", 8, False, True, False

    def overflow(self, request: Request) -> None:
        return None

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        steps = ((Random(one.seed), blocks(one.prompt)[0].text.split()) for one in requests)
        texts = (" ".join(f"{float(word) + rng.gauss(0, 0.5):.6f}" for word in words) for rng, words in steps)
        return [Reply(f"```\n{text}\n```") for text in texts]


def score(text: str) -> ulmus.Score:
    x, y, z = map(float, text.split())
    return ulmus.Score(-abs(z - 5), {"x": x, "y": y})


def extend(out: Path, budget: int) -> None:
    """Prints the milliseconds for each child after the first, and the megabytes at each tenth of the way."""
    marks, sizes = [], []

    def mark(child: ulmus.Individual) -> None:
        if not marks or child.id % (budget // 10) == 0 or child.id == budget:
            marks.append((child.id, time.perf_counter()))
            sizes.append(psutil.Process().memory_info().rss >> 20)

    # A callback would make the log flush after each child, so this listens in.
    add = Log.add_individual
    Log.add_individual = lambda log, entry: (mark(entry.individual), add(log, entry))
    measures = dict.fromkeys("xy", (-10, 10, 20))
    settings = {"language": "text", "model": Walker(), "operator": "rewrite", "measures": measures}
    ulmus.evolve(score, ["0 0 0"], out=out, budget=budget, progress=False, **settings)
    (first, began), (last, ended) = marks[0], marks[-1]
    print(1000 * (ended - began) / max(1, last - first), *sizes)


def timed(*arguments: object) -> tuple[float, list[str]]:
    started = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-m", *map(str, arguments)], text=True)
    return time.perf_counter() - started, said.split()


def main(folder: Path) -> None:
    runs = {length: folder / str(length) for length in (SHORT, LONG)}
    for length, out in runs.items():
        if not out.exists():
            seconds, (_, _, *sizes) = timed(__spec__.name, out, length)
            size = (out / "run.sqlite").stat().st_size >> 20
            print(
                f"{length:,} children: {seconds:.0f} s, a log of {size:,} MB; MB in memory:",
                *sizes,
                flush=True,
            )
    figures: dict[str, dict[int, list[float]]] = {}
    for _ in range(ROUNDS):
        for length, out in runs.items():
            done = ulmus.open_run(out).progress.evaluated
            for name, value in {
                "show, s": timed("ulmus", "show", out)[0],
                "a resume for one child, s": timed(__spec__.name, out, done + 1)[0],
                "a child, ms": float(timed(__spec__.name, out, done + STRETCH)[1][0]),
            }.items():
                figures.setdefault(name, {}).setdefault(length, []).append(value)
    for name, sides in figures.items():
        short, long = map(statistics.median, sides.values())
        print(f"{name}: {short:.2f}, then {long:.2f}, {long / short:.2f}x")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        extend(Path(sys.argv[1]), int(sys.argv[2]))
    else:  # a folder that is given is kept, and used again
        with tempfile.TemporaryDirectory() as temporary:
            main(Path([*sys.argv, temporary][1]))
