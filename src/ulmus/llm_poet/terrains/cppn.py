"""A compositional pattern-producing network (Stanley 2007) that draws a terrain, and grows as NEAT's do."""

import math
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from random import Random

from pydantic import BaseModel

from ulmus.llm_poet.terrains.stretches import Stretch, columns_in, draw
from ulmus.llm_poet.terrains.terrain import START, Terrain

_ACTIVATIONS: dict[str, Callable[[float], float]] = {
    "sine": math.sin,
    "tanh": math.tanh,
    "bell": lambda x: math.exp(-x * x),
    "abs": abs,
}
# The first nodes. A stretch's place and its number give the network one slow wave and one fast.
_BIAS, _PLACE, _NUMBER, _STEP, _WIDTH, _SOFT, _GAP = range(7)
_INPUTS, _OUTPUTS = range(3), range(3, 7)
_MOST_WEIGHT = 8.0


class Cppn(BaseModel):
    """A network of hidden nodes and weighted links. With no links, it draws level ground."""

    hidden: list[str] = []  # the activation of each node after the first seven
    links: list[tuple[int, int, float]] = []  # from, to and weight

    def draw(self, width: int) -> Terrain:
        stretches: list[Stretch] = []
        number, gap = 0, False
        while (done := columns_in(stretches)) < width - START:
            values = self._values([1.0, 4 * done / width - 2, math.sin(1.7 * number)])
            step, length = round(2.4 * values[_STEP]), round(5 + 3.4 * values[_WIDTH])
            if gap := values[_GAP] > 0.5 and not gap and number > 0:
                stretches.append(("hole", round(4 * values[_GAP]) - 1))
            else:
                stretches += [("wall" if step > 0 else "drop", abs(step))] * bool(step)
                stretches.append(("soft" if values[_SOFT] > 0.5 else "flat", length))
            number += 1
        return draw(stretches, width)

    def mutated(self, rng: Random) -> "Cppn":
        hidden = list(self.hidden)
        links = [
            (a, b, max(-_MOST_WEIGHT, min(weight + rng.gauss(0, 0.3) * (rng.random() < 0.6), _MOST_WEIGHT)))
            for a, b, weight in self.links
        ]
        if not links:  # NEAT's least network
            links = [(a, b, rng.gauss(0, 0.25)) for a in _INPUTS for b in _OUTPUTS]
        if rng.random() < 0.3:  # a node splits a link
            (a, b, weight), node = links.pop(rng.randrange(len(links))), _OUTPUTS.stop + len(hidden)
            hidden.append(rng.choice(list(_ACTIVATIONS)))
            links += [(a, node, rng.gauss(0, 2)), (node, b, weight)]
        if rng.random() < 0.5:
            inner = range(_OUTPUTS.stop, _OUTPUTS.stop + len(hidden))
            links.append((rng.choice([*_INPUTS, *inner]), rng.choice([*_OUTPUTS, *inner]), rng.gauss(0, 0.6)))
        child = Cppn(hidden=hidden, links=links)
        try:
            child._order()
        except CycleError:
            child.links.pop()
        return child

    def _order(self) -> list[int]:
        sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(_OUTPUTS, ()))
        for a, b, _ in self.links:
            sorter.add(b, a)
        return [node for node in sorter.static_order() if node not in _INPUTS]

    def _values(self, inputs: list[float]) -> dict[int, float]:
        values = dict(enumerate(inputs))
        for node in self._order():
            name = "tanh" if node in _OUTPUTS else self.hidden[node - _OUTPUTS.stop]
            values[node] = _ACTIVATIONS[name](
                sum(values[a] * weight for a, b, weight in self.links if b == node)
            )
        return values
