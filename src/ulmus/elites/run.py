"""Run a task to the end of its budget."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ulmus.core.errors import Announce, UlmusError
from ulmus.core.records import Individual, Progress
from ulmus.domains.domain import Domain
from ulmus.elites import changing_models
from ulmus.elites.driving import drive
from ulmus.elites.finding import find
from ulmus.elites.opening import open_session
from ulmus.elites.origin import origin_of
from ulmus.elites.replay import Original, replaying
from ulmus.elites.result import ElitesResult
from ulmus.elites.session import Session
from ulmus.report.meter import warn
from ulmus.report.progress import Display, Outlook
from ulmus.run.log import Log
from ulmus.run.result import Result, as_replay_of, check_apart
from ulmus.run.settings import PathLike
from ulmus.tasks.own import Scorer

Callback = Callable[[Individual, Progress], object]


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
        out: The run's folder. By default, one under `run/` named after the task and its settings.
        config: A YAML file of settings. For a task folder, it may be one of that tool's.
        callbacks: Called with each child and the run's totals, in order. One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged replies, with no model.
        settings: `budget`, `model`, `operator`, `seed`, `workers`, `timeout`, `measures`, `description`,
            `minimize` and the others in docs/settings.md.

    Raises:
        UlmusError: The setup is broken. A failing candidate is recorded instead.
    """
    check_apart(replay, out)
    listed = [callbacks] if callable(callbacks) else list(callbacks)
    source, given = find(task, {"seeds": seeds, **settings}, Path(config) if config else None)
    source = source if source.domain else replace(source, origin=origin_of(task))
    with contextlib.ExitStack() as stack:
        original = stack.enter_context(replaying(Path(replay), source, given)) if replay else None
        if original:  # the task's files have no say in its settings, such as their caps
            own = {name: value for name, value in source.given.items() if name in source.options.model_fields}
            source, given = replace(source, given=own), dict(original.settings)
        folder = None if out is None else Path(out)
        session = stack.enter_context(open_session(source, folder, given, warn, original))
        is_late = (time := session.settings.budget_time) is not None and session.age() > time
        if session.owes_check and (session.finished or is_late):  # otherwise its steps begin with this
            drive(session, session.check_best(), overtime=math.inf)
        before = session.log.progress(len(session.log) - 1)
        if session.finished and not session.owes_held_out and not session.commands.paused:
            session.keep_best()
            news = f"The run in {session.log.folder} already has {before.evaluated} children."
        else:
            display = Display(before, partial(_outlook, session), shown=progress)
            news = ""
            with display, contextlib.suppress(_Enough):
                watch = partial(_watch, session.log, display, listed)
                _make_children(session, watch, original, display.announce)
                news = _ending(session)
                if session.owes_held_out:
                    session.open_books()
                    if drive(session, session.last_steps(display.announce), original, overtime=math.inf):
                        news = f"{news} There is no held-out score, since it would pass a cap.".strip()
        if news and progress:
            print(news, file=sys.stderr)
    return as_replay_of(replay, ElitesResult(session.log.folder))


def _make_children(
    session: Session,
    watch: Callable[[Individual, Progress], None],
    original: Original | None,
    announce: Announce,
) -> None:
    while not (cap := drive(session, session.steps(watch, announce), original, announce)):
        if not session.carries_on(announce):
            return
    if cap == "budget_time" and session.jobs.keep_only_repeats() and session.header.window:
        session.open_books()
        drive(session, session.overdue_steps(watch), original, overtime=session.settings.timeout)
    session.end(cap)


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
    spending, time = session.spending, session.settings.budget_time
    shares = [spending.counted._asdict()[unit] / cap for unit, cap in spending.caps.items() if cap]
    used = max([*shares, session.age() / time if time else 0.0])
    return Outlook(session.settings.limit, used, spending.spent.dollars)


def _ending(session: Session) -> str:
    cause = session.header.ended_by
    if cause is None:
        return ""
    if cause == "target":
        return "Stopped: the target is reached."
    if cause == "budget_time" or not session.spending.short:
        return f"Stopped: --{cause.replace('_', '-')} is used up. Raise the cap to carry on."
    log, why = session.log, f"Stopped: {session.spending.refusal}."
    if waiting := len(changing_models.answered_jobs(log)):
        why += f" Paid replies that are saved, and wait for the run to go on: {waiting:,}."
    if log.progress(len(log) - 1).evaluated:
        return f"{why} Raise the cap to carry on."
    why += " Raise the cap, or give a lower --reasoning-effort or --max-tokens."
    if changing_models.has_asked_for_children(log) and not waiting:
        raise UlmusError(f"No child was made, since every reply was cut off. {why}")
    return why
