"""A model improves the textbook's rule for the travelling salesman, beside two controls that use no model.

The rule gives each unvisited city a priority, and the tour goes on to the highest. `make demo` runs this.
"""

import sys
from pathlib import Path

import ulmus
from ulmus.domains import Tours

CHILDREN = 128
SEARCHES = {
    "model": ("The model's", {"without": "tune,tree"}),
    "control": ("Random edits, as many", {"operator": "tree", "trials": 1}),
    "long-control": ("Random edits and tuning, many more", {"operator": "tune,tree", "trials": 8}),
}


def rule(program: str) -> str:
    return " ".join(program.partition("return ")[2].split())


def main(folder: Path) -> None:
    rows = []
    for name, (title, settings) in SEARCHES.items():
        result = ulmus.evolve("tours", budget=CHILDREN, out=folder / f"tours-{name}", **settings)
        seed, *children = result.individuals()
        tried = sum(child.trials or 1 for child in children)
        held_out = result.summary()["held_out"]
        rows.append((f"{title} ({tried:,} tried)", held_out["best"], rule(result.best.genome)))
        result.report()
    print("\nThe mean length of 1,000 tours of 50 cities that no search saw. Lower is better.\n")
    for title, length, formula in [
        ("The textbook's, nearest neighbour", held_out["seed"], rule(seed.genome)),
        *rows,
    ]:
        print(f"{length:.3f}  {title}\n       {formula}")
    print(f"{min(Tours().known.values()):.3f}  The solver LKH, which plans the whole tour")
    print("\nThis is one run of each. Over five, random edits with tuning do as well: docs/results/search.md")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs"))
