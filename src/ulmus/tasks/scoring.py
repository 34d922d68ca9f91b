"""Calls the user's scorer on a candidate, and checks what it returns."""

import contextlib
import errno
import json
import numbers
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ulmus.core import bundle, secrets
from ulmus.core.abridging import abridged
from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, Stopped, UlmusError, Warn, failed
from ulmus.core.file_use import FileUse
from ulmus.core.machine import cores
from ulmus.core.records import Evaluation, Score, Status
from ulmus.core.task import Task
from ulmus.judges import context
from ulmus.judges.context import ModelAccess
from ulmus.run.jobs import Trial, stuck
from ulmus.sandbox import Program, limits_for, open_sandbox
from ulmus.sandbox.commands.workspace import Workspace, Workspaces
from ulmus.sandbox.opening import load_for_commands
from ulmus.tasks import random_state
from ulmus.tasks.model_access import TimedContext
from ulmus.tasks.observing import FileWatch, unobserved
from ulmus.tasks.settings import MAX_DIMENSIONS, EvaluationSettings

_MAX_FEEDBACK = 4000  # characters
_MAX_DATA = 1_000_000  # characters of JSON
_MAX_CASES = 10_000
_MAX_NUMBER = 1e300  # sums over an archive have to stay finite
_IMPORTS = "imports"  # as a kind of failure


class NotFinite(CandidateError):
    """Raised for a well-formed score with a number that is not finite, which fails the candidate."""


class _ScorerRaised(CandidateError):
    """The scorer failed by itself, which may be the candidate's doing or the setup's."""

    def __init__(self, kind: str, message: str, line: str) -> None:
        super().__init__(f"the scorer raised {kind}: {message or 'no message'}")
        self.in_full = f"the scorer raised {kind}: {message or line or 'no message'}"  # may show its source
        self.kind = kind  # the exception's type and place


