"""Starting from the elites of an earlier run. They become seeds, and are scored again."""

import contextlib
from pathlib import Path

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.task import Task
from ulmus.edits.frozen import graft, has_markers
from ulmus.elites.result import ElitesResult

_MAX_ELITES = 10_000


def inherited(folder: str, task: Task) -> tuple[str, ...]:
    """The genomes of an earlier run's elites, best first, with the frozen text of the new task."""
    earlier = ElitesResult(Path(folder))
    elites = [earlier.best, *earlier.archive[:_MAX_ELITES]] if earlier.best else []  # it may not be an elite
    genomes = []
    for elite in elites:
        with contextlib.suppress(CandidateError):
            seed = task.seeds[0]
            genomes.append(
                graft(seed, elite.genome) if has_markers(seed) or "" not in elite.files else elite.genome
            )
    if not genomes:
        why = "none has the files and markers of this task's seed" if elites else "it has no elites yet"
        raise UsageError(f"Cannot start from {folder}: {why}.")
    return tuple(genome for genome in dict.fromkeys(genomes) if genome not in task.seeds)
