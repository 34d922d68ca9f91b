"""Run a task to the end of its budget."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ulmus.api.replay import Original, replaying
from ulmus.api.result import Result, open_run
from ulmus.api.scoring import Evaluator
from ulmus.api.session import Session, open_session
from ulmus.api.tasks import Scorer, find
from ulmus.core.records import Evaluation, Individual, Progress
from ulmus.report.progress import Display
from ulmus.runs.crew import Crew
from ulmus.runs.jobs import Trial
from ulmus.sandbox import MB, Limits, open_sandbox

Callback = Callable[[Individual, Progress], object]
PathLike = str | os.PathLike[str]


class _Enough(Exception):
    """A callback asked the run to stop."""


def evolve(
    task: Scorer | PathLike,
    /,
    seeds: Sequence[str] | None = None,
    *,
    out: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    replay: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Evolve the seeds, and return the map of the best that was found. The same call again resumes.

    Args:
        task: A scoring function, the path of a task file, or a built-in task such as "sodarace".
            A scorer gets a `Program` (a string, with language="text") and returns a number or a `Score`.
        seeds: The source of the programs to start from.
        out: The run's folder. By default, one under `runs/` named after the task and its settings.
        callbacks: Called with each child and the run's totals, in order. One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged replies, with no model.
        settings: `budget`, `model`, `operator`, `seed`, `workers`, `timeout`, `measures`, `description`,
            `minimize` and the others in docs/settings.md.

    Raises:
        UlmusError: The setup is broken. A failing candidate is recorded instead.
    """
    listed = [callbacks] if callable(callbacks) else list(callbacks)
    return run(task, out, {"seeds": seeds, **settings}, replay=replay, callbacks=listed, progress=progress)


def run(
    task: Scorer | PathLike,
    out: PathLike | None,
    settings: Mapping[str, Any],
    *,
    replay: PathLike | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Result:
    source = find(task)
    with contextlib.ExitStack() as stack:
        original = stack.enter_context(replaying(Path(replay), source.domain, settings)) if replay else None
        settings, arms = (original.settings, original.arms) if original else (settings, ())
        session = stack.enter_context(
            open_session(source, None if out is None else Path(out), settings, arms)
        )
        before = session.log.progress(len(session.log) - 1)
        if session.finished and progress:
            print(
                f"The run in {session.log.folder} already has {before.evaluated} children.", file=sys.stderr
            )
        if not session.finished:
            with (
                Display(session.settings.budget, before, shown=progress) as display,
                contextlib.suppress(_Enough),
            ):
                _drive(session, display, callbacks, original)
    return open_run(session.log.folder)


def _drive(
    session: Session, display: Display, callbacks: Sequence[Callback], original: Original | None
) -> None:
    def watch(child: Individual, progress: Progress) -> None:
        display.update(progress, child)
        answers = [callback(child, progress) for callback in callbacks]
        if any(answer is True or answer is np.True_ for answer in answers):
            raise _Enough

    settings, sandbox = session.settings, None
    if session.task.brief.language == "python":
        limits = Limits(memory=settings.memory * MB)
        sandbox = open_sandbox(limits, allow_unconfined=settings.allow_unconfined, warn=display.warn)
    evaluator = Evaluator(session.task, sandbox, settings.timeout)

    def evaluate(trial: Trial, start_clock: Callable[[], None]) -> Evaluation:
        recorded = original.log.evaluation(trial.key) if original and session.task.noisy else None
        return recorded or session.placeable(evaluator(trial, start_clock))

    crew = Crew(
        session.jobs, session.models, evaluate, workers=settings.workers or _cores(), timeout=settings.timeout
    )
    try:
        for _ in session.steps(watch, display.tell):
            crew.work()
    finally:
        crew.stop(interrupted=isinstance(sys.exception(), KeyboardInterrupt))
        if sandbox:
            sandbox.close()
        crew.join()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
