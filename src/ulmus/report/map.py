"""The map as a picture."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ulmus.archives.grid import GridArchive
from ulmus.core.records import Individual
from ulmus.core.task import Artist

_COLOURS = LinearSegmentedColormap.from_list(
    "fitness", ["#eef3f6", "#bfe3d0", "#8fd19e", "#f4dc62", "#f6a93b"]
)
_MOST_CELLS = 100  # along an axis; more bins than this are merged
_MOST_LABELS = 20


@matplotlib.rc_context({"text.parse_math": False, "font.size": 9})
def draw_map(archive: GridArchive, artist: Artist | None) -> Figure:
    """The first measure upward and the second across. A cell shows its best elite over any other measures."""
    names = list(archive.measures)
    shown = names[:2] if len(names) > 1 else [None, *names, None][:2]
    axes_of = [archive.measures[name] if name else None for name in shown]
    rows, columns = (min(axis.bins, _MOST_CELLS) if axis else 1 for axis in axes_of)
    edges = [
        np.linspace(a.low, a.high, n + 1) if a else np.array([0, 1])
        for a, n in zip(axes_of, (rows, columns), strict=True)
    ]

    cells: dict[tuple[int, ...], Individual] = {}
    for elite in archive:  # best first
        bins = dict(zip(names, archive.niche(elite), strict=True))
        cell = (
            bins[name] * count // archive.measures[name].bins if name else 0
            for name, count in zip(shown, (rows, columns), strict=True)
        )
        cells.setdefault(tuple(cell), elite)
    fitness = np.full((rows, columns), np.nan)
    for place, elite in cells.items():
        fitness[place] = elite.fitness

    figure = Figure(figsize=(9, 8 if rows > 1 else 2.2), dpi=120, layout="constrained")
    axes = figure.add_subplot()
    colours = _COLOURS.reversed() if archive.minimize else _COLOURS
    mesh = axes.pcolormesh(edges[1], edges[0], fitness, cmap=colours, edgecolors="white", linewidth=0.5)
    figure.colorbar(
        mesh,
        label="fitness (lower is better)" if archive.minimize else "fitness",
        aspect=8 + 2 * min(rows, 12),
    )
    axes.set(ylabel=shown[0] or "", xlabel=shown[1] or "", title=_title(len(archive), names))
    for axis, name in zip((axes.yaxis, axes.xaxis), shown, strict=True):
        if not name:
            axis.set_ticks([])
    if max(rows, columns) <= _MOST_LABELS:
        for (row, column), elite in cells.items():
            _fill(axes, (column / columns, row / rows, 1 / columns, 1 / rows), elite, artist)
    return figure


def _title(niches: int, names: list[str]) -> str:
    if not names:
        return "The task has no measures, so the map is one cell"
    over = f"; each cell shows its best over {', '.join(names[2:])}" if names[2:] else ""
    return f"{niches} niches{over}"


def _fill(
    axes: Axes, box: tuple[float, float, float, float], elite: Individual, artist: Artist | None
) -> None:
    left, bottom, width, height = box
    label = f"{elite.fitness:.3g}"
    if artist is None:
        axes.text(
            left + width / 2,
            bottom + height / 2,
            label,
            transform=axes.transAxes,
            ha="center",
            va="center",
            size=7,
        )
        return
    inset = axes.inset_axes((left + 0.08 * width, bottom + 0.06 * height, 0.84 * width, 0.74 * height))
    inset.set_axis_off()
    inset.set_in_layout(False)
    artist.draw(elite.data, inset)
    axes.text(left + 0.06 * width, bottom + 0.95 * height, label, transform=axes.transAxes, va="top", size=6)
