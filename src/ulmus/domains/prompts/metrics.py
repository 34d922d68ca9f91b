"""Scoring a model's answer to one example. Higher is better."""

import string
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ulmus.core import fences
from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.scripts import SCRIPT, load_script
from ulmus.domains.images import picture, programs
from ulmus.domains.prompts.examples import Example
from ulmus.judges import context

Metric = Callable[[str, Example], float]

_TRIMMED = string.whitespace + "\"'`*"


def same(said: str, wanted: str) -> bool:
    """But for letter case, spacing, and quotes or a full stop around it."""
    return _bare(said) == _bare(wanted)


def _bare(text: str) -> str:
    return " ".join(text.casefold().split()).lstrip(_TRIMMED).rstrip(f"{_TRIMMED}.!") or text


def from_file(name: str) -> Metric:
    """`name` is FILE.py, which defines `metric`, or FILE.py:FUNCTION."""
    found = SCRIPT.fullmatch(name)
    if not found or not Path(found[1]).is_file():
        raise UsageError(
            f"Unknown metric {name!r}. Give logprob, exact, or a Python file with metric(answer, example)."
        )
    metric: Metric | None = getattr(load_script(Path(found[1]), "ulmus_metric"), found[2] or "metric", None)
    if not callable(metric):
        raise UsageError(f"{found[1]} defines no function {found[2] or 'metric'}(answer, example).")
    return metric


def draws_the_disc(said: str, example: Example) -> float:
    """The program is run. It scores 1 for the disc, and 0 for a failure or for no better than black."""
    code = next((block.text for block in reversed(fences.blocks(said, "python"))), said)
    if "def draw(" not in code:
        code = "def draw():\n    pic = np.zeros((32, 32, 3))\n    " + code.lstrip()
    target = picture.disc(32)
    try:
        with context.current().program(code, programs.IMPORTS) as program:
            drawn = picture.checked(program.call("draw"), 32)
    except CandidateError:
        return 0.0
    return max(0.0, 1 - picture.distance(drawn, target) / picture.distance(np.zeros_like(target), target))
