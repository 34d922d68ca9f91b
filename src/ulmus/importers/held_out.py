"""Runs a task folder's second evaluator, which scores only the seed and the best, on held-out data."""

import os
import threading
from dataclasses import replace
from pathlib import Path

from ulmus.core.clock import Clock
from ulmus.core.errors import Stopped, UlmusError, UsageError, Warn
from ulmus.core.file_use import FileUse
from ulmus.core.records import Evaluation
from ulmus.core.task import Task
from ulmus.importers.evaluator import Folder, FolderEvaluator
from ulmus.importers.isolation import Isolation
from ulmus.importers.seed_check import FolderTrial
from ulmus.run.jobs import Trial
from ulmus.tasks.settings import EvaluationSettings


class TwoEvaluators:
    """The search's evaluator and the held-out one, in separate sandboxes. The first lacks held-out files."""

    def __init__(
        self, folder: Folder, held_out: str, task: Task, settings: EvaluationSettings, warn: Warn
    ) -> None:
        _check_grants(folder, settings)
        self._search = FolderEvaluator(folder, task, settings, warn)
        harness = {**folder.harness, "thresholds": None}  # there is nothing to save by stages
        self._whole = replace(folder, evaluator=held_out, harness=harness, hidden=())
        self._task, self._settings, self._warn = task, settings, warn
        self._second: FolderEvaluator | None = None
        self._isolation: Isolation | None = None
        self._opening, self._checking, self._closed = threading.Lock(), threading.Lock(), False

    def __call__(self, trial: Trial, clock: Clock) -> Evaluation:
        assert isinstance(trial, FolderTrial)
        if not trial.held_out or trial.isolation is None:
            return self._search(trial, clock)
        with self._opening:
            if self._closed:
                raise Stopped
            second = self._second = self._second or FolderEvaluator(
                self._whole, self._task, self._settings, self._warn_of_second
            )
        with self._checking:
            self._isolation = self._isolation or self._check(second, trial, clock) or trial.isolation
        return second(replace(trial, isolation=self._isolation), clock)

    def files_used(self) -> FileUse:
        return self._search.files_used() | (self._second.files_used() if self._second else FileUse())

    def room(self) -> int:
        return self._search.room()

    def close(self) -> None:
        with self._opening:
            self._closed = True
        for evaluator in filter(None, (self._search, self._second)):
            evaluator.close()

    def _check(self, second: FolderEvaluator, trial: FolderTrial, clock: Clock) -> Isolation | None:
        """Decide the isolation for the second evaluator. If the seed fails there, warn and return None."""
        try:
            return Isolation(**second(replace(trial, isolation=None), clock).data)
        except Stopped:
            raise
        except UlmusError as error:
            self._warn_of_second(str(error))
            return None

    def _warn_of_second(self, warning: str) -> None:
        self._warn(f"With {self._whole.evaluator}: {warning}")


def _check_grants(folder: Folder, settings: EvaluationSettings) -> None:
    for grant in (*settings.allow_read, *settings.allow_write):
        granted = Path(os.path.realpath(os.path.expanduser(grant)))
        for name in folder.hidden:
            hidden = Path(os.path.realpath(Path(folder.place, name)))
            if hidden.is_relative_to(granted) or granted.is_relative_to(hidden):
                raise UsageError(
                    f"The grant of {grant} would let the search read {name}, which is held out. "
                    "Grant only the parts that the evaluator needs."
                )
