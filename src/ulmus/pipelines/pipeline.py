"""What the search needs of a pipeline, and reading the verdict that one gives."""

import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from ulmus.pipelines.candidates import Candidate
from ulmus.pipelines.examples import as_text
from ulmus.pipelines.prompt import Ask
from ulmus.pipelines.slots import Slots
from ulmus.pipelines.tracing.context import awaited
from ulmus.pipelines.tracing.trace import Step, Trace


class Verdict(NamedTuple):
    score: float
    feedback: str = ""
    output: str = ""


class Pipeline(Protocol):
    """Named prompts, and a way to run and score them on one example."""

    @property
    def name(self) -> str: ...

    @property
    def seed(self) -> Mapping[str, str]: ...

    @property
    def slots(self) -> Mapping[str, Slots]: ...

    @property
    def code(self) -> object:
        """What its fingerprint is taken of."""

    @property
    def signatures(self) -> str:
        """How the user's functions are called, for an error."""

    def about(self, component: str) -> str:
        """What the writer should know of how the prompt is used, and how a reply is scored."""

    def run(self, candidate: Candidate, example: Any, trace: Trace) -> Verdict: ...

    def inputs_of(self, example: Any) -> object:
        """The part of an example that says which others have to have the same use."""

    def right_output(self, example: Any, last: Step) -> str | None:
        """What the last step should have said, if the example tells."""

    def program(self, candidate: Candidate, ask: Ask) -> Callable[..., Any]:
        """The pipeline with these prompts, for use outside a run."""


def called(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function of the user's, which may be asynchronous."""
    given = function(*arguments)
    return awaited(given) if inspect.isawaitable(given) else given


def verdict_in(given: Any) -> Verdict | None:
    """Read a number, a number with feedback, or an object with both. None if it is anything else."""
    score, feedback = given, ""
    if isinstance(given, tuple) and len(given) == 2:
        score, feedback = given
    elif isinstance(given, Mapping):
        score, feedback = given.get("score"), given.get("feedback", "")
    elif name := next((name for name in ("score", "fitness") if hasattr(given, name)), None):
        score, feedback = getattr(given, name), getattr(given, "feedback", "")
    score = score.item() if hasattr(score, "item") and getattr(score, "size", 1) == 1 else score
    if not isinstance(score, numbers.Real):
        return None
    if not abs(float(score)) < 1e100:
        raise ValueError(f"the score is {score}")
    return Verdict(float(score), as_text(feedback or ""))


def verdict_of_metric(given: Any) -> Verdict:
    if (verdict := verdict_in(given)) is None:
        raise TypeError(f"the metric returned {given!r:.60}, and not a number or (number, feedback)")
    return verdict
