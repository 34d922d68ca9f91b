"""Figures of a POET run: its family tree, and LLM-POET's Figures 6 and 7."""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ulmus.core.errors import printable
from ulmus.core.records import Individual
from ulmus.core.task import Artist
from ulmus.llm_poet.pairs import PoetState
from ulmus.report.drawing import GREEN, INK, RED, bare, has_picture, styled

_UNSOLVED = "#aab4b9"
_MOST = 120  # environments in a figure; the latest, if there are more


def caption_of(one: Individual) -> str:
    return printable(str((one.data or {}).get("caption", "")))


def by_descent(state: PoetState) -> list[tuple[int, int]]:
    """The id of each admitted environment and its generation, with children after their parent."""
    young: dict[int | None, list[int]] = {}
    for id in state.pairs:
        young.setdefault(next(iter(state.environments[id].parents), None), []).append(id)
    order, waiting = [], [(id, 0) for id in reversed(young.pop(None, []))]
    while waiting:
        order.append(waiting.pop())
        waiting += [(id, order[-1][1] + 1) for id in reversed(young.pop(order[-1][0], []))]
    return order


@styled()
def draw_tree(state: PoetState, artist: Artist | None, solved: Collection[int]) -> Figure:
    """Draw the family tree: a line for each environment's life, which starts at its parent's."""
    latest = list(state.pairs)[-_MOST:]
    rows = {id: row for row, id in enumerate(id for id, _ in by_descent(state) if id in latest)}
    height = 0.45 * max(1, len(rows))
    figure = Figure(figsize=(10, height + 1.0), dpi=120)
    axes = figure.add_axes((0.05, 0.55 / (height + 1), 0.42 if artist else 0.8, height / (height + 1)))
    axes.set(
        xlim=(0, max(1, state.iteration) * 1.01), ylim=(max(1, len(rows)) - 0.5, -0.5), xlabel="iteration"
    )
    axes.set_yticks(list(rows.values()), list(map(str, rows)))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    for id, row in rows.items():
        pair, one = state.pairs[id], state.environments[id]
        axes.plot(
            [pair.born, pair.retired or state.iteration],
            [row, row],
            color=GREEN if id in solved else _UNSOLVED,
            linewidth=4,
            solid_capstyle="butt",
        )
        if one.parents and one.parents[0] in rows:
            axes.plot([pair.born] * 2, [rows[one.parents[0]], row], ".-", color=INK, linewidth=0.8, zorder=3)
        if artist and has_picture(artist, one):
            artist.draw(
                one, bare(axes.inset_axes((1.03, 1 - (row + 0.95) / len(rows), 0.48, 0.9 / len(rows))))
            )
        mark = ", solved" if id in solved else "" if one.parents else ", a seed"
        label = textwrap.fill(
            f"{pair.score:.3g}{mark}:  {caption_of(one)}".rstrip(": "), 44, max_lines=2, placeholder="…"
        )
        axes.text(
            1.53 if artist else 1.02, row, label, size=8, va="center", transform=axes.get_yaxis_transform()
        )
    arrivals = [(move.iteration, rows[move.target]) for move in state.transfers if move.target in rows]
    axes.plot(*np.reshape(arrivals, (-1, 2)).T, "v", color=RED, markersize=4, label="an agent arrives")
    axes.plot([], [], color=GREEN, linewidth=4, label="new and solved")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0, ncols=2)
    return figure


def draw_gallery(state: PoetState, artist: Artist) -> Figure:
    shown = [state.environments[id] for id in list(state.pairs)[-_MOST:]]
    return draw_all([(one, f"{one.id}  {caption_of(one)}") for one in shown], artist)


@styled()
def draw_all(titled: Sequence[tuple[Individual, str]], artist: Artist, columns: int = 0) -> Figure:
    columns = columns or min(4, math.ceil(math.sqrt(len(titled) / 3)))
    rows, width = math.ceil(len(titled) / columns), 12 / max(1.5, columns)
    figure = Figure(figsize=(width * columns, rows * (width / 5 + 0.3)), dpi=120, layout="constrained")
    for number, (one, title) in enumerate(titled, 1):
        artist.draw(one, axes := figure.add_subplot(rows, columns, number))
        axes.set_axis_off()
        axes.set_title(
            textwrap.shorten(printable(title), int(15 * width), placeholder="…"), loc="left", size=8, pad=2
        )
    return figure


@styled()
def draw_gains(differences: Mapping[str, Sequence[float]]) -> Figure:
    figure = Figure(figsize=(7, 3.2), dpi=120, layout="constrained")
    axes = figure.subplots()
    values = [value for some in differences.values() for value in some]
    edges = MaxNLocator(16, steps=[1, 2, 5]).tick_values(min(-0.1, *values), max(0.1, *values))
    labels = [
        f"{name}: a mean of {np.mean(some):.2f} on {len(some)} terrains" for name, some in differences.items()
    ]
    axes.hist(list(differences.values()), list(edges), label=labels, rwidth=0.9)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set(xlabel="POET's best score minus the best of PPO alone", ylabel="terrains")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return figure
