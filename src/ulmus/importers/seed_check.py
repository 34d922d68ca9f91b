"""Makes the check on a folder's seed once for a run, so that every session and node isolates alike."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ulmus.core.clock import Clock
from ulmus.core.records import Evaluation
from ulmus.core.seeding import digest
from ulmus.importers.isolation import Isolation
from ulmus.run.jobs import Trial
from ulmus.run.log import Log

Evaluate = Callable[[Trial, Clock], Evaluation]


@dataclass(frozen=True)
class FolderTrial(Trial):
    """A trial with the run's isolation. With none, the evaluator decides it and returns it as data."""

    isolation: Isolation | None = field(default=None, compare=False)


def with_logged_isolation(evaluate: Evaluate, log: Log, *conditions: str) -> Evaluate:
    """Wrap an evaluator so that isolation is decided once and logged, and again if `conditions` change."""
    key, lock, known = digest("isolation", *conditions), threading.Lock(), list[Isolation]()

    def evaluate_isolated(trial: Trial, clock: Clock) -> Evaluation:
        with lock:
            if not known:
                if (decided := log.evaluation(key)) is None:
                    if not (decided := evaluate(FolderTrial(**vars(trial)), clock)).ok:
                        return decided
                    log.add_evaluation(key, decided)
                known.append(Isolation(**decided.data))
        return evaluate(FolderTrial(**vars(trial), isolation=known[0]), clock)

    return evaluate_isolated
