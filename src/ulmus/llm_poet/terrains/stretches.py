"""A terrain as a list of stretches, such as `flat6 up3 hole2`. A model writes that in few tokens."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from ulmus.core.errors import CandidateError
from ulmus.llm_poet.terrains.terrain import (
    EMPTY,
    HARD,
    HEIGHT,
    SOFT,
    START,
    WIDEST,
    Cells,
    Terrain,
    level,
    mended,
    read_rows,
)

Stretch = tuple[str, int]

MEANINGS = {
    "flat": "N columns of hard ground",
    "soft": "N columns of soft ground",
    "hole": "N empty columns",
    "up": "one voxel higher, then N columns of hard ground",
    "down": "one voxel lower, then N columns of hard ground",
    "wall": "what follows is N voxels higher",
    "drop": "what follows is N voxels lower",
    "float": "a hard platform of N columns with nothing under it",
    "bridge": "a soft platform of N columns with nothing under it",
    "roof": "the next stretch has a roof, N voxels above it",
}
PATTERN = f"(?: (?:{'|'.join(MEANINGS)})[1-9])+"

_STRETCH = re.compile(rf"\b({'|'.join(MEANINGS)})[ :=(]{{0,2}}([0-9]{{1,3}})\b", re.IGNORECASE | re.ASCII)
_WITHOUT_WIDTH = "wall", "drop", "roof"
_LOWEST = 2  # voxels of ground at the lowest point
_MOST = 4 * WIDEST  # stretches that are read


def written(stretches: Iterable[Stretch]) -> str:
    return "".join(f" {word}{number}" for word, number in stretches)


def columns_in(stretches: Iterable[Stretch]) -> int:
    return sum(number for word, number in stretches if word not in _WITHOUT_WIDTH)


def read(text: str, width: int) -> tuple[Terrain, dict[str, int]]:
    """A legal terrain from stretches or rows in any text, and the count of each kind of repair."""
    repairs: Counter[str] = Counter()
    stretches = stretches_in(text)
    try:
        cells = read_rows(text, repairs)
    except CandidateError:
        if not columns_in(stretches):
            raise
        cells = _drawn(stretches, width, repairs)
    return mended(cells, width, repairs), dict(+repairs)


def stretches_in(text: str) -> list[Stretch]:
    # A sentence can speak of "a drop 6 voxels deep".
    lines = [line for line in text.splitlines() if len(_STRETCH.findall(line)) > len(_words_beside(line))]
    return [
        (word.lower(), int(number)) for word, number in _STRETCH.findall("\n".join(lines) or text)[:_MOST]
    ]


def is_only_stretches(line: str) -> bool:
    return not _words_beside(line)


def _words_beside(line: str) -> list[str]:
    return re.findall("[a-zA-Z]+", _STRETCH.sub("", line))


def draw(stretches: Sequence[Stretch], width: int) -> Terrain:
    return read(written(stretches), width)[0]


def _drawn(stretches: Sequence[Stretch], width: int, repairs: Counter[str]) -> Cells:
    """Draw the stretches after the level start. Ground that would pass the top or bottom stays inside."""
    columns = [("flat", 0, 0)] * START
    height = low = high = roof = 0
    for word, number in stretches:
        if len(columns) >= width:
            repairs["size"] += columns_in([(word, number)])
            continue
        wanted = height + {"up": 1, "down": -1, "wall": number, "drop": -number}.get(word, 0)
        height = min(max(wanted, high - HEIGHT + _LOWEST), low + HEIGHT - _LOWEST)
        repairs["size"] += height != wanted
        if word == "roof":
            roof = number
        elif word not in _WITHOUT_WIDTH:
            columns += [(word, height, roof)] * number
            low, high, roof = min(low, height), max(high, height), 0
    cells = np.full((len(columns), HEIGHT), EMPTY)
    for column, (word, height, roof) in zip(cells, columns, strict=True):
        top = height - low + _LOWEST
        if word != "hole":
            column[top - 1 if word in ("float", "bridge") else 0 : top] = HARD
            column[top - 1] = SOFT if word in ("soft", "bridge") else HARD
        column[top + roof : top + roof + bool(roof)] = HARD
    return cells


def describe(terrain: Terrain) -> list[Stretch]:
    """The stretches after a terrain's start. Only a column's lowest surface and the next roof are kept."""
    cells = terrain.cells
    height = next(filter(None, map(level, cells[START - 1 :])), 0)
    stretches: list[Stretch] = []
    for (word, top, roof), run in groupby(map(_column, cells[START:])):
        rise, height = (top or height) - height, top or height
        is_step = word == "flat" and abs(rise) == 1
        stretches += [("wall" if rise > 0 else "drop", part) for part in _digits(abs(rise) * (not is_step))]
        for at, part in enumerate(_digits(len(list(run)))):
            stretches += [("roof", roof)] * bool(roof)
            stretches.append((("up" if rise > 0 else "down") if is_step and not at else word, part))
    return stretches


def _column(column: Cells) -> tuple[str, int, int]:
    if not (top := level(column)):
        return "hole", 0, 0
    words = ("float", "bridge") if column[0] == EMPTY else ("flat", "soft")
    return (
        words[bool(column[top - 1] == SOFT)],
        top,
        int((column[top : top + 10] != EMPTY).argmax() if top < len(column) else 0),
    )


def _digits(total: int) -> Iterator[int]:
    return (min(9, total - done) for done in range(0, total, 9))
