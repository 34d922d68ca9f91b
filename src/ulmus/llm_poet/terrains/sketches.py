"""Terrains that code makes from a plan, each with a caption. The terrain model learns from these."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from typing import Self

from ulmus.llm_poet.terrains.stretches import Stretch, columns_in, describe, draw
from ulmus.llm_poet.terrains.terrain import START, Terrain

_Motif = Callable[[Callable[[int, int], int], int], list[Stretch]]  # of `randint` and a difficulty, 0 to 2

_DIFFICULTIES = (("an easy", "a simple", "a gentle"), ("a medium", "a moderate"), ("a hard", "a difficult"))
_NOUNS = "terrain", "course", "environment"
_MOST_FEATURES = 3
_HELD_OUT = 8  # one in so many combinations of features


def _slope(word: str, steps: int, run: int, pick: Callable[[int, int], int]) -> list[Stretch]:
    return [(word, pick(run, run + 1)) for _ in range(steps)]


def _mound(there: str, back: str, steps: int, run: int, pick: Callable[[int, int], int]) -> list[Stretch]:
    return _slope(there, steps, run, pick) + _slope(back, steps, run, pick)


@dataclass(frozen=True)
class _Feature:
    phrases: tuple[str, ...]
    motif: _Motif
    gap: tuple[int, int] | None  # columns of level ground after each; with None, there is only one


_FEATURES = {
    "holes": _Feature(
        ("a few holes", "some gaps", "a few pits"), lambda n, d: [("hole", n(1, 2) + d)], (12, 18)
    ),
    "many holes": _Feature(
        ("many holes", "lots of gaps", "many pits"), lambda n, d: [("hole", n(1, 2) + d // 2)], (3, 7)
    ),
    "hill": _Feature(
        ("a hill", "a low hill", "a mound"), lambda n, d: _mound("up", "down", 3, 5 - d, n), None
    ),
    "mountain": _Feature(
        ("a mountain", "a tall mountain", "a high peak"),
        lambda n, d: _mound("up", "down", n(7, 9), 3 - (d + 1) // 2, n),
        None,
    ),
    "valley": _Feature(
        ("a valley", "a dip", "a basin"), lambda n, d: _mound("down", "up", n(3, 4), 4 - d, n), None
    ),
    "rise": _Feature(
        ("stairs going up", "an uphill slope", "a climb"), lambda n, d: _slope("up", 2, 8 - 2 * d, n), (0, 0)
    ),
    "descent": _Feature(
        ("stairs going down", "a downhill slope", "a descent"),
        lambda n, d: _slope("down", 2, 8 - 2 * d, n),
        (0, 0),
    ),
    "bumps": _Feature(
        ("many bumps", "rough ground", "uneven ground"),
        lambda n, d: _mound("up", "down", 1, 4 - d, n),
        (0, 0),
    ),
    "soft": _Feature(("soft ground", "mud", "soft patches"), lambda n, d: [("soft", n(6, 9))], (1, 3)),
    "bridges": _Feature(("soft bridges", "bridges"), lambda n, d: [("bridge", n(4, 7) + d)], (4, 9)),
    "walls": _Feature(
        ("walls", "barriers", "some walls"),
        lambda n, d: [("wall", d + 1), ("flat", n(1, 2)), ("drop", d + 1)],
        (7, 12),
    ),
    "cliff": _Feature(
        ("a cliff", "a sudden drop"), lambda n, d: [("drop", n(3, 4) + 2 * d), ("flat", n(5, 9))], None
    ),
    "platforms": _Feature(
        ("floating platforms", "islands in the air"),
        lambda n, d: [("hole", 1 + d), ("float", n(5, 8) - d), ("hole", 1 + d)],
        (4, 8),
    ),
    "tunnel": _Feature(
        ("a tunnel", "a low ceiling"), lambda n, d: [("roof", 7 - d), ("flat", 9)] * n(2, 3), None
    ),
    "overhang": _Feature(
        ("overhangs", "ledges overhead"), lambda n, d: [("roof", n(7, 8) - d), ("flat", n(3, 5))], (6, 12)
    ),
}


@dataclass(frozen=True)
class Plan:
    difficulty: int = 0
    features: tuple[str, ...] = ()

    @classmethod
    def random(cls, rng: Random) -> Self:
        [count] = rng.choices(range(_MOST_FEATURES + 1), (1, 12, 12, 4))
        return cls(rng.randrange(len(_DIFFICULTIES)), tuple(rng.sample(list(_FEATURES), count)))

    @property
    def held_out(self) -> bool:
        return len(self.features) > 1 and zlib.crc32(repr(sorted(self.features)).encode()) % _HELD_OUT == 0

    def mutated(self, rng: Random) -> Self:
        """A plan with one feature added or changed, or with another difficulty."""
        if self.features and rng.random() < 0.25:
            return replace(self, difficulty=(self.difficulty + rng.randint(1, 2)) % len(_DIFFICULTIES))
        kept = list(self.features)
        if len(kept) == _MOST_FEATURES or (kept and rng.random() < 0.4):
            kept.remove(rng.choice(kept))
        return replace(
            self, features=(*kept, rng.choice([one for one in _FEATURES if one not in self.features]))
        )

    def caption(self, rng: Random) -> str:
        *others, last = [rng.choice(_FEATURES[name].phrases) for name in self.features] or ["flat ground"]
        shape = f"{', '.join(others)} and {last}" if others else last
        if self.difficulty == 1 and rng.random() < 0.6:  # as people type it
            return shape
        return f"{rng.choice(_DIFFICULTIES[self.difficulty])} {rng.choice(_NOUNS)} with {shape}"

    def draw(self, width: int, rng: Random) -> Terrain:
        """Draw the features in their order, and fill the rest with those that repeat."""
        features = [_FEATURES[name] for name in self.features]
        stretches: list[Stretch] = [("flat", rng.randint(1, 5))]
        for feature in (*features, *[one for one in features if one.gap] * width):
            if columns_in(stretches) >= width - START:
                break
            stretches += feature.motif(rng.randint, self.difficulty)
            stretches.append(("flat", rng.randint(*feature.gap or (2, 5))))
        return draw(stretches, width)


@dataclass(frozen=True)
class Sketch:
    caption: str
    terrain: Terrain
    held_out: bool = False

    @property
    def stretches(self) -> list[Stretch]:
        return describe(self.terrain)


def sketches(rng: Random) -> Iterator[Sketch]:
    """Make captioned terrains without end, most often of the usual width."""
    for width in cycle((100, 60, 100, 40, 80)):
        plan = Plan.random(rng)
        yield Sketch(plan.caption(rng), plan.draw(width, rng), plan.held_out)