class ScorerEvaluator:
    """Evaluates by calling the scorer in this process. A candidate that is Python runs in the sandbox."""

    def __init__(
        self, task: Task, settings: EvaluationSettings, warn: Warn, access: Callable[[Trial], ModelAccess]
    ) -> None:
        self._task, self._access, self._timeout = task, access, settings.timeout
        self._candidates_fault: set[str] = set()
        self._open = partial(
            open_sandbox,
            limits_for(settings.memory),
            settings.sandbox,
            allow_unconfined=settings.allow_unconfined,
            warn=warn,
            patience=settings.patience,
            python=settings.python,
        )
        is_wanted = task.brief.language == "python" or settings.sandbox != "kernel"
        self._sandbox = self._open() if is_wanted else None
        self._workspaces = Workspaces(settings.sandbox, settings.python, settings.memory, _as_ulmus)
        self._opening, self._closed = threading.Lock(), False
        self._watch = FileWatch() if task.is_own else None

    def room(self) -> int:
        return max(cores(), self._sandbox.workers if self._sandbox else 0)

    def files_used(self) -> FileUse:
        """Return the files that evaluations have used since the last call. A built-in domain reports none."""
        return self._watch.take() if self._watch else FileUse()

    def close(self) -> None:
        if self._watch:
            self._watch.close()
        with self._opening:
            self._closed = True
            if self._sandbox:
                self._sandbox.close()
        self._workspaces.close()

    def __call__(self, trial: Trial, clock: Clock) -> Evaluation:
        loaded: list[object] = []  # its context, and then its candidate
        try:
            evaluation = self._score(trial, clock, loaded.append)
        except CandidateError as error:
            evaluation = self._with_use(failure(error), clock, loaded)
            kind = error.kind if isinstance(error, _ScorerRaised) else _IMPORTS * _lacks_a_package(error)
            if kind and not trial.is_new_seed and kind not in self._candidates_fault:
                self._check_setup(replace(trial, key="0", genome=self._task.seeds[0]), clock)
                self._candidates_fault.add(kind)
            if isinstance(error, _ScorerRaised) and trial.is_new_seed:  # a person reads that, and no model
                return replace(evaluation, feedback=as_feedback(error.in_full))
            return evaluation
        self._candidates_fault.add(_IMPORTS)
        return self._with_use(evaluation, clock, loaded)

    def _with_use(self, evaluation: Evaluation, clock: Clock, loaded: list[object]) -> Evaluation:
        megabytes = next((one._megabytes for one in loaded if isinstance(one, Program)), None)
        has_asked = any(isinstance(one, TimedContext) and one.has_asked for one in loaded)
        has_called = len(loaded) > 1 and self._watch is not None and self._watch.has_called_out()
        evaluation = replace(evaluation, calls_out=has_asked or has_called)
        return with_use(evaluation, min(clock.used(), clock.limit), megabytes)

    def _check_setup(self, seed: Trial, clock: Clock) -> None:
        """Score the seed again, and raise if that fails too: a broken setup would fail every child."""
        try:
            self._score(seed, clock, lambda _: None)
        except _ScorerRaised as error:
            raise UlmusError(
                f"The scorer has begun to fail on the first seed too: {error.in_full}. "
                "Mend its setup, then run the same command to carry on."
            ) from None
        except CandidateError as error:  # otherwise, a seed that is random was unlucky
            if _lacks_a_package(error):
                raise UlmusError(
                    f"The first seed cannot run where the candidates now do: {error}. "
                    "Install that there, then run the same command to carry on."
                ) from None

    def _score(self, trial: Trial, clock: Clock, on_load: Callable[[object], None]) -> Evaluation:
        task, genome = self._task, trial.genome
        score = task.held_out if trial.held_out else task.score
        assert callable(score)
        seed = int(trial.key[:8], 16)
        on_load(timed := TimedContext(self._access(trial), clock.start(), partial(self._another, seed)))
        with (
            context.entered(timed),
            self._candidate(genome, clock, seed) as candidate,
            self._around_scorers(candidate, clock),
        ):
            on_load(candidate)
            sign = -1 if task.brief.minimize else 1
            for number, (stage, bar) in enumerate(() if trial.held_out else task.stages, 1):
                passing = _timed(stage, candidate, clock)
                if sign * (passing.fitness or 0.0) < sign * bar:
                    reason = f"it scored {passing.fitness:.6g} at stage {number}, and has to reach {bar:g}"
                    raise CandidateError(f"{reason}. {passing.feedback}" if passing.feedback else reason)
            return _timed(score, candidate, clock)

    def _candidate(self, genome: str, clock: Clock, seed: int) -> contextlib.AbstractContextManager[object]:
        """What the scorer is given: a text, texts by name, or a `Program`."""
        task, files = self._task, bundle.split(genome)
        if task.brief.language == "text":
            return contextlib.nullcontext(files.get("", files))
        named = {name or f"program{task.suffix}": text for name, text in files.items()}
        workspace = Workspace(self._workspaces, named, clock)
        if self._sandbox and task.brief.language == "python":
            prelude = task.prelude
            return self._sandbox.load(
                genome, timeout=clock, prelude=prelude, seed=seed, quote=True, workspace=workspace
            )
        return load_for_commands(genome, clock, workspace)

    def _around_scorers(self, candidate: object, clock: Clock) -> contextlib.AbstractContextManager[None]:
        return self._watch.watching() if self._watch else contextlib.nullcontext()

    def _another(self, seed: int, source: str, prelude: str) -> contextlib.AbstractContextManager[Program]:
        with self._opening:  # most tasks of texts never need a sandbox
            if self._closed and not self._sandbox:
                raise Stopped
            self._sandbox = self._sandbox or self._open()
        return self._sandbox.load(source, timeout=self._timeout, prelude=prelude, seed=seed)


@contextlib.contextmanager
def _as_ulmus() -> Iterator[None]:
    """Run a candidate's command without taking Ulmus's files and processes for the scorer's."""
    with unobserved(), random_state.waiting():
        yield


