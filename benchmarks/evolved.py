"""Evolved Sodaracers for the benchmarks to work on."""

import tempfile

import ulmus


def evolved(budget: int = 320) -> list[ulmus.Individual]:
    """The valid children of a run with the `random` operator, which makes the same edits as the demo."""
    with tempfile.TemporaryDirectory() as folder:
        result = ulmus.evolve(
            "sodarace", operator="random", selection="uniform", budget=budget, out=folder, progress=False
        )
        return [child for child in result.individuals() if child.ok and child.parents]
