"""Running a candidate on many examples at once. Each outcome is logged, and none is paid for twice."""

import contextlib
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import NamedTuple

from ulmus.core.abridging import abridged
from ulmus.core.errors import CandidateError, Spent, Stopped, UlmusError, failed
from ulmus.core.model import Cost, Reply, Request
from ulmus.core.records import Evaluation, Status
from ulmus.core.scripts import what_was_raised
from ulmus.core.secrets import masked
from ulmus.core.seeding import digest
from ulmus.elites.header import Header
from ulmus.models.hosted.faults import Fault
from ulmus.pipelines.candidates import Candidate, texts_of
from ulmus.pipelines.examples import Example
from ulmus.pipelines.outages import Outage, fault_of
from ulmus.pipelines.pipeline import Pipeline, Verdict
from ulmus.pipelines.tracing import context
from ulmus.pipelines.tracing.calls import Calls
from ulmus.pipelines.tracing.trace import PURPOSE, Abort, Step, Trace
from ulmus.run.log import Call
from ulmus.run.session import Session
from ulmus.tasks.inputs import Inputs, changed_task
from ulmus.tasks.observing import FileWatch
from ulmus.tasks.scoring import as_feedback

UNTRACED = "untraced"  # the model under which a rollout is counted, if no call was seen in it
LONGEST_KEPT = 4000  # characters of each input and output in a trace
_WORKERS = 32
_LOOK = 0.1  # seconds between looks at the clocks


class Rollout(NamedTuple):
    """What became of one candidate on one example. `score` is None if it failed, and `feedback` says why."""

    status: Status
    score: float | None
    feedback: str
    output: str
    steps: Sequence[Step]
    cost: Cost
    price: Cost  # the cost without the metric's calls
    setups: Sequence[str] = ()  # the models that the user's clients asked, with their settings

    @classmethod
    def of(cls, logged: Evaluation) -> "Rollout":
        output, steps, cost, price, setups = logged.data
        steps = [Step(*step) for step in steps]
        return cls(
            logged.status, logged.fitness, logged.feedback, output, steps, Cost(*cost), Cost(*price), setups
        )

    @property
    def evaluation(self) -> Evaluation:
        data = self.output, self.steps, self.cost, self.price, self.setups
        return Evaluation(status=self.status, fitness=self.score, feedback=self.feedback, data=data)


class Raised(NamedTuple):
    """An exception from the user's code. It may be the candidate's doing, or the setup may be broken."""

    error: BaseException
    rollout: Rollout  # if it is the candidate's


Attempt = Rollout | Raised | Fault