def _lacks_a_package(error: CandidateError) -> bool:
    return error.status == Status.ERROR and str(error).startswith(("ModuleNotFoundError", "ImportError"))


def _timed(score: Callable[[object], object], candidate: object, clock: Clock) -> Evaluation:
    try:
        verdict = score(candidate)
    except (CandidateError, UlmusError):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UlmusError(
                "The scorer found the disk full. Free some space, then run the same command."
            ) from None
        if clock.left() < 0:  # its subprocess may have been killed for that
            raise failed(stuck(clock.limit).feedback, Status.TIMEOUT) from None
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        where = f" in {own[-1].name}(), line {own[-1].lineno}" if own else ""
        kind = f"{type(error).__name__}{where}"
        raise _ScorerRaised(kind, str(error), (own[-1].line or "") if own else "") from None
    if clock.left() < 0:
        raise failed(stuck(clock.limit).feedback, Status.TIMEOUT)
    return check(verdict)


def with_use(evaluation: Evaluation, seconds: float, megabytes: float | None) -> Evaluation:
    """Add what an evaluation used of its limits, with no more digits than mean something."""
    return replace(evaluation, seconds=round(seconds, 5), megabytes=megabytes and round(megabytes, 1))


def failure(error: CandidateError) -> Evaluation:
    return Evaluation(status=error.status, feedback=as_feedback(error))


def check(verdict: object) -> Evaluation:
    """Turn a scorer's result into an `Evaluation`. Raises `CandidateError` unless it is well formed."""
    if isinstance(verdict, tuple | dict):
        raise CandidateError(
            f"the scorer gave {verdict!r:.60}, and should give a number or ulmus.Score(fitness, measures)"
        )
    score = verdict if isinstance(verdict, Score) else None
    fitness = _number("fitness", score.fitness if score else verdict)
    if score is None:
        return Evaluation(status=Status.OK, fitness=fitness)
    if not hasattr(score.measures, "items"):
        raise CandidateError("the scorer's measures should be a dictionary of names and numbers")
    measures = {str(name): _number(f"measure {name!r}", value) for name, value in score.measures.items()}
    try:
        data = json.dumps(score.data, default=lambda array: array.tolist(), allow_nan=False)
        kept = secrets.masked_json(json.loads(data)) if len(data) <= _MAX_DATA else None
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise CandidateError("the score's data should be JSON or arrays, with finite numbers") from None
    if len(data) > _MAX_DATA:
        raise failed("the score's data is over 1 MB as JSON", Status.LIMIT)
    return Evaluation(
        status=Status.OK,
        fitness=fitness,
        measures=secrets.masked_json(measures),
        feedback=as_feedback(score.feedback or ""),
        data=kept,
        embedding=_numbers("embedding", score.embedding, MAX_DIMENSIONS),
        cases=_numbers("cases", score.cases, _MAX_CASES),
    )


def _numbers(what: str, values: object, most: int) -> tuple[float, ...]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple) or len(values) > most:
        raise CandidateError(f"the score's {what} should be a list of up to {most:,} numbers")
    return tuple(_number(f"entry in its {what}", value) for value in values)


def _number(what: str, value: object) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise CandidateError(f"the scorer gave {value!r:.60} as the {what}, which should be a number")
    if not -_MAX_NUMBER < value < _MAX_NUMBER:  # type: ignore[operator]
        raise NotFinite(f"the {what} is not finite")
    return float(value)


def as_feedback(value: object) -> str:
    """The value as a text without secrets, abridged if it is long. Only the ends of a huge one are read."""
    text, reach = str(value), 2 * _MAX_FEEDBACK
    unread = max(0, len(text) - 2 * reach)
    safe = secrets.masked(text[:reach] + text[reach + unread :])
    return abridged(safe, _MAX_FEEDBACK, whole=len(safe) + unread).encode(errors="replace").decode()
