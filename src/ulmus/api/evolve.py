"""Run a task to the end of its budget."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ulmus.api.cluster.evaluation import ClusterEvaluator
from ulmus.api.consulting import Office, RunCounsel
from ulmus.api.replay import Original, replaying
from ulmus.api.result import Result, open_run
from ulmus.api.roster import judge_sampling
from ulmus.api.scoring import ScorerEvaluator
from ulmus.api.session import Session, Tell, open_session
from ulmus.api.settings import MAX_WORKERS
from ulmus.api.source import Evaluator
from ulmus.api.tasks import Scorer, find
from ulmus.core.clock import Clock
from ulmus.core.errors import Spent, UsageError
from ulmus.core.records import Evaluation, Individual, Progress, Status
from ulmus.core.retrying import retried
from ulmus.domains.domain import Domain
from ulmus.judges import desk
from ulmus.report.progress import Display, Outlook, warn
from ulmus.runs.crew import Crew
from ulmus.runs.idling import Idling
from ulmus.runs.jobs import Trial, Waits
from ulmus.runs.log import Log
from ulmus.sandbox.cell import was_killed

Callback = Callable[[Individual, Progress], object]
PathLike = str | os.PathLike[str]


class _Enough(Exception):
    """A callback asked the run to stop."""


def evolve(
    task: Scorer | Domain | PathLike,
    /,
    seeds: Sequence[str | Path | Mapping[str, str]] | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    replay: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Evolve the seeds, and return the map of the best that was found. The same call again resumes.

    Args:
        task: A scoring function, the path of a task file, the folder of an OpenEvolve or ShinkaEvolve
            task, or a built-in task such as "sodarace" or `ulmus.domains.Images(picture=...)`. A scorer
            gets a `Program` (a string, with language="text") and returns a number or a `Score`.
        seeds: The programs to start from. Each is a text, a `Path`, or texts by file name.
        out: The run's folder. By default, one under `runs/` named after the task and its settings.
        config: A YAML file of settings. For a task folder, it may be one of that tool's.
        callbacks: Called with each child and the run's totals, in order. One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged replies, with no model.
        settings: `budget`, `model`, `operator`, `seed`, `workers`, `timeout`, `measures`, `description`,
            `minimize` and the others in docs/settings.md.

    Raises:
        UlmusError: The setup is broken. A failing candidate is recorded instead.
    """
    listed = [callbacks] if callable(callbacks) else list(callbacks)
    return run(
        task,
        out,
        {"seeds": seeds, **settings},
        config=config,
        replay=replay,
        callbacks=listed,
        progress=progress,
    )


def run(
    task: Scorer | Domain | PathLike,
    out: PathLike | None,
    settings: Mapping[str, Any],
    *,
    config: PathLike | None = None,
    replay: PathLike | None = None,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
) -> Result:
    source, settings = find(task, settings, Path(config) if config else None)
    with contextlib.ExitStack() as stack:
        original = stack.enter_context(replaying(Path(replay), source, settings)) if replay else None
        if original:  # the task's files have no say in its settings, such as their caps
            own = {name: value for name, value in source.given.items() if name in source.options.model_fields}
            source, settings = replace(source, given=own), original.settings
        folder = None if out is None else Path(out)
        session = stack.enter_context(open_session(source, folder, settings, warn, original))
        before = session.log.progress(len(session.log) - 1)
        if session.finished and not session.owes_held_out and not session.helm.paused:
            session.keep_best()
            news = f"The run in {session.log.folder} already has {before.evaluated} children."
        else:
            display = Display(before, partial(_outlook, session), shown=progress)
            news = ""
            with display, contextlib.suppress(_Enough):
                watch = partial(_watch, session.log, display, callbacks)
                _make_children(session, watch, original, display.tell)
                news = _ending(session)
                if session.owes_held_out:
                    session.open_books()
                    if drive(session, session.last_steps(display.tell), original, timed=False):
                        news = f"{news} There is no held-out score, since it would pass a cap.".strip()
        if news and progress:
            print(news, file=sys.stderr)
    return open_run(session.log.folder)


def _make_children(
    session: Session, watch: Callable[[Individual, Progress], None], original: Original | None, tell: Tell
) -> None:
    while not (cap := drive(session, session.steps(watch, tell), original, tell)):
        if not session.carries_on(tell):
            return
    session.end(cap)


