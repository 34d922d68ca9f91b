"""The plans and descriptions that a run starts from, and the rooms that a description asks for."""

import re
from collections.abc import Sequence
from random import Random

from ulmus.domains.floorplans.plan import MAX_ROOMS, Room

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
_MENTION = re.compile(f"(?s)(.*?)({'|'.join(KINDS).replace('_', ' ')})(s?)")
_VERBS = {
    **dict.fromkeys(("add", "another", "more", "extra", "second", "third"), "add"),
    **dict.fromkeys(("remove", "drop", "delete", "without", "fewer", "less", "rid"), "remove"),
}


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


def revised(rooms: Sequence[Room], instruction: str, rng: Random) -> tuple[tuple[Room, ...], list[str]]:
    """The rooms to keep and the kinds to draw, by the words before each kind that the instruction names."""
    kept, new, verb = list(rooms), [], ""
    for before, name, plural in _MENTION.findall(instruction.lower()):
        kind, words = name.replace(" ", "_"), re.findall(r"\w+", before)
        verb = next(
            (_VERBS[word] for word in reversed(words) if word in _VERBS), verb if "and" in words else ""
        )
        number = next((n for word in reversed(words[-3:]) if (n := _number(word)) is not None), None)
        present = [room for room in kept if room.kind == kind]
        going = coming = min(len(present), len(present) if plural else 1)  # drawn again
        if verb == "add" or (number is None and not verb and not present):
            going, coming = 0, number or 1
        elif verb == "remove":
            going, coming = min(len(present), number or (1 if "fewer" in words else going)), 0
        elif number is not None:
            going, coming = max(0, len(present) - number), max(0, number - len(present))
        for room in rng.sample(present, going):
            kept.remove(room)
        new += [kind] * coming
    return tuple(kept), new[: MAX_ROOMS - len(kept)]


def _number(word: str) -> int | None:
    return _NUMBERS.index(word) if word in _NUMBERS else int(word) if re.fullmatch("[0-9]", word) else None


def _count(description: str, kind: str) -> int | None:
    found = re.search(rf"\b(\d|{'|'.join(_NUMBERS)})[ -]{kind}", description.lower())
    return _number(found[1]) if found else None