class Rollouts:
    """Only one thread may use it. Its methods raise `Spent` when the next call would pass a cap."""

    def __init__(self, session: Session[Header], pipeline: Pipeline, calls: Calls, inputs: Inputs) -> None:
        self.job = 0  # whose calls these are, in the log
        self.is_timed = True  # whether the cap on time holds
        self.sound: tuple[Candidate, Example] | None = None  # a pair that is known to run without an error
        self._session, self._log, self._settings = session, session.log, session.header.settings
        self._pipeline, self._calls, self._inputs = pipeline, calls, inputs
        self._watch = FileWatch()
        self._has_untraced = any(model == UNTRACED for _, model in session.log.tallies())

    def logged(self, candidate: Candidate, example: Example) -> Rollout | None:
        found = self._log.evaluation(self._key(candidate, example))
        return Rollout.of(found) if found else None

    def run(self, candidate: Candidate, examples: Sequence[Example]) -> list[Rollout]:
        """An exception counts against the candidate if it comes again, just after the sound pair has run."""
        raised = self.try_out(candidate, examples)
        if raised and self.sound:
            self.repeat(*self.sound)
            for example, again in self.try_out(candidate, examples).items():
                self._log.add_evaluation(self._key(candidate, examples[example]), again.rollout.evaluation)
        return [rollout for example in examples if (rollout := self.logged(candidate, example))]

    def repeat(self, candidate: Candidate, example: Example) -> Rollout:
        """Run a logged pair again, until it works. Its calls are found in the log if they are the same."""
        outage = Outage(self._settings, self._session.pool.warn)
        while not isinstance(attempt := self._attempts(candidate, [example])[0], Rollout):
            outage.wait(attempt if isinstance(attempt, Fault) else Fault(None, attempt.rollout.feedback))
        return attempt

    def try_out(self, candidate: Candidate, examples: Sequence[Example]) -> dict[int, Raised]:
        """Run what is not logged, through any outage. Gives the exceptions by position, and logs the rest."""
        waiting = [at for at, example in enumerate(examples) if not self.logged(candidate, example)]
        raised, outage = dict[int, Raised](), Outage(self._settings, self._session.pool.warn)
        while waiting:
            chosen = [examples[at] for at in waiting]
            attempts = dict(zip(waiting, self._attempts(candidate, chosen, outage.tries), strict=True))
            raised |= {at: one for at, one in attempts.items() if isinstance(one, Raised)}
            faults = {at: one for at, one in attempts.items() if isinstance(one, Fault)}
            if len(faults) < len(waiting):
                outage.note_progress()
            if (waiting := list(faults)) and self._settings.skip_failing and outage.is_past_patience:
                return raised | {at: Raised(one, _failure(one, Status.ERROR)) for at, one in faults.items()}
            if waiting:
                outage.wait(faults[waiting[0]])
        return raised

    def _attempts(self, candidate: Candidate, examples: Sequence[Example], retries: int = 0) -> list[Attempt]:
        """One try at each example. Each retry halves the number that run at once."""
        self._check_room(len(examples))
        texts, batcher = texts_of(candidate, self._pipeline.slots), self._calls.batcher
        salt, workers = self._settings.seed, max(1, (self._settings.workers or _WORKERS) >> retries)
        traces = [
            Trace(self._calls, self.job, f"{salt} {one.key}", texts, self._pipeline.slots) for one in examples
        ]
        waiting, attempts = deque(zip(examples, traces, strict=True)), dict[Trace, Attempt]()
        running: dict[Future[Attempt], tuple[Example, Trace]] = {}
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._inputs.evaluation(self._watch.take, held_out=False, is_recheck=False))
            stack.callback(_give_up, traces)
            stop: Exception | None = None
            while running or (waiting and not stop):
                starting = [
                    waiting.popleft() for _ in range(0 if stop else min(len(waiting), workers - len(running)))
                ]
                batcher.expect(len(starting))
                running |= {
                    context.in_a_thread(partial(self._attempt, candidate, *one)): one for one in starting
                }
                wait(running, _LOOK, FIRST_COMPLETED)
                for future, (example, trace) in list(running.items()):
                    if future.done() or trace.clock.left() < 0:
                        del running[future]
                        batcher.expect(-1)
                        try:
                            attempts[trace] = self._ended(candidate, example, trace, future)
                        except UlmusError as error:
                            stop = stop if stop and not isinstance(stop, Stopped) else error
        self._check_files()
        if stop:
            raise stop
        return [attempts[trace] for trace in traces]

    def _attempt(self, candidate: Candidate, example: Example, trace: Trace) -> Attempt:
        trace.clock.start(self._settings.timeout)
        try:
            with self._watch.watching(), context.tracing(trace):
                return _rollout(trace, self._pipeline.run(candidate, example.value, trace))
        except CandidateError as error:
            return _failure(error, error.status, trace)
        except (Exception, SystemExit, Abort) as error:
            said = f"the pipeline {what_was_raised(error, short=True)}"
            return Raised(error, _failure(said, Status.ERROR, trace))
        finally:
            trace.clock.stop()

    def _ended(
        self, candidate: Candidate, example: Example, trace: Trace, future: Future[Attempt]
    ) -> Attempt:
        """Count a rollout that has ended or is overdue, and log it if it says something of the candidate."""
        if trace.stop:
            raise trace.stop
        if future.done():
            attempt, trace.has_ended = future.result(), True
        else:
            trace.stop = Stopped()  # a thread cannot be killed, so this ends it at its next call
            late = failed(
                f"the pipeline was still running after {self._settings.timeout:g} s", Status.TIMEOUT
            )
            attempt = Raised(late, _failure(late, late.status, trace))
        if fault := fault_of(trace, attempt.error if isinstance(attempt, Raised) else None):
            return fault
        if not self.sound and not trace.cost.calls and (rejection := next(iter(trace.faults.values()), None)):
            return Raised(rejection, _failure(rejection, Status.ERROR, trace))  # even if it was caught
        if not trace.cost.calls and not trace.faults:
            self._count_untraced()
        if isinstance(attempt, Rollout) and not self.logged(candidate, example):
            self._log.add_evaluation(self._key(candidate, example), attempt.evaluation)
        return attempt

    def _check_room(self, rollouts: int) -> None:
        """What cannot be counted before each call is counted before the rollouts."""
        spending = self._session.spending
        if self._session.is_late() and self.is_timed:
            raise Spent
        if self._has_untraced and not spending.could_pay(Cost(calls=rollouts)):
            spending.short = "calls", rollouts
            raise Spent

    def _count_untraced(self) -> None:
        self._has_untraced, spending = True, self._session.spending
        call = Call(self.job, PURPOSE, UNTRACED, Request(f"rollout {spending.spent.calls}"))
        self._log.add_replies([call], [reply := Reply("", dollars=None)])
        spending.settle(call, reply.cost)

    def _check_files(self) -> None:
        self._inputs.adopt(self._inputs.rewritten())
        if changes := self._inputs.changed_meanwhile(0):
            raise changed_task(self._log.folder, changes)

    def _key(self, candidate: Candidate, example: Example) -> str:
        return digest(self._session.header.evaluation_salt, list(candidate.items()), example.key)


def _give_up(traces: Sequence[Trace]) -> None:
    for trace in traces:
        trace.stop = trace.stop or Stopped()


def _kept(text: str) -> str:
    return abridged(masked(text), LONGEST_KEPT).encode(errors="replace").decode()


def _rollout(trace: Trace, verdict: Verdict) -> Rollout:
    steps = [Step(names, _kept(input), _kept(output)) for names, input, output in trace.steps]
    cost = trace.cost if trace.cost.calls else Cost(calls=1)
    return Rollout(
        Status.OK,
        verdict.score,
        as_feedback(verdict.feedback),
        _kept(verdict.output),
        steps,
        cost,
        trace.price,
        sorted(trace.setups),
    )


def _failure(why: object, status: Status, trace: Trace | None = None) -> Rollout:
    known = _rollout(trace, Verdict(0)) if trace else Rollout(status, None, "", "", (), Cost(), Cost())
    return known._replace(status=status, score=None, feedback=as_feedback(why))
