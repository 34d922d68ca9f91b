"""POET on the example's grid world: the two generators that ask a model, beside random mutation."""

import argparse
import runpy
from pathlib import Path

from generality import viable_at_first
from study import interval, table

import ulmus
from ulmus.llm_poet.settings import ASKING, GYM_GENERATORS
from ulmus.models import kept_loaded

COLUMNS = {
    "Children": lambda run: run.progress.evaluated,
    "Viable (%)": viable_at_first,
    "Admitted": lambda run: run.progress.valid,
    "Solved": lambda run: len(run.summary()["solved"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=160)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model", help="default: the embedded one")
    parser.add_argument("--out", type=Path, default=Path("runs/experiments/poet-grid"))
    flags = parser.parse_args()
    settings = runpy.run_path(str(Path(__file__).parents[1] / "examples/poet_grid.py"))["SETTINGS"]
    settings |= {"iterations": flags.iterations, "reproduce_every": 15}
    rows = []
    with kept_loaded():
        for name in GYM_GENERATORS:
            model = flags.model if name in ASKING else None
            runs = [
                ulmus.poet(
                    **settings, generator=name, model=model, seed=seed, out=flags.out / f"{name}-{seed}"
                )
                for seed in range(flags.seeds)
            ]
            rows.append([name, *(interval(list(map(column, runs))) for column in COLUMNS.values())])
    table(["Generator", *COLUMNS], rows)


if __name__ == "__main__":
    main()
