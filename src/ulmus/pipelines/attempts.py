"""One try of a candidate at many examples at once, each on a thread, with a trace and a clock."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import NamedTuple

from ulmus.core.errors import CandidateError, Spent, Stopped, UlmusError
from ulmus.core.model import Cost, Reply, Request
from ulmus.core.records import Status
from ulmus.core.scripts import what_was_raised
from ulmus.elites.header import Header
from ulmus.models.hosted.faults import Fault
from ulmus.pipelines.candidates import Candidate, texts_of
from ulmus.pipelines.examples import Example
from ulmus.pipelines.outages import outage_in
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.rollout import Rollout
from ulmus.pipelines.tracing import context
from ulmus.pipelines.tracing.calls import Calls
from ulmus.pipelines.tracing.trace import PURPOSE, Abort, Trace
from ulmus.run.log import Call
from ulmus.run.session import Session
from ulmus.tasks.inputs import Inputs, changed_task
from ulmus.tasks.observing import FileWatch

_UNTRACED = "untraced"  # the model under which a try is counted, if the pipeline's calls are not seen
_WORKERS = 32
_LOOK = 0.1  # seconds between looks at the clocks


class Attempt(NamedTuple):
    """A rollout that may not stand: there was an `outage`, or an `error` that may not be the candidate's."""

    rollout: Rollout
    error: BaseException | None = None
    outage: Fault | None = None

    @property
    def stands(self) -> bool:
        return not (self.error or self.outage)


class Attempts:
    """Only one thread may use it. It raises `Spent` when the next call would pass a cap."""

    def __init__(self, session: Session[Header], pipeline: Pipeline, calls: Calls, inputs: Inputs) -> None:
        self.deadline = math.inf  # the run's age after which no example is started
        self.is_traced: bool | None = None  # whether the pipeline's calls are seen, once that is known
        self._session, self._settings = session, session.header.settings
        self._pipeline, self._calls, self._inputs, self._watch = pipeline, calls, inputs, FileWatch()

    def run(
        self,
        candidate: Candidate,
        examples: Sequence[Example],
        keep: Callable[[Example, Rollout], None],
        *,
        retries: int = 0,
        afresh: bool = False,
    ) -> list[Attempt]:
        """Each rollout that stands is given to `keep` as it ends. Each retry halves how many run at once.

        With `afresh`, no call is taken from the log.
        """
        texts, slots, job = (
            texts_of(candidate, self._pipeline.slots),
            self._pipeline.slots,
            len(self._session.log),
        )
        salt = (
            f"{self._settings.seed} {self._session.spending.counted.calls}" if afresh else self._settings.seed
        )
        traces = {Trace(self._calls, job, f"{salt} {one.key}", texts, slots): one for one in examples}
        try:
            with self._inputs.evaluation(self._watch.take, held_out=False, is_recheck=False):
                workers = max(1, (self._settings.workers or _WORKERS) >> retries)
                attempts = self._run_all(candidate, traces, workers, keep)
        finally:
            for trace in traces:
                trace.stop = trace.stop or Stopped()
        self._inputs.adopt(self._inputs.rewritten())
        if changes := self._inputs.changed_meanwhile(0):
            raise changed_task(self._session.log.folder, changes)
        return [attempts[trace] for trace in traces]

    def _run_all(
        self,
        candidate: Candidate,
        traces: dict[Trace, Example],
        workers: int,
        keep: Callable[[Example, Rollout], None],
    ) -> dict[Trace, Attempt]:
        """If one has to stop, no more are started, and those that run are seen to their end."""
        waiting, running, attempts = deque(traces), dict[Future[Attempt], Trace](), dict[Trace, Attempt]()
        stops: list[Exception] = []
        while running or (waiting and not stops):
            starting: list[Trace] = []
            while waiting and not stops and len(running) + len(starting) < workers:
                if self._may_start(beside=len(running) + len(starting)):
                    starting.append(waiting.popleft())
                else:
                    stops.append(Spent())
            self._calls.batcher.expect(len(starting))
            for trace in starting:
                running[context.in_a_thread(partial(self._attempt, candidate, traces[trace], trace))] = trace
            wait(running, _LOOK, FIRST_COMPLETED)
            for future, trace in list(running.items()):
                if future.done() or trace.clock.left() < 0:
                    del running[future]
                    self._calls.batcher.expect(-1)
                    try:
                        attempts[trace] = self._ended(trace, future)
                    except UlmusError as error:
                        stops.append(error)
                    if trace in attempts and attempts[trace].stands:
                        keep(traces[trace], attempts[trace].rollout)
        if stops:
            raise next((stop for stop in stops if not isinstance(stop, Stopped)), stops[0])
        return attempts

    def _may_start(self, beside: int) -> bool:
        """Where calls are not seen, the try itself is counted as one, before it starts."""
        spending = self._session.spending
        if self._session.age() > self.deadline:
            return False
        need = 1 + beside if self.is_traced is None else 1
        if not self.is_traced and not spending.could_pay(Cost(calls=need)):
            spending.short = "calls", need
            return False
        if self.is_traced is False:
            self._count_untraced()
        return True

    def _attempt(self, candidate: Candidate, example: Example, trace: Trace) -> Attempt:
        trace.clock.start(self._settings.timeout)
        try:
            with self._watch.watching(), context.tracing(trace):
                return Attempt(Rollout.scored(trace, self._pipeline.run(candidate, example.copy(), trace)))
        except CandidateError as error:
            return Attempt(Rollout.failed(trace, error, error.status))
        except (Exception, SystemExit, Abort) as error:
            said = f"the pipeline {what_was_raised(error, short=True)}"
            return Attempt(Rollout.failed(trace, said, Status.ERROR), error)
        finally:
            trace.clock.stop()

    def _ended(self, trace: Trace, future: Future[Attempt]) -> Attempt:
        """What became of a rollout that has ended or is overdue. Raises what the run has to stop for."""
        trace.has_ended = future.done()
        if trace.stop:
            raise trace.stop
        if trace.has_ended:
            attempt = future.result()
        else:
            trace.stop = Stopped()  # a thread cannot be killed, so this ends it at its next call
            late = TimeoutError(f"the pipeline was still running after {self._settings.timeout:g} s")
            attempt = Attempt(Rollout.failed(trace, late, Status.TIMEOUT), late)
        if self.is_traced is None and not trace.price.calls and not trace.faults:
            self._count_untraced()
        return Attempt(attempt.rollout, trace.rejection or attempt.error, outage_in(trace, attempt.error))

    def _count_untraced(self) -> None:
        spending, log = self._session.spending, self._session.log
        call = Call(len(log), PURPOSE, _UNTRACED, Request(f"try {spending.spent.calls}"))
        log.add_replies([call], [reply := Reply("", dollars=None)])
        spending.settle(call, reply.cost)