def drive(
    session: Session,
    steps: Waits[None],
    original: Original | None = None,
    tell: Tell = lambda activity: None,
    *,
    timed: bool = True,
) -> str | None:
    """Do the work that the steps wait for, until they end. Gives the cap that cut them short, if one did."""
    settings, source = session.settings, session.source
    load = partial(session.roster.consulted, settings=settings, tell=tell)
    office = Office(session.log, session.purse, load, judge_sampling(settings))
    evaluator = _evaluator(session, office)
    # Another tool's evaluator often reports timings, which would change the prompts that follow.
    recorded = (
        original.log if original and (session.task.noisy or source.evaluator or original.consulted) else None
    )

    def evaluate(trial: Trial, clock: Clock) -> Evaluation:
        known = recorded.evaluation(trial.key) if recorded is not None else None
        return known or session.placed(_despite_losses(partial(evaluator, trial, clock)), trial)

    # A cluster may grow, so each job in the window gets a thread to wait for a worker.
    workers = settings.workers or (min(settings.window, MAX_WORKERS) if session.cluster else evaluator.room())
    idling = Idling(settings.window, session.warn)
    crew = Crew(session.jobs, session.roster.loaded, evaluate, workers=workers, timeout=settings.timeout)
    try:
        with desk.running():
            for _ in steps:
                if session.jobs.has_more:
                    room = evaluator.room() if session.cluster else workers
                    idling.note(crew.load(), min(room, settings.workers or room))
                if cap := _work(session, crew, settings.budget_time if timed else None):
                    office.closing.set()  # or a scorer could wait for money that is never freed
                    crew.wind_down()
                    next(steps, None)  # commits what has finished
                    return cap
        return None
    finally:
        office.closing.set()
        crew.stop(interrupted=(interrupted := isinstance(sys.exception(), KeyboardInterrupt)))
        evaluator.close()
        crew.join(warn)
        office.drain(interrupted=interrupted)


def _evaluator(session: Session, office: Office) -> Evaluator:
    source, task, settings = session.source, session.task, session.settings
    if session.cluster:
        if settings.job_gpus and settings.judge:  # or the jobs that wait for it could hold every GPU
            office.load("judge", None)
        return ClusterEvaluator(session.cluster, session.parcel, settings, office)
    return (source.evaluator or partial(ScorerEvaluator, counsel=partial(RunCounsel, office)))(
        task, settings, warn
    )


def _despite_losses(evaluate: Callable[[], Evaluation]) -> Evaluation:
    """A candidate that was killed from outside is to blame only if that happens twice."""
    evaluation = retried(evaluate)
    is_suspect = evaluation.status == Status.CRASH and was_killed(evaluation.feedback)
    return retried(evaluate) if is_suspect else evaluation


def _work(session: Session, crew: Crew, limit: float | None) -> str | None:
    """One turn. Gives the cap that ends the sitting, if one does."""
    if limit is not None and session.age() > limit and len(session.log):
        return "budget_time"
    try:
        if not crew.work():
            session.log.flush()
    except Spent:
        assert session.purse.short is not None
        if not len(session.log):
            raise UsageError(
                f"--budget-{session.purse.short[0]} is too low to score the seeds. Raise it."
            ) from None
        return f"budget_{session.purse.short[0]}"
    return None


def _watch(
    log: Log, display: Display, callbacks: Sequence[Callback], child: Individual, progress: Progress
) -> None:
    display.update(progress, child)
    if callbacks:  # they may open the run
        log.flush()
    answers = [callback(child, progress) for callback in callbacks]
    if any(answer is True or answer is np.True_ for answer in answers):
        raise _Enough


def _outlook(session: Session) -> Outlook:
    purse, time = session.purse, session.settings.budget_time
    shares = [purse.spent[unit] / cap for unit, cap in purse.caps.items() if cap]
    used = max([*shares, session.age() / time if time else 0.0])
    return Outlook(session.settings.budget, used, purse.spent["dollars"])


def _ending(session: Session) -> str:
    cause = session.header.ended_by
    if cause is None:
        return ""
    if cause == "target":
        return "Stopped: the target is reached."
    why = f"--{cause.replace('_', '-')} is used up"
    if cause != "budget_time" and session.purse.short:
        unit, need = session.purse.short
        cost = f"${need:.4f}" if unit == "dollars" else f"{need:,.0f} tokens"
        why = f"the next request may take up to {cost}, which would pass --{cause.replace('_', '-')}"
        why += ". A lower max_tokens lets a run get closer to its cap"
    return f"Stopped: {why}. Raise the cap to carry on."
