"""Drawing one token from logits."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import UlmusError
from ulmus.models.embedded.native.softmax import BLOCK, weigh

Logits = NDArray[np.float32]


def log_probability(logits: Logits, token: int) -> float:
    top = _highest(logits)
    return float(logits[token] - top - np.log(np.exp(logits - top).sum()))


def sample(logits: Logits, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    top = _highest(logits)
    if temperature == 0:
        return int(logits.argmax())
    weights, sums = weigh(logits, float(top), temperature)
    token = _draw(weights, sums, rng)
    # A token is in the nucleus if the heavier ones do not fill it. Drawing until one is saves a sort.
    if top_p < 1 and weights[token] < 1:
        room = top_p * sums.sum()
        while (heavier := weights * (weights > weights[token])).any() and heavier.sum() >= room:
            token = _draw(weights := heavier, heavier.reshape(-1, BLOCK).sum(1), rng)
    return token


def sample_allowed(
    logits: Logits, temperature: float, allowed: Callable[[int], bool], rng: np.random.Generator
) -> int | None:
    """A draw from the distribution restricted to the allowed tokens, of which only a few are tested.

    If a plain draw is refused, the first allowed token in the order of the logits plus Gumbel noise is taken.
    Each of the two has exactly the restricted distribution.
    """
    token = sample(logits, temperature, 1.0, rng)
    if allowed(token):
        return token
    keys = logits + np.float32(temperature) * -np.log(
        rng.standard_exponential(len(logits), np.float32) + 1e-30
    )
    return next(filter(allowed, _descending(keys)), None)


def _highest(logits: Logits) -> np.float32:
    top: np.float32 = logits.max()
    if not math.isfinite(top):
        raise UlmusError(
            "The model's output is not finite: its weights are damaged, or overflow their number type. "
            "Try --dtype bfloat16 or float32, or use another model."
        )
    return top


def _draw(weights: Logits, sums: Logits, rng: np.random.Generator) -> int:
    """First a block by its sum and then a token, since a running sum over a whole vocabulary is slow."""
    start = BLOCK * _pick(sums, rng)
    return start + _pick(weights[start : start + BLOCK], rng)


def _pick(weights: Logits, rng: np.random.Generator) -> int:
    running = weights.astype(np.float64).cumsum()
    return int(running.searchsorted(rng.random() * running[-1], side="right"))


def _descending(keys: NDArray[np.floating]) -> Iterator[int]:
    high, top = np.inf, keys.max()
    for low in (top - 4, top - 8, top - 16, -np.inf):
        band = np.flatnonzero((keys >= low) & (keys < high))
        yield from band[np.argsort(-keys[band], kind="stable")].tolist()
        high = low
