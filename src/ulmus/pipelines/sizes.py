"""A candidate's length and price, and the map's axes for them."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ulmus.core.model import Cost
from ulmus.core.records import Individual, Measure

_SHORTEST = 128  # characters. Each further bin holds twice as many
_LENGTHS = [*(f"≤{_SHORTEST << step:,}" for step in range(7)), "more"]
_CHEAPEST = -2  # steps from the seed's price, of which two double it
_PRICES = [f"{2 ** (step / 2):.2g}×" for step in range(_CHEAPEST, 9)]
_NOTABLE = 0.75  # of another's length or price, below which a candidate is worth keeping beside it

MEASURES = {"characters": Measure.among(_LENGTHS), "price": Measure.among(_PRICES)}


class Size(NamedTuple):
    """The characters of all its prompts, and the mean tokens and dollars of one example."""

    length: int
    tokens: float
    dollars: float

    @classmethod
    def measured(cls, texts: Mapping[str, str], prices: Sequence[Cost]) -> "Size":
        tokens, dollars, _ = map(fmean, zip(*prices, strict=True))
        return cls(sum(map(len, texts.values())), tokens, dollars)

    @classmethod
    def of(cls, one: Individual) -> "Size":
        return cls(*one.data["size"])

    def times(self, other: "Size") -> float:
        """Its price as a multiple of the other's: in dollars, or else in tokens, or else in characters."""
        pairs = (
            (self.dollars, other.dollars),
            (self.tokens, other.tokens),
            (self.length + 1, other.length + 1),
        )
        return next(ours / theirs for ours, theirs in pairs if ours and theirs)

    def undercuts(self, other: "Size") -> bool:
        return self.length < _NOTABLE * other.length or self.times(other) < _NOTABLE

    def measures(self, seed: "Size") -> dict[str, float]:
        length = math.ceil(math.log2(max(1, self.length / _SHORTEST)))
        price = round(2 * math.log2(self.times(seed))) - _CHEAPEST
        return {"characters": min(length, len(_LENGTHS) - 1), "price": max(0, min(price, len(_PRICES) - 1))}
