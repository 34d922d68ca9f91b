"""Seeds and copies the global random generators. The evaluator and the candidate each have their own."""

from __future__ import annotations

import random
import sys
from importlib import import_module
from typing import Any


def seed(number: int) -> None:
    random.seed(number)
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed(number)
        vars(numpy.bit_generator)["randbits"] = random.getrandbits  # for generators that are given no seed


def state(name: str) -> Any:
    module = sys.modules[name]
    if name == "torch":
        return module.get_rng_state()
    return module.getstate() if name == "random" else module.get_state()


def restore(states: dict[str, Any]) -> None:
    for name, value in states.items():
        setter = {"random": "setstate", "numpy.random": "set_state", "torch": "set_rng_state"}[name]
        getattr(import_module(name), setter)(value)


def fingerprint() -> list[Any]:
    """Return a value that changes whenever a number is drawn."""
    marks: list[Any] = [random.getstate()]
    if "numpy.random" in sys.modules:
        _, words, position, *_ = state("numpy.random")
        marks += [words[0], position]
    return [*marks, state("torch").numpy().tobytes()] if "torch" in sys.modules else marks
