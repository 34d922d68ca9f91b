"""The plans and descriptions that a run starts from, and the rooms that a description asks for."""

import re
from random import Random

KINDS = ("living_room", "kitchen", "bedroom", "bathroom", "corridor")

SEEDS = (
    "[prompt] a narrow house with one bedroom and one bathroom [layout] "
    "living_room: (40,60)(98,60)(98,110)(40,110), kitchen: (98,60)(134,60)(134,96)(98,96), "
    "bathroom: (134,60)(162,60)(162,88)(134,88), bedroom: (162,52)(212,52)(212,100)(162,100)",
    "[prompt] a house with two bedrooms along a corridor [layout] "
    "corridor: (112,50)(130,50)(130,170)(112,170), bedroom1: (64,50)(112,50)(112,94)(64,94), "
    "bedroom2: (130,126)(184,126)(184,170)(130,170), bathroom: (130,74)(158,74)(158,104)(130,104), "
    "living_room: (48,118)(112,118)(112,186)(48,186), kitchen: (66,186)(112,186)(112,220)(66,220)",
)

DESCRIPTIONS = (
    "a cabin with one bedroom and one bathroom",
    "a flat with two bedrooms and one bathroom",
    "a cottage with two bedrooms and two bathrooms",
    "a family home with three bedrooms and one bathroom",
    "a bungalow with three bedrooms and two bathrooms",
    "a guest house with three bedrooms and three bathrooms",
    "a farmhouse with four bedrooms and two bathrooms",
    "a villa with four bedrooms and four bathrooms",
    "a shared house with five bedrooms and three bathrooms",
    "a home of six rooms, where the kitchen opens on the living room",
    "a home of eight rooms around a corridor",
    "a small home whose bedroom is far from the kitchen",
)

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def kinds_for(description: str, rng: Random) -> list[str]:
    """The counts that it states are kept, and chance decides the rest. A small model cannot count."""
    bedrooms, bathrooms, total = (_count(description, kind) for kind in ("bedroom", "bathroom", "room"))
    if bedrooms is None:
        bedrooms = rng.randint(1, 3) if total is None else min(5, max(1, (total - 1) // 2))
    if bathrooms is None:
        bathrooms = (
            rng.randint(1, max(1, bedrooms)) if total is None else min(5, max(1, total - 3 - bedrooms))
        )
    kinds = ["living_room", "kitchen", *["bedroom"] * bedrooms, *["bathroom"] * bathrooms]
    kinds += ["corridor"] * (rng.randint(0, 1) if total is None else total - len(kinds))
    return rng.sample(kinds, len(kinds))


def _count(description: str, kind: str) -> int | None:
    found = re.search(rf"\b(\d|{'|'.join(_NUMBERS)})[ -]{kind}", description.lower())
    return None if found is None else int(found[1]) if found[1].isdigit() else _NUMBERS.index(found[1])
