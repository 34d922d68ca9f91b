"""The report: one page, with no script and nothing to fetch."""

import difflib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ulmus.archives.elites import EliteMap
from ulmus.core.patch import as_patch
from ulmus.core.records import MOVES, Individual, Progress
from ulmus.core.task import Artist
from ulmus.report.curves import draw_curves
from ulmus.report.digits import digits_for, written
from ulmus.report.drawing import has_picture
from ulmus.report.evidence import evidence
from ulmus.report.failures import Failures
from ulmus.report.found import failed_in_words, gain_in_words, seed_name, spending_in_words
from ulmus.report.map import draw_map
from ulmus.report.markup import png, svg, templates
from ulmus.report.patch import patch_in_words
from ulmus.report.trade_offs import CHOICE_ADVICE, trade_offs_in_words

_ELITES = 6
_EDITS = 200  # the latest, if the best has more ancestors than this


def render(
    summary: Mapping[str, Any],
    archive: EliteMap,
    history: Sequence[Progress],
    individuals: Iterable[Individual],
    seed: str,
    lineage: Sequence[Individual],
    failed_ideas: Sequence[Mapping[str, Any]],
    artist: Artist | None,
    goal: Individual | None,
    drawn_archive: bytes | None,
) -> str:
    """The report as HTML. `lineage` runs from a seed to the best, and `drawn_archive` is a PNG."""
    environment = templates()
    environment.filters["picture"] = lambda one: artist and has_picture(artist, one) and svg(artist.svg(one))
    scores = [summary["best_seed_fitness"], *(one.fitness for one in lineage)]
    digits = max(digits_for(scores), digits_for([scores[0], scores[-1]]))
    environment.filters["outcome"] = lambda one: written(one.fitness, digits) if one.ok else one.status
    # A repository's files may be long, and what matters is how they differ from the checkout's.
    environment.filters["patch"] = lambda one: as_patch(seed, one.genome) or "The files as they were."
    equals = itertools.groupby(archive, lambda elite: elite.fitness)  # of which the newest have come furthest
    elites = list(itertools.islice((one for _, tied in equals for one in reversed(list(tied))), _ELITES))
    best = lineage[-1] if lineage else None
    confirmed = summary["confirmation"] or {}
    varies = bool(confirmed.get("varies") or confirmed.get("examples"))
    found = gain_in_words(summary["found"], summary["held_out"]) | spending_in_words(summary["found"])
    has_map = found["has_map"]
    if best and (varies or not elites or best.fitness != elites[0].fitness):
        elites = [best, *(elite for elite in elites if elite.id != best.id)][:_ELITES]
    return environment.get_template("report.html.jinja").render(
        summary=summary,
        found=found,
        failed_ideas=list(map(failed_in_words, failed_ideas)),
        evidence=evidence(summary["confirmation"], best.unverified if best else "", summary["held_out"])
        | patch_in_words(summary["patch"]),
        choices=trade_offs_in_words(summary.get("trade_offs", ())),
        choice_advice=CHOICE_ADVICE,
        varies=varies,
        digits=digits,
        held_out_digits=digits_for((summary["held_out"] or {}).get(name) for name in ("seed", "best")),
        seed_name=partial(seed_name, seeds=summary["found"]["seeds"]),
        moves=MOVES,
        map=png(draw_map(archive, artist, best))
        if has_map and len(archive) and (archive.partition.measures or elites[0].embedding)
        else None,
        curves=png(draw_curves(history, has_map=has_map)) if summary["evaluated"] else None,
        elites=elites,
        goal=goal,
        drawn_archive=drawn_archive,
        measures=archive.partition.measures,
        failures=Failures(individuals).by_status(),
        lineage=lineage,
        edits=[
            (parent, child, _diff(parent, child))
            for parent, child in itertools.pairwise(lineage[-_EDITS - 1 :])
        ],
    )


def _diff(parent: Individual, child: Individual) -> list[str]:
    lines = difflib.unified_diff(parent.genome.splitlines(), child.genome.splitlines(), n=1, lineterm="")
    return ["  ..." if line.startswith("@@") else line for line in itertools.islice(lines, 3, None)]
