"""What one run of a benchmark has used and reached, read from its log."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ulmus.bench.search.plan import CAPS, Entry
from ulmus.core.records import Progress
from ulmus.elites import reading
from ulmus.elites.header import Header
from ulmus.run.database import NotStarted, has_log
from ulmus.run.log import Log

EFFORTS = "calls", "dollars", "evaluations"


@dataclass(frozen=True)
class State:
    """How far a run is. `used` is what each cap counts of it, which includes requests with no known bill."""

    used: Mapping[str, float]
    progress: Progress
    header: Header | None = None
    has_held_out: bool = False  # its present best has been scored on what was held out
    billed: float = 0.0  # dollars, for the requests that were answered

    @property
    def ended_by(self) -> str | None:
        return self.header.ended_by if self.header else None

    @property
    def scorers(self) -> tuple[str, ...]:
        """The fingerprints of the scorers that gave its scores."""
        if not self.header:
            return ()
        return self.header.identity.scorer, self.header.held_out.scorer if self.header.held_out else ""

    def has_reached_own_limit(self, entry: Entry) -> bool:
        """Whether the entry's own cap or target stopped it, as opposed to a cap of the whole benchmark."""
        name = self.ended_by
        return bool(self.header and name and dict(self.header.settings)[name] == dict(entry.settings)[name])

    def is_finished(self, entry: Entry) -> bool:
        has_children = self.progress.best is not None and self.progress.evaluated >= entry.settings.budget
        has_ended = has_children or self.has_reached_own_limit(entry)
        return has_ended and (self.has_held_out or not entry.has_held_out)


@dataclass(frozen=True)
class Outcome:
    """A finished run. Each array has a value for the seeds, and then one after each child."""

    folder: Path
    best: NDArray[np.float64]  # the best training score so far
    efforts: Mapping[str, NDArray[np.float64]]  # how much of each of `EFFORTS` had been used
    is_priced: bool
    score: float | None  # held out, if the task can do that. None if the best failed there
    seed_score: float | None  # on the same scale
    unverified: str


def state_of(folder: Path) -> State:
    if has_log(folder):
        with contextlib.suppress(NotStarted), Log(folder) as log:
            header, last = Header.read(log), len(log) - 1
            total, (_, unanswered) = log.total(priced=True), log.unanswered()
            used = {
                "budget_calls": total.calls + unanswered.calls,
                "budget_tokens": total.prompt_tokens + total.reply_tokens + unanswered.tokens,
                "budget_dollars": (total.dollars or 0.0) + unanswered.dollars,
                "budget_time": max(header.seconds, log.spend(last).seconds),
            }
            has_held_out = bool(reading.held_out_of(log.best(), header))
            return State(used, log.progress(last), header, has_held_out, total.dollars or 0.0)
    return State(dict.fromkeys(CAPS, 0), Progress())


def outcome_of(folder: Path, entry: Entry) -> Outcome:
    """Read a finished run. A call counts from its job on, whenever its reply came. A scorer's does not."""
    with Log(folder) as log:
        header, count = Header.read(log), len(log)
        last_seed, outlines = count - log.progress(count - 1).evaluated - 1, log.outlines(0, count)
        best = np.array([log.progress(id).best for id in range(last_seed, count)], float)
        winner = reading.best_after(count, header, log)
    assert winner is not None
    each = [(one.bill.calls, one.bill.dollars, one.evaluations) for one in outlines]
    efforts = dict(zip(EFFORTS, np.cumsum(each, axis=0)[last_seed:].T, strict=True))
    is_priced = not any(one.bill.unpriced for one in outlines)
    if entry.has_held_out and (held := header.held_out):
        return Outcome(folder, best, efforts, is_priced, held.best, held.seed, held.unverified)
    return Outcome(folder, best, efforts, is_priced, float(best[-1]), float(best[0]), winner.unverified)
