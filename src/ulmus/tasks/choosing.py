"""Chooses where a scorer runs: a task file's in worker processes, any other on threads of this process."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ulmus.core.errors import Warn
from ulmus.core.task import Task
from ulmus.judges.context import ModelAccess
from ulmus.run.jobs import Trial
from ulmus.tasks.scoring import ScorerEvaluator
from ulmus.tasks.settings import EvaluationSettings
from ulmus.tasks.task_file import TaskFile
from ulmus.tasks.threads import ThreadEvaluator
from ulmus.tasks.workers import WorkerEvaluator


def scorer_evaluator(
    file: TaskFile | None,
    task: Task,
    settings: EvaluationSettings,
    warn: Warn,
    access: Callable[[Trial], ModelAccess],
    folder: Path,
) -> ScorerEvaluator | WorkerEvaluator:
    """Return the evaluator that suits the task. `folder` is the run's folder."""
    if not task.is_own:
        return ScorerEvaluator(task, settings, warn, access)
    here = partial(ThreadEvaluator, task, settings, warn, access, folder)
    # Stages that were given to `evolve` are the caller's functions, and share a candidate with the scorer.
    if file and sys.platform == "linux" and all(stage in file.scorers for stage, _ in task.stages):
        return WorkerEvaluator(file, task, settings, warn, access, here)
    return here()
