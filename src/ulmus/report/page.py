"""The report: one page, with no script and nothing to fetch."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ulmus.archives.elites import Archive
from ulmus.core.records import Individual, Progress
from ulmus.core.task import Artist
from ulmus.report.curves import draw_curves
from ulmus.report.map import draw_map
from ulmus.report.markup import png, svg, templates

_ELITES = 6
_EDITS = 200  # the latest, if the best has more ancestors than this
_REASONS = 1000  # kept for each status


@dataclass
class _Failure:
    count: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Individual] = field(default_factory=dict)


def render(
    summary: Mapping[str, Any],
    archive: Archive,
    history: Sequence[Progress],
    individuals: Iterable[Individual],
    lineage: Sequence[Individual],
    artist: Artist | None,
    goal: Individual | None,
) -> str:
    """`lineage` runs from a seed to the best individual."""
    environment = templates()
    environment.filters["picture"] = lambda one: artist and svg(artist.svg(one))
    equals = itertools.groupby(archive, lambda elite: elite.fitness)  # of which the newest have come furthest
    elites = list(itertools.islice((one for _, tied in equals for one in reversed(list(tied))), _ELITES))
    return environment.get_template("report.html.jinja").render(
        summary=summary,
        map=png(draw_map(archive, artist))
        if len(archive) and (archive.partition.measures or elites[0].embedding)
        else None,
        curves=png(draw_curves(history)) if summary["evaluated"] else None,
        elites=elites,
        goal=goal,
        measures=archive.partition.measures,
        failures=failures(individuals),
        lineage=lineage,
        edits=[
            (parent, child, _diff(parent, child))
            for parent, child in itertools.pairwise(lineage[-_EDITS - 1 :])
        ],
    )


def failures(individuals: Iterable[Individual]) -> list[tuple[str, _Failure]]:
    """By status, the commonest first. Reasons that differ only in their numbers count as one."""
    found: dict[str, _Failure] = {}
    for individual in individuals:
        if not individual.ok:
            failure = found.setdefault(individual.status, _Failure())
            failure.count += 1
            reason = re.sub(r"\d+", "", individual.feedback)
            if reason in failure.reasons or len(failure.reasons) < _REASONS:
                failure.reasons[reason] += 1
                failure.examples.setdefault(reason, individual)
    return sorted(found.items(), key=lambda item: -item[1].count)


def _diff(parent: Individual, child: Individual) -> list[str]:
    lines = difflib.unified_diff(parent.genome.splitlines(), child.genome.splitlines(), n=1, lineterm="")
    return ["  ..." if line.startswith("@@") else line for line in itertools.islice(lines, 3, None)]
