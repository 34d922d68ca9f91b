"""Scores with enough digits to tell them apart."""

import itertools
import math
from collections.abc import Iterable

_MOST = 17  # that a float has


def digits_for(scores: Iterable[float | None], least: int = 5) -> int:
    """How many significant digits show the first two of each difference between a score and the next."""
    known = (score for score in scores if score is not None)
    sizes = ((max(abs(old), abs(new)), abs(new - old)) for old, new in itertools.pairwise(known))
    needed = (math.ceil(math.log10(size / gap)) + 2 for size, gap in sizes if 0 < gap < size)
    return min(_MOST, max([least, *needed]))


def apart(old: float, new: float) -> tuple[str, str]:
    digits = digits_for([old, new], 6)
    return f"{old:.{digits}g}", f"{new:.{digits}g}"


def written(value: float, digits: int = 5) -> str:
    """As a page shows a number: a large one has commas, and no exponent."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"
