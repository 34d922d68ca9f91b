"""What the contests share: each tool's best score against the model calls that it has spent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from study import interval, margin, table


@dataclass(frozen=True)
class Race:
    """One run of one tool."""

    best: Sequence[float]  # before the first model call, and after each
    valid: float  # the share of its children that are new, and were scored with no error


def running_best(start: float, scores: Mapping[int, float], calls: int) -> list[float]:
    """`scores` are by the number of calls that had been made when each was known."""
    return list(np.maximum.accumulate([max(start, scores.get(call, start)) for call in range(calls + 1)]))


def standings(races: Mapping[str, Sequence[Race]]) -> None:
    """The first tool is the peer, and the goal is to pass the mean of its final scores."""
    goal = np.mean([race.best[-1] for race in next(iter(races.values()))]) + 1e-9

    def row(name: str, runs: Sequence[Race]) -> list[str]:
        curves = np.array([race.best for race in runs])
        half, reached = curves[:, curves.shape[1] // 2], np.flatnonzero(curves.mean(axis=0) >= goal)
        return [
            name,
            interval([100 * race.valid for race in runs]),
            interval(half, digits=3),
            interval(curves[:, -1], digits=3),
            f"{reached[0]:,}" if len(reached) else "never",
            f"{(half >= goal).sum()} of {len(runs)}",
        ]

    head = ["", "Valid (%)", "At half", "At the end", "Calls to pass the peer", "Seeds past it by half"]
    table(head, (row(name, runs) for name, runs in races.items()))


def draw(axes: Axes, title: str, races: Mapping[str, Sequence[Race]]) -> None:
    for name, runs in races.items():
        curves = np.array([race.best for race in runs])
        mean, half = curves.mean(axis=0), margin(curves)
        [line] = axes.plot(mean, label=name)
        axes.fill_between(
            range(len(mean)), mean - half, mean + half, color=line.get_color(), alpha=0.15, linewidth=0
        )
    axes.set(xlabel="model calls", title=title)
