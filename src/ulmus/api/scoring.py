"""Calling the user's scorer on a candidate, and checking what it says."""

import errno
import json
import numbers
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ulmus.core.errors import CandidateError, UlmusError
from ulmus.core.records import Evaluation, Score, Status
from ulmus.core.task import Task
from ulmus.runs.jobs import Trial
from ulmus.sandbox import Sandbox

_MAX_FEEDBACK = 4000  # characters; the rest is dropped
_MAX_DATA = 1_000_000  # characters of JSON
_MAX_NUMBER = 1e300  # sums over an archive have to stay finite


def evaluate(task: Task, sandbox: Sandbox | None, timeout: float, trial: Trial) -> Evaluation:
    """Raises only if the setup is broken. All that the candidate can cause becomes a failed evaluation."""
    assert task.score is not None
    try:
        if sandbox is None:
            return _timed(task.score, trial.genome, timeout)
        with sandbox.load(
            trial.genome, timeout=timeout, prelude=task.prelude, seed=int(trial.key[:8], 16)
        ) as program:
            return _timed(task.score, program, timeout)
    except CandidateError as error:
        return failure(error)


def _timed(score: Callable[[object], object], candidate: object, timeout: float) -> Evaluation:
    started = time.monotonic()
    try:
        verdict = score(candidate)
    except (CandidateError, UlmusError):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UlmusError(
                "The scorer found the disk full. Free some space, then run the same command."
            ) from None
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if frame.filename == frames[0].filename]
        where = f" in {own[-1].name}(), line {own[-1].lineno}" if own else ""
        raise CandidateError(f"the scorer raised {type(error).__name__}{where}: {error}") from None
    if time.monotonic() - started > timeout:
        raise CandidateError("the scorer was still running at the deadline", Status.TIMEOUT)
    return check(verdict)


def failure(error: CandidateError) -> Evaluation:
    return Evaluation(status=error.status, feedback=_text(error))


def check(verdict: object) -> Evaluation:
    """Raises `CandidateError` unless this is a finite number, or a `Score` of finite numbers."""
    score = verdict if isinstance(verdict, Score) else None
    fitness = _number("fitness", score.fitness if score else verdict)
    if score is None:
        return Evaluation(status=Status.OK, fitness=fitness)
    if not hasattr(score.measures, "items"):
        raise CandidateError("the scorer's measures should be a dictionary of names and numbers")
    measures = {str(name): _number(f"measure {name!r}", value) for name, value in score.measures.items()}
    try:
        data = json.dumps(score.data, default=lambda array: array.tolist(), allow_nan=False)
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise CandidateError("the score's data should be JSON or arrays, with finite numbers") from None
    if len(data) > _MAX_DATA:
        raise CandidateError("the score's data is over 1 MB as JSON", Status.LIMIT)
    feedback = _text(score.feedback or "")
    return Evaluation(
        status=Status.OK, fitness=fitness, measures=measures, feedback=feedback, data=json.loads(data)
    )


def with_measures(evaluation: Evaluation, names: Iterable[str]) -> Evaluation:
    """The evaluation, or a failure if it lacks a measure that the map needs."""
    missing = [name for name in names if name not in evaluation.measures]
    if evaluation.ok and missing:
        reason = f"the score has no measure {missing[0]!r}"
        return replace(
            evaluation, status=Status.INVALID, fitness=None, measures={}, feedback=reason, data=None
        )
    return evaluation


def _number(what: str, value: object) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise CandidateError(f"the scorer gave {value!r:.60} as {what}; return a number or a ulmus.Score")
    if not -_MAX_NUMBER < value < _MAX_NUMBER:  # type: ignore[operator]
        raise CandidateError(f"the {what} is not finite")
    return float(value)


def _text(value: object) -> str:
    return str(value)[:_MAX_FEEDBACK].encode(errors="replace").decode()
