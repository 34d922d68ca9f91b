"""Operators: a parent in, a child out."""

from ulmus.core.operator import Operator
from ulmus.operators.complete import complete
from ulmus.operators.crossover import crossover
from ulmus.operators.diff import diff
from ulmus.operators.guided import guided, uniform
from ulmus.operators.jitter import jitter
from ulmus.operators.replace import replace
from ulmus.operators.rewrite import rewrite
from ulmus.operators.span import span

WITH_MODEL: dict[str, Operator] = {
    "guided": guided,
    "span": span,
    "complete": complete,
    "rewrite": rewrite,
    "replace": replace,
    "diff": diff,
    "crossover": crossover,
}
CONTROLS: dict[str, Operator] = {"jitter": jitter, "random": uniform}
OPERATORS = WITH_MODEL | CONTROLS
