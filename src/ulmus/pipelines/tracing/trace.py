"""The trace of a rollout: the calls that one candidate makes on one example."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, Stopped, failed
from ulmus.core.model import Cost, Model, Reply, Request
from ulmus.core.reasoning import without_reasoning
from ulmus.core.records import Status
from ulmus.core.seeding import digest
from ulmus.models.hosted.faults import Fault, Kind
from ulmus.pipelines.prompt import Prompt, request_for
from ulmus.pipelines.slots import Slots
from ulmus.pipelines.tracing import context
from ulmus.pipelines.tracing.calls import Calls, is_rejection
from ulmus.pipelines.tracing.own_calls import Outgoing, unpacked
from ulmus.run.log import Call, request_key

PURPOSE = "judge"  # under which the log counts the calls that score a candidate


class Step(NamedTuple):
    """One call: the components whose prompts were in it, the rest of what the model read, and its reply."""

    components: Sequence[str]
    input: str
    output: str


class Abort(BaseException):
    """Ends a rollout that the run has given up. It is no `Exception`, so that no retry loop catches it."""


class Trace:
    """Any of the rollout's threads may call a model.

    A call is the same as a logged one if its request, its example and the number of such requests before it
    are. So the steps before a changed prompt cost nothing, and samples of one prompt stay apart.
    """

    def __init__(
        self, calls: Calls, job: int, example: str, texts: Mapping[str, str], slots: Mapping[str, Slots]
    ) -> None:
        self.steps: list[Step] = []
        self.cost = self.price = Cost()  # the price leaves out the metric's calls
        self.setups: set[str] = set()  # of the calls that the user's clients made
        self.faults: dict[str, Fault] = {}  # of requests that have had no answer since
        self.stop: Exception | None = None  # why the run gave it up
        self.rejection: Fault | None = None  # of the last request, which may be the service's fault
        self._before_scoring: Fault | None = None
        self.has_ended = self._is_scoring = False
        self.clock = Clock(0)
        self._calls, self._job, self._example, self._texts, self._slots = calls, job, example, texts, slots
        self._taken: set[str] = set()
        self._lock = threading.Lock()

    @property
    def prompts(self) -> dict[str, Prompt]:
        return {
            name: Prompt.of(text, self._slots[name], partial(self._ask, name))
            for name, text in self._texts.items()
        }

    def begin_scoring(self) -> None:
        """The calls from now on are the metric's."""
        self._is_scoring, self._before_scoring = True, self.rejection

    def send(self, outgoing: Outgoing) -> str:
        """Make a call of the user's own client, or find it in the log. Raises `Fault` as its `send` does."""
        with self._calling():
            said, raw = unpacked(self._call(self._calls.model_for(outgoing), outgoing.request))
        self.setups.add(outgoing.setup)
        if outgoing.messages and not self._is_scoring:
            self.steps.append(self._step("\n\n".join(outgoing.messages), said))
        return raw

    def _ask(self, component: str, system: str, message: str, input: str) -> str:
        with self._calling():
            model = (task_model := self._calls.task_model).load()
            reply = self._call(model, request_for(system, message, model, task_model.sampling))
        if is_rejection(reply):
            self.rejection = Fault(400, reply.text)
        if reply.finish in ("too_long", "refused"):
            raise failed(reply.text, Status(reply.finish))
        said = without_reasoning(reply.text).strip()
        if not self._is_scoring:
            self.steps.append(Step([component], input, said))
        return said

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        """Ulmus's own work. It is not traced or timed, and the user's code cannot swallow its errors."""
        try:
            if self.stop:
                raise Stopped
            with context.tracing(None), self.clock.paused():
                yield
        except (Fault, CandidateError):
            raise
        except Exception as error:
            self.stop = self.stop or error
            raise Abort from None

    def _call(self, model: Model, request: Request) -> Reply:
        key, call, logged = self._take_a_key(model, request)
        try:
            reply = logged or self._calls.ask(model, call)
        except Fault as fault:
            with self._lock:
                self._taken.remove(key)
                self.faults[key] = fault
                self.rejection = fault if fault.kind == Kind.REJECTED else self.rejection
            raise
        with self._lock:
            self.faults.pop(key, None)
            self.rejection = self._before_scoring
            self.cost = Cost.of_all([self.cost, reply.cost])
            self.price = self.price if self._is_scoring else Cost.of_all([self.price, reply.cost])
        return reply

    def _take_a_key(self, model: Model, request: Request) -> tuple[str, Call, Reply | None]:
        """The first free key of such a request, with its call and any logged reply.

        A logged rejection is passed over, since the service may have been at fault.
        """
        alike = request_key(model.name, request)
        with self._lock:
            for number in itertools.count():
                if (key := digest(self._example, alike, number)) in self._taken:
                    continue
                call = Call(self._job, PURPOSE, model.name, replace(request, seed=int(key[:15], 16)))
                if not (logged := self._calls.logged(call)) or not is_rejection(logged):
                    break
            self._taken.add(key)
        return key, call, logged

    def _step(self, read: str, said: str) -> Step:
        """A call belongs to the components whose texts are in it. The longest is looked for first."""
        components = []
        for name in sorted(self._texts, key=lambda name: -len(self._texts[name])):
            parts = self._slots[name].fixed_parts(self._texts[name])
            if parts and all(part in read for part in parts):
                components.append(name)
                for part in parts:
                    read = read.replace(part, "", 1)
        return Step(components, read.strip(), said)
