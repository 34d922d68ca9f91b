"""The map as a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure

from ulmus.archives.elites import Archive
from ulmus.archives.genetic import Genetic
from ulmus.archives.partitions import Grid, Voronoi, position
from ulmus.core.records import Individual, Measure
from ulmus.core.task import Artist
from ulmus.report.drawing import bare, styled

_COLOURS = LinearSegmentedColormap.from_list(
    "fitness", ["#d5e2ee", "#bfe3d0", "#8fd19e", "#f4dc62", "#f6a93b"]
)
_MOST_CELLS = 100  # along an axis; more bins than this are merged
_MOST_LABELS = 20
_PIXELS = 300  # along an axis of a Voronoi diagram
_TILES = 6  # along an axis, for the pictures of a projected map
_MOST_NAMES = 4


@styled()
def draw_map(archive: Archive, artist: Artist | None) -> Figure:
    partition, figure = archive.partition, Figure(figsize=(9, 8), dpi=120, layout="constrained")
    axes, colours = figure.add_subplot(), _COLOURS.reversed() if archive.minimize else _COLOURS
    if not isinstance(partition, Voronoi) or not archive.best:
        shaded = _grid(archive, artist, axes, colours)
    elif len(partition.measures) == 2 and not archive.best.embedding:
        shaded = _voronoi(archive, partition, axes, colours)
    else:
        shaded = _projection(archive, artist, axes, colours)
    flat = figure.get_figheight() < 8
    label = "fitness (lower is better)" if archive.minimize else "fitness"
    figure.colorbar(shaded, label=label, aspect=10 if flat else 32)
    return figure


def _grid(archive: Archive, artist: Artist | None, axes: Axes, colours: Colormap) -> Any:
    """The first measure upward and the second across. A cell shows its best elite over any other measures."""
    measures = archive.partition.measures
    names = list(measures)
    shown = names[:2] if len(names) > 1 else [None, *names, None][:2]
    up, across = (measures[name] if name else Measure(0, 1, 1) for name in shown)
    rows, columns = (min(axis.bins, _MOST_CELLS) for axis in (up, across))

    cells: dict[tuple[int, int], Individual] = {}
    for elite in archive:  # best first
        bins: dict[str | None, int] = dict(zip(names, Grid(measures).niche(elite), strict=True))
        row, column = (bins.get(name, 0) for name in shown)
        cells.setdefault((row * rows // up.bins, column * columns // across.bins), elite)
    fitness = np.full((rows, columns), np.nan)
    for place, elite in cells.items():
        fitness[place] = elite.fitness

    if rows == 1:
        axes.figure.set_figheight(2.2)  # type: ignore[union-attr]
    edges = np.linspace(across.low, across.high, columns + 1), np.linspace(up.low, up.high, rows + 1)
    mesh = axes.pcolormesh(*edges, fitness, cmap=colours, edgecolors="white", linewidth=0.5)
    axes.set(ylabel=shown[0] or "", xlabel=shown[1] or "", title=_title(archive, names))
    for axis, name, measure in zip((axes.yaxis, axes.xaxis), shown, (up, across), strict=True):
        if not name or measure.labels:
            axis.set_ticks(range(len(measure.labels)), measure.labels)
    if max(rows, columns) <= _MOST_LABELS:
        for (row, column), elite in cells.items():
            _fill(axes, (column / columns, row / rows, 1 / columns, 1 / rows), elite, artist)
    return mesh


def _voronoi(archive: Archive, partition: Voronoi, axes: Axes, colours: Colormap) -> Any:
    (up_name, up), (across_name, across) = partition.measures.items()
    fitness = np.full(len(partition.centroids), np.nan)
    for (cell,), elite in archive.leaders.items():
        fitness[cell] = elite.fitness
    pixels = (np.indices((_PIXELS, _PIXELS)).transpose(1, 2, 0) + 0.5) / _PIXELS
    picture = fitness[partition.cells(pixels)]
    axes.set(ylabel=up_name, xlabel=across_name, title=f"{len(archive)} of {len(fitness):,} niches")
    extent = across.low, across.high, up.low, up.high
    return axes.imshow(
        picture, colours, extent=extent, origin="lower", aspect="auto", interpolation="nearest"
    )


def _projection(archive: Archive, artist: Artist | None, axes: Axes, colours: Colormap) -> Any:
    """On the two directions in which the elites differ most. With an artist, each tile shows its best."""
    points = np.array([position(elite, archive.partition.measures) for elite in archive])
    centred = points - points.mean(axis=0)
    flat = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    flat = np.pad(flat, ((0, 0), (0, 2 - flat.shape[1])))
    flat = 0.02 + 0.96 * (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-12)
    fitness = np.array([elite.fitness for elite in archive])
    title = f"{len(archive)} niches in {points.shape[1]} dimensions, on their first two principal components"
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], title=title)
    if artist is None:
        x, y = flat[::-1].T  # the best on top
        return axes.scatter(x, y, c=fitness[::-1], cmap=colours, edgecolors="#5b6b72", linewidths=0.4)
    tiles = np.full((_TILES, _TILES), np.nan)
    for elite, (column, row) in zip(archive, (flat * _TILES).astype(int), strict=True):
        if np.isnan(tiles[row, column]):
            tiles[row, column] = elite.fitness
            _fill(axes, (column / _TILES, row / _TILES, 1 / _TILES, 1 / _TILES), elite, artist)
    axes.set_title(f"{title}; each tile shows its best")
    edges = np.linspace(0, 1, _TILES + 1)
    return axes.pcolormesh(edges, edges, tiles, cmap=colours, edgecolors="white", linewidth=0.5)


def _title(archive: Archive, names: Sequence[str]) -> str:
    if not names:
        return "The task has no measures, so the map is one cell"
    others = ", ".join(names[2:]) if len(names) <= _MOST_NAMES else f"{len(names) - 2} more measures"
    niches = f"{len(archive)} niche{'s' * (len(archive) != 1)}"
    niches = f"A population of {len(archive.ranked)}, in {niches}" if isinstance(archive, Genetic) else niches
    return niches + (f"; a cell shows the best of those that differ only in {others}" if others else "")


def _fill(
    axes: Axes, box: tuple[float, float, float, float], elite: Individual, artist: Artist | None
) -> None:
    left, bottom, width, height = box
    label = f"{elite.fitness:.0f}" if 1e3 <= abs(elite.fitness or 0) < 1e6 else f"{elite.fitness:.3g}"
    if artist is None:
        middle = left + width / 2, bottom + height / 2
        axes.text(*middle, label, transform=axes.transAxes, ha="center", va="center", size=7)
        return
    inset = axes.inset_axes((left + 0.06 * width, bottom + 0.05 * height, 0.88 * width, 0.75 * height))
    artist.draw(elite, bare(inset))
    axes.text(left + 0.06 * width, bottom + 0.95 * height, label, transform=axes.transAxes, va="top", size=6)
