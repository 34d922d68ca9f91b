"""Draw the fixed terrains of `ulmus bench poet`. Another set would make earlier scores incomparable."""

from collections.abc import Callable, Iterator
from random import Random

from ulmus.llm_poet.one_terrain import draw_terrain
from ulmus.llm_poet.terrains.sketches import Plan
from ulmus.llm_poet.terrains.stretches import describe, written
from ulmus.llm_poet.terrains.terrain import WIDTH, Terrain
from ulmus.llm_poet.unseen.controls import random_cppn
from ulmus.models import kept_loaded
from ulmus.report.meter import Meter

EACH = 16


def held_out(rng: Random) -> Plan:
    """A combination of features that neither the terrain model nor the control has trained on."""
    while not (plan := Plan.random(rng)).held_out:
        pass
    return plan


MAKERS: dict[str, Callable[[Random], Terrain]] = {
    "llm": lambda rng: draw_terrain(
        held_out(rng).caption(rng), WIDTH, rng.getrandbits(31), {}, None, Meter(shown=False)
    ),
    "cppn": lambda rng: Terrain(random_cppn(WIDTH, rng)),
    "code": lambda rng: held_out(rng).draw(WIDTH, rng),
}


def lines(source: str) -> Iterator[str]:
    """Every terrain that is drawn is taken, unless it is level or a repeat. No agent has a say."""
    rng, found = Random(f"unseen {source}"), dict[str, None]()
    while len(found) < EACH:
        stretches = describe(MAKERS[source](rng))
        if {word for word, _ in stretches} != {"flat"}:
            found[written(stretches)] = None
    return (f"{source} {number}:{line}" for number, line in enumerate(found, 1))


if __name__ == "__main__":
    with kept_loaded():
        print(*(line for source in MAKERS for line in lines(source)), sep="\n")
