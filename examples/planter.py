"""Design a planter that holds the most soil for its clay, in every height and width.

ulmus run examples/planter.py --operator jitter --budget 3000
ulmus report runs/planter --picture planters.png
"""

import itertools
import math

import ulmus

description = (
    "planter() returns the height and the radii from the base to the rim, in cm. "
    "It has to hold 5 litres, with as little clay as possible."
)
seeds = [
    """
def planter():
    height = 30.0
    radii = [10.0, 10.0, 10.0, 10.0, 10.0]
    return height, radii
"""
]
measures = {"height": (5, 65), "width": (10, 70)}


def score(program: ulmus.Program) -> ulmus.Score:
    height, radii = program.call("planter")
    if not (5 <= height <= 65 and len(radii) > 1 and all(4 <= radius <= 35 for radius in radii)):
        raise ulmus.CandidateError("the height must be 5 to 65 cm, and two or more radii 4 to 35 cm")
    rise, rings = height / (len(radii) - 1), list(itertools.pairwise(radii))
    soil = sum(math.pi * rise * (a * a + a * b + b * b) / 3 for a, b in rings)
    clay = math.pi * (radii[0] ** 2 + sum((a + b) * math.hypot(rise, a - b) for a, b in rings))
    if soil < 5000:
        raise ulmus.CandidateError(f"it holds only {soil / 1000:.1f} litres")
    return ulmus.Score(
        soil ** (2 / 3) / clay,  # the same at any size, so that only the shape counts
        measures={"height": height, "width": 2 * max(radii)},
        data={"radii": radii, "litres": soil / 1000},
    )
