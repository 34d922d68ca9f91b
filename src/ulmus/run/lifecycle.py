"""Taking a run from the start of a session to its end: progress, callbacks, pauses and caps."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from ulmus.core.errors import Announce, UlmusError, printable
from ulmus.core.records import Individual, Progress
from ulmus.core.secrets import masked
from ulmus.report.progress import Display
from ulmus.run.command_queue import CommandQueue
from ulmus.run.paid_replies import answered_jobs, has_asked_for_children
from ulmus.run.session import Session

Callback = Callable[[Individual, Progress], object]
Watch = Callable[[Sequence[Individual], Progress], None]  # gets the children that have just been committed


class Algorithm(Protocol):
    """A run of MAP-Elites or of POET, as the lifecycle sees it."""

    session: Session[Any]
    commands: CommandQueue

    @property
    def done(self) -> int:
        """How many children, or iterations, are in the log."""

    @property
    def next_id(self) -> int:
        """The id of the first individual that is not in the log."""

    def is_complete(self) -> bool:
        """Whether earlier sessions have left nothing to do."""

    def has_work(self) -> bool:
        """Whether the run is short of its length. While it is paused, only commanded children count."""

    def work(self, watch: Watch, display: Display) -> str | None:
        """Go on until there is no work. Gives the cap that stopped it before that, if one did."""

    def conclude(self, announce: Announce) -> str:
        """Do what is left once the search has stopped. Gives what the user should know of that."""

    def describe(self, progress: Progress | None) -> tuple[float, str]:
        """The share of the run that is done, and its totals in words. `progress` is the latest, if any."""


class _StoppedByCallback(Exception):
    pass


def run_to_end(run: Algorithm, callbacks: Iterable[Callback] | Callback, *, progress: bool) -> None:
    """Work until the run has its length, or a cap, its target or a callback stops it."""
    session, news = run.session, ""
    header = session.header
    if run.is_complete() and not run.commands.paused:
        news = f"The run in {session.log.folder} already has {run.done} {header.unit}."
    else:
        display = Display(partial(_status, run), shown=progress)
        watch = partial(_watch, session, display, [callbacks] if callable(callbacks) else list(callbacks))
        with display, contextlib.suppress(_StoppedByCallback):
            if run.done:
                display.announce(f"Resuming after {run.done:,} {header.unit}")
            cap = run.work(watch, display)
            while not cap and carries_on(session, run.commands, run.has_work, display.announce):
                cap = run.work(watch, display)
            if cap:
                session.end(cap)
            news = f"{_why_it_stopped(run)} {run.conclude(display.announce)}".strip()
    if news and progress:
        print(printable(masked(news)), file=sys.stderr)


def carries_on(
    session: Session[Any], commands: CommandQueue, has_work: Callable[[], bool], announce: Announce
) -> bool:
    """Whether a person's commands have given the run more work. It waits for as long as it is paused."""
    if session.header.ended_by not in (None, "target"):
        return False
    session.discount(commands.wait(has_work, announce))
    return has_work()


def _watch(
    session: Session[Any],
    display: Display,
    callbacks: Sequence[Callback],
    children: Sequence[Individual],
    progress: Progress,
) -> None:
    display.update(progress, children)
    if callbacks:  # they may open the run
        session.log.flush()
    answers = [callback(child, progress) for child in children for callback in callbacks]
    if any(answer is True or answer is np.True_ for answer in answers):
        raise _StoppedByCallback


def _status(run: Algorithm, progress: Progress | None) -> tuple[float, str]:
    """The share of the run that is done, by its length or its tightest cap, and its totals in words."""
    session, (share, words) = run.session, run.describe(progress)
    spending, time = session.spending, session.header.settings.budget_time
    used = [spending.counted._asdict()[unit] / cap for unit, cap in spending.caps.items() if cap]
    spent = f"spent ${spending.spent.dollars:.2f}  " if spending.spent.dollars else ""
    return min(1.0, max(share, *used, session.age() / time if time else 0.0)), words + spent


def _why_it_stopped(run: Algorithm) -> str:
    log, spending, cause = run.session.log, run.session.spending, run.session.header.ended_by
    if cause is None:
        return ""
    if cause == "target":
        return "Stopped: the target is reached."
    if cause == "budget_time" or not spending.short:
        return f"Stopped: --{cause.replace('_', '-')} is used up. Raise the cap to carry on."
    why = f"Stopped: {spending.refusal}."
    if waiting := len(answered_jobs(log, run.next_id)):
        why += f" Paid replies that are saved, and wait for the run to go on: {waiting:,}."
    if run.done or cause == "budget_calls":
        return f"{why} Raise the cap to carry on."
    why += " Raise the cap, or give a lower --reasoning-effort or --max-tokens."
    if has_asked_for_children(log) and not waiting:
        raise UlmusError(f"No child was made, since every reply was cut off. {why}")
    return why
