"""The map of Figures 7 and 8: plans by their typology and their entropy."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure

import ulmus
from ulmus.domains import Floorplans

SIDE = 5


def draw(run: ulmus.Result) -> Figure:
    """The five typologies with the most elites, and five equal bands of their entropy."""

    def typology(elite: ulmus.Individual) -> tuple[float, float]:
        return elite.measures["bedrooms"], elite.measures["bathrooms"]

    columns = sorted(kind for kind, _ in Counter(map(typology, run.archive)).most_common(SIDE))
    elites = [elite for elite in run.archive if typology(elite) in columns]
    edges = np.histogram_bin_edges([elite.measures["entropy"] for elite in elites], SIDE)
    figure = Figure(figsize=(9, 9), layout="constrained")
    cells = figure.subplots(SIDE, len(columns), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for elite in elites:  # best first
        row = SIDE - 1 - np.searchsorted(edges[1:-1], elite.measures["entropy"], side="right")
        if not (axes := cells[row, columns.index(typology(elite))]).patches:
            Floorplans().artist().draw(elite, axes)
            axes.set_adjustable("datalim")
            axes.margins(0.05)
            axes.set_title(f"{elite.fitness:.2f}", size=9, pad=2)
    for axes, (bedrooms, bathrooms) in zip(cells[-1], columns, strict=True):
        axes.set_xlabel(f"{bedrooms:g} bed, {bathrooms:g} bath")
    for axes, low in zip(cells[::-1, 0], edges, strict=False):
        axes.set_ylabel(f"entropy from {low:.2f}")
    return figure
