"""A rollout: what became of one candidate on one example, as the log keeps it."""

from collections.abc import Sequence
from typing import NamedTuple

from ulmus.core.abridging import abridged
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Status
from ulmus.core.secrets import masked
from ulmus.pipelines.pipeline import Verdict
from ulmus.pipelines.tracing.trace import Step, Trace
from ulmus.tasks.scoring import as_feedback

LONGEST_KEPT = 8000  # characters of each input and output


class Rollout(NamedTuple):
    """`score` is None if it failed, and `feedback` then says why."""

    status: Status
    score: float | None
    feedback: str
    output: str
    steps: Sequence[Step]
    cost: Cost
    price: Cost  # the cost without the metric's calls
    setups: Sequence[str]  # the models that the user's clients asked, with their settings

    @classmethod
    def scored(cls, trace: Trace, verdict: Verdict) -> "Rollout":
        steps = [Step(names, _kept(input), _kept(output)) for names, input, output in trace.steps]
        said = as_feedback(verdict.feedback), _kept(verdict.output)
        return cls(Status.OK, verdict.score, *said, steps, trace.cost, trace.price, sorted(trace.setups))

    @classmethod
    def failed(cls, trace: Trace, why: object, status: Status) -> "Rollout":
        return cls.scored(trace, Verdict(0, str(why)))._replace(status=status, score=None)

    @classmethod
    def read(cls, logged: Evaluation) -> "Rollout":
        output, steps, cost, price, setups = logged.data
        outcome = logged.status, logged.fitness, logged.feedback
        return cls(*outcome, output, [Step(*step) for step in steps], Cost(*cost), Cost(*price), setups)

    @property
    def evaluation(self) -> Evaluation:
        data = self.output, self.steps, self.cost, self.price, self.setups
        return Evaluation(status=self.status, fitness=self.score, feedback=self.feedback, data=data)

    @property
    def has_raised(self) -> bool:
        return self.status in (Status.ERROR, Status.TIMEOUT)


def _kept(text: str) -> str:
    return abridged(masked(text), LONGEST_KEPT).encode(errors="replace").decode()
