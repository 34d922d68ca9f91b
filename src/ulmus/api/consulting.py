"""A scorer's calls to models, within a run: logged before they are used, counted, and held to the caps."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Protocol

from ulmus.core.clock import Clock
from ulmus.core.errors import Spent, Stopped
from ulmus.core.model import Model, Reply, Request, Role
from ulmus.core.seeding import digest
from ulmus.judges.desk import Array
from ulmus.models.spec import Sampling
from ulmus.runs.jobs import Trial, attempt
from ulmus.runs.log import Call, Log
from ulmus.runs.purse import Purse
from ulmus.sandbox import Program

_AT_ONCE = 16  # requests of one scorer to a hosted model
_POLL = 0.02  # seconds


@dataclass(frozen=True)
class Office:
    """What the scorers of one sitting share."""

    log: Log
    purse: Purse
    load: Callable[[Role, str | None], Model]
    sampling: Sampling  # of judges
    closing: Event = field(default_factory=Event)
    asking: list[Model] = field(default_factory=list)  # one for each call in progress

    def drain(self, *, interrupted: bool) -> None:
        """Replies that are paid for get saved, but after Ctrl-C. An engine has to stop before Python does."""
        while any(not (interrupted and model.hosted) for model in self.asking.copy()):
            time.sleep(_POLL)


class Counsel(Protocol):
    """The part of a desk that stays with the run, wherever the scorer is."""

    def model(self, role: Role, name: str | None) -> Model: ...

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]: ...

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array: ...


@dataclass(frozen=True)
class TimedDesk:
    """One evaluation's. Its clock stands still while the scorer waits for any of this."""

    counsel: Counsel
    clock: Clock
    confine: Callable[[str, str], contextlib.AbstractContextManager[Program]]

    def model(self, role: Role, name: str | None) -> Model:
        with self.clock.paused():
            return self.counsel.model(role, name)

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]:
        with self.clock.paused():
            return self.counsel.ask(role, model, requests)

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array:
        with self.clock.paused():
            return self.counsel.fitted(name, fit)

    @contextlib.contextmanager
    def program(self, source: str, prelude: str = "") -> Iterator[Program]:
        with self.clock.paused(), self.confine(source, prelude) as program:
            yield program


class RunCounsel:
    """One evaluation's. Its requests are numbered, so that one made again finds the replies that it had."""

    def __init__(self, office: Office, trial: Trial) -> None:
        self._office, self._trial = office, trial
        self._numbers = itertools.count()
        self._attempt = attempt(office.log, trial)

    def model(self, role: Role, name: str | None) -> Model:
        return self._office.load(role, name)

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array:
        return self._office.log.fitted(name, fit)

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]:
        calls = [Call(self._trial.job, role, model.name, self._fit(request, role)) for request in requests]
        if not model.hosted or len(calls) < 2:
            return self._replies(model, calls)
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return [reply for [reply] in pool.map(lambda call: self._replies(model, [call]), calls)]
        finally:
            pool.shutdown(cancel_futures=True)

    def _fit(self, request: Request, role: Role) -> Request:
        sampling = self._office.sampling if role == "judge" and request.continuation is None else None
        given = {name: getattr(sampling, name, None) for name in ("temperature", "top_p", "max_tokens")}
        request = replace(request, seed=int(digest(self._attempt, next(self._numbers))[:15], 16))
        return replace(request, **{name: value for name, value in given.items() if value is not None})

    def _replies(self, model: Model, calls: Sequence[Call]) -> list[Reply]:
        office = self._office
        if (logged := office.log.replies(calls)) is not None:
            return logged
        while (paid := office.purse.reserve(calls, {model.name: model})) is None:
            if office.closing.wait(_POLL):
                raise Stopped
        if not paid:
            raise Spent
        replies: list[Reply] = []
        office.asking.append(model)
        try:
            if office.closing.is_set():
                raise Stopped
            replies = model.generate([call.request for call in calls], office.closing)
            office.log.add_replies(calls, replies)
        finally:
            office.asking.remove(model)
            office.purse.settle(calls, replies)
        return replies
