"""Where a scorer runs: a task file's in worker processes, and any other on threads of this process."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ulmus.api.settings import Settings
from ulmus.api.tasks.consulting import ModelAccess
from ulmus.api.tasks.scoring import ScorerEvaluator
from ulmus.api.tasks.task_file import TaskFile
from ulmus.api.tasks.threads import ThreadEvaluator
from ulmus.api.tasks.workers import WorkerEvaluator
from ulmus.core.errors import Warn
from ulmus.core.task import Task
from ulmus.runs.jobs import Trial


def scorer_evaluator(
    file: TaskFile | None,
    task: Task,
    settings: Settings,
    warn: Warn,
    access: Callable[[Trial], ModelAccess],
    folder: Path,
) -> ScorerEvaluator | WorkerEvaluator:
    """`folder` is the run's."""
    if not task.is_own:
        return ScorerEvaluator(task, settings, warn, access)
    here = partial(ThreadEvaluator, task, settings, warn, access, folder)
    # Stages that were given to `evolve` are the caller's functions, and share a candidate with the scorer.
    if file and sys.platform == "linux" and all(stage in file.scorers for stage, _ in task.stages):
        return WorkerEvaluator(file, task, settings, warn, access, here)
    return here()
