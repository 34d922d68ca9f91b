"""Where each elite goes on a flat map. The report and the browser both draw from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ulmus.archives.decided import DecidedMap
from ulmus.archives.elites import EliteMap
from ulmus.archives.genetic import Genetic
from ulmus.archives.partitions import Grid, Points, Voronoi, past_ranges, position
from ulmus.core.errors import UsageError, unknown
from ulmus.core.records import Individual, Measure

Shape = Literal["cells", "points", "components"]

# From the worst fitness to the best. All are light enough to draw on in black.
SHADES = "#d5e2ee", "#bfe3d0", "#8fd19e", "#f4dc62", "#f6a93b"

_NO_AXIS = Measure(0, 1, 1)
_FITTED = 500  # elites, which settle the principal components
_MARGIN = 0.04  # around them
_MOST_NAMES = 4


@dataclass(frozen=True)
class View:
    """How a person wants to see the map. What is left open is chosen to suit the archive."""

    shape: Shape | None = None
    across: str | None = None
    up: str | None = None
    slices: Mapping[str, int] = field(default_factory=dict)  # the one bin to show, of some other measures
    most_bins: int = 10_000  # along an axis; more are merged


@dataclass(frozen=True)
class Place:
    """A spot on the map, and the elites that fall there."""

    x: float  # both from 0 to 1
    y: float
    elites: list[Individual]  # all that fall here, the best first
    site: int | None = None  # of its Voronoi cell


@dataclass(frozen=True)
class Layout:
    """A map that is ready to be drawn."""

    shape: Shape
    across: tuple[str, Measure]  # with the bins that are drawn; an axis that is not there has no name
    up: tuple[str, Measure]
    places: list[Place]  # the best first
    title: str
    sites: Points | None = None  # the x and y of every Voronoi cell, if the cells are no grid


def of_archive(archive: EliteMap, view: View, latest: EliteMap | None = None) -> Layout:
    """Lay out an archive. An earlier state of it follows the `latest`, so that its elites stay put."""
    partition, elites = archive.partition, archive.ranked
    measures, niches = partition.measures, f"{len(archive):,} niche{'s' * (len(archive) != 1)}"
    embedded = bool(elites and elites[0].embedding)
    if isinstance(archive, Genetic):
        title = f"A population of {len(elites):,}, in {niches}"
        return lay_out(elites, measures, view, "points", title, (latest or archive).ranked)
    if isinstance(archive, DecidedMap):
        now, title = latest or archive, f"{len(elites):,} in the archive, covering {niches}"
        shape: Shape = "cells" if len(now.ranked) == len(now) else "points"  # a grid would hide neighbours
        shape = "components" if embedded else shape
        return lay_out(elites, measures, view, shape, title, now.ranked or elites)
    is_flat = isinstance(partition, Voronoi) and len(measures) == 2 and not embedded
    usual: Shape = "components" if isinstance(partition, Voronoi) and not is_flat else "cells"
    layout = lay_out(elites, measures, view, usual, niches, (latest or archive).ranked)
    if not isinstance(partition, Voronoi) or not is_flat or layout.shape != "cells":
        return layout
    sites = partition.centroids[:, [list(measures).index(name) for name, _ in (layout.across, layout.up)]]
    cells, spots = {elite.id: cell for (cell,), elite in archive.leaders.items()}, sites.tolist()
    places = [Place(spots[cell := cells[one.id]][0], spots[cell][1], [one], cell) for one in elites]
    return Layout(
        "cells", layout.across, layout.up, places, f"{len(archive):,} of {len(sites):,} niches", sites
    )


def lay_out(
    elites: Sequence[Individual],
    measures: Mapping[str, Measure],
    view: View,
    usual: Shape,
    title: str,
    fitted: Sequence[Individual],
) -> Layout:
    """Place the elites, which come best first. The principal components are those of `fitted`."""
    if strange := {view.across, view.up, *view.slices} - {None, *measures}:
        raise unknown("measure", str(strange.pop()), measures)
    if view.across and view.across == view.up:
        raise UsageError("Choose two different measures.")
    sliced, wanted = Grid({name: measures[name] for name in view.slices}), tuple(view.slices.values())
    shown = [elite for elite in elites if sliced.niche(elite) == wanted]
    title += f", with {len(shown):,} in this slice" * bool(wanted)
    shape = view.shape or usual
    if shape == "components" and shown and len(position(shown[0], measures)):
        spots = _components(shown, fitted[:_FITTED], measures)
        title += (
            f", on the first two principal components of {len(position(shown[0], measures)):,} dimensions"
        )
        return Layout(shape, ("", _NO_AXIS), ("", _NO_AXIS), _gathered(shown, spots), title)

    free = [name for name in measures if name not in (view.across, view.up)]
    up = view.up or (free.pop(0) if len(free) > (not view.across) else "")
    across = view.across or (free.pop(0) if free else "")
    axes = [(name, _merged(measures.get(name, _NO_AXIS), view.most_bins)) for name in (across, up)]
    spots = [(_along(one, *axes[0], shape), _along(one, *axes[1], shape)) for one in shown]
    if shape == "cells" and (others := [name for name in free if name not in view.slices]):
        names = ", ".join(others) if len(others) <= _MOST_NAMES else f"{len(others):,} more measures"
        title += f"; a square shows the best of those that differ only in {names}"
    if past := past_ranges(shown, {name: axis for name, axis in axes if name}):
        counts = " and ".join(f"{count:,} past the range of {name}" for name, count in past.items())
        title += f"; the edges hold {counts}"
    title = title if measures else "The task has no measures, so the map is one cell"
    return Layout(
        "points" if shape == "points" else "cells", axes[0], axes[1], _gathered(shown, spots), title
    )


def _merged(axis: Measure, most: int) -> Measure:
    return axis if axis.bins <= most else Measure(axis.low, axis.high, most)


def _along(elite: Individual, name: str, axis: Measure, shape: Shape) -> float:
    if not name:
        return 0.5
    if shape == "points":
        return min(1.0, max(0.0, (elite.measures[name] - axis.low) / (axis.high - axis.low)))
    return (Grid({name: axis}).niche(elite)[0] + 0.5) / axis.bins


def _components(
    elites: Sequence[Individual], fitted: Sequence[Individual], measures: Mapping[str, Measure]
) -> list[tuple[float, float]]:
    known, points = (np.array([position(one, measures) for one in some]) for some in (fitted, elites))
    directions = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)[2][:2]
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=1, keepdims=True), axis=1)
    directions = np.pad(directions * np.sign(largest), ((0, 2 - len(directions)), (0, 0)))  # so none flips
    flat = np.concatenate([points, known]) @ directions.T
    low, span = flat.min(axis=0), np.ptp(flat, axis=0)
    shares = np.where(span > 1e-12, (flat - low) / np.maximum(span, 1e-12), 0.5)[: len(elites)]
    return [(x, y) for x, y in (_MARGIN + (1 - 2 * _MARGIN) * shares).tolist()]


def _gathered(elites: Sequence[Individual], spots: Sequence[tuple[float, float]]) -> list[Place]:
    places: dict[tuple[float, float], list[Individual]] = {}
    for elite, spot in zip(elites, spots, strict=True):
        places.setdefault(spot, []).append(elite)
    return [Place(x, y, some) for (x, y), some in places.items()]
