"""The map as a picture."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ulmus.archives.elites import EliteMap
from ulmus.archives.genetic import Genetic
from ulmus.archives.partitions import Voronoi
from ulmus.core.records import Individual
from ulmus.core.task import Artist
from ulmus.report.drawing import bare, styled
from ulmus.report.layout import SHADES, Layout, View, of_archive

_COLOURS = LinearSegmentedColormap.from_list("fitness", SHADES)
_MOST_CELLS = 100  # along an axis
_MOST_LABELS = 20
_PIXELS = 300  # along an axis of a Voronoi diagram
_TILES = 6  # along an axis, for the pictures of a projected map


@styled()
def draw_map(archive: EliteMap, artist: Artist | None, best: Individual | None = None) -> Figure:
    """Draw the map. `best` is the run's best individual, which need not be the top elite."""
    best = best or archive.best
    figure = Figure(figsize=(9, 8), dpi=120, layout="constrained")
    axes, colours = figure.add_subplot(), _COLOURS.reversed() if archive.minimize else _COLOURS
    layout = of_archive(
        archive, View("cells" if isinstance(archive, Genetic) else None, most_bins=_MOST_CELLS)
    )
    axes.set(xlabel=layout.across[0], ylabel=layout.up[0], title=layout.title.replace("; ", "\n"))
    for axis, (name, measure) in ((axes.xaxis, layout.across), (axes.yaxis, layout.up)):
        if not name or measure.labels:
            axis.set_ticks(range(len(measure.labels)), measure.labels)
    if not layout.places:
        return figure
    if layout.sites is not None:
        shaded = _voronoi(layout, axes, colours)
    elif layout.shape == "cells":
        shaded = _tiles(layout, layout.up[1].bins, layout.across[1].bins, artist, best, axes, colours)
    elif artist and layout.shape == "components":
        axes.set_title(f"{layout.title}; each tile shows its best")
        shaded = _tiles(layout, _TILES, _TILES, artist, best, axes, colours)
    else:
        shaded = _points(layout, axes, colours)
    label = "fitness (lower is better)" if archive.minimize else "fitness"
    label += ", unverified" * bool(best and best.unverified)
    label += ", from scores that vary" * any(elite.measurements for elite in (best, *archive) if elite)
    figure.colorbar(shaded, label=label, aspect=10 if figure.get_figheight() < 8 else 32)
    return figure


def _points(layout: Layout, axes: Axes, colours: Colormap) -> Any:
    (_, across), (_, up), places = layout.across, layout.up, layout.places[::-1]
    x = [across.low + place.x * (across.high - across.low) for place in places]
    y = [up.low + place.y * (up.high - up.low) for place in places]
    fitness = np.array([place.elites[0].fitness for place in places])
    return axes.scatter(x, y, c=fitness, cmap=colours, edgecolors="#5b6b72", linewidths=0.4)


def _tiles(
    layout: Layout,
    rows: int,
    columns: int,
    artist: Artist | None,
    best: Individual | None,
    axes: Axes,
    colours: Colormap,
) -> Any:
    (_, across), (_, up) = layout.across, layout.up
    cells = {(int(one.y * rows), int(one.x * columns)): one.elites[0] for one in layout.places[::-1]}
    fitness = np.full((rows, columns), np.nan)
    for cell, elite in cells.items():
        fitness[cell] = elite.fitness
    if rows == 1:
        axes.figure.set_figheight(2.2)  # type: ignore[union-attr]
    edges = np.linspace(across.low, across.high, columns + 1), np.linspace(up.low, up.high, rows + 1)
    mesh = axes.pcolormesh(*edges, fitness, cmap=colours, edgecolors="white", linewidth=0.5)
    for top in (place for place in layout.places if best and best.id in [one.id for one in place.elites]):
        corner, size = (int(top.x * columns) / columns, int(top.y * rows) / rows), (1 / columns, 1 / rows)
        axes.add_patch(Rectangle(corner, *size, transform=axes.transAxes, fill=False, linewidth=1.5))
    if max(rows, columns) <= _MOST_LABELS:
        for (row, column), elite in cells.items():
            _fill(axes, (column / columns, row / rows, 1 / columns, 1 / rows), elite, artist)
    return mesh


def _voronoi(layout: Layout, axes: Axes, colours: Colormap) -> Any:
    assert layout.sites is not None
    (_, across), (_, up) = layout.across, layout.up
    fitness = np.full(len(layout.sites), np.nan)
    for place in layout.places:
        fitness[place.site] = place.elites[0].fitness
    pixels = (np.indices((_PIXELS, _PIXELS)).T + 0.5) / _PIXELS
    picture = fitness[Voronoi(layout.sites, {}).cells(pixels)]
    extent = across.low, across.high, up.low, up.high
    return axes.imshow(
        picture, colours, extent=extent, origin="lower", aspect="auto", interpolation="nearest"
    )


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
