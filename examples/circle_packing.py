"""Pack 26 circles in the unit square so that their radii add up to the most. The record is about 2.636.

ulmus run examples/circle_packing.py
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle

import ulmus

description = (
    "centres() returns 26 points in the unit square, spread out so that large circles fit around them."
)
measures = {"spread": (0.2, 0.4), "largest radius": (0.05, 0.25)}
seeds = [
    """
import math

def centres():
    points = [(0.5, 0.5)]
    points += ring(8, 0.12, 0.0)
    points += ring(13, 0.28, 0.1)
    points += [(0.08, 0.08), (0.08, 0.92)]
    points += [(0.92, 0.08), (0.92, 0.92)]
    return points

def ring(count, radius, turn):
    angles = [turn + math.tau * k / count for k in range(count)]
    return [(0.5 + radius * math.cos(a), 0.5 + radius * math.sin(a)) for a in angles]
"""
]


def score(program: ulmus.Program) -> ulmus.Score:
    centres = np.array(program.call("centres"), dtype=float)
    if centres.shape != (26, 2) or not ((centres > 0) & (centres < 1)).all():
        raise ulmus.CandidateError("centres() must return 26 points inside the unit square")
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) + np.diag(np.full(26, np.inf))
    walls = np.minimum(centres, 1 - centres).min(axis=1)
    radii = np.minimum(walls, gaps.min(axis=1) / 2)
    for k in range(26):  # each circle grows into what room is left
        radii[k] = min(walls[k], (gaps[k] - radii).min())
    measured = {"spread": centres.std(), "largest radius": radii.max()}
    return ulmus.Score(radii.sum(), measured, data=np.column_stack([centres, radii]))


def draw(individual: ulmus.Individual, axes: Axes) -> None:
    axes.add_patch(Rectangle((0, 0), 1, 1, facecolor="white", edgecolor="grey"))
    for x, y, radius in individual.data:
        axes.add_patch(Circle((x, y), radius, facecolor="teal", edgecolor="white", linewidth=0.5))
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
