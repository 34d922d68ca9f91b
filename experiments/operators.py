"""Sodarace with each operator, beside the two controls, at one budget: OpenELM's Figure 3 as a table.

python experiments/operators.py
"""

import argparse
import statistics
from pathlib import Path

import ulmus

COLUMNS = {"Valid": "valid", "Niches": "niches", "QD score": "qd_score", "Best": "best"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operators", nargs="+", default=["guided", "span", "random", "jitter"])
    parser.add_argument("--budget", type=int, default=320)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("runs/operators"), help="resumed if it is there")
    arguments = parser.parse_args()
    print(f"| Operator | {' | '.join(COLUMNS)} |\n|{'---|' * (1 + len(COLUMNS))}")
    for operator in arguments.operators:
        settings = {"operator": operator, "budget": arguments.budget, "model": arguments.model}
        runs = [
            ulmus.evolve("sodarace", seed=seed, out=arguments.out / f"{operator}-{seed}", **settings).progress
            for seed in range(arguments.seeds)
        ]
        columns = ([getattr(run, name) for run in runs] for name in COLUMNS.values())
        cells = (f"{statistics.mean(c):,.0f} ({min(c):,.0f} to {max(c):,.0f})" for c in columns)
        print(f"| `{operator}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
