"""The small steps of a Llama-style network, in float32."""

import math

import numpy as np
from numba import njit

from ulmus.models.embedded.native.products import Floats
from ulmus.models.embedded.native.vectors import (
    LANES,
    add,
    divide,
    exp,
    load,
    multiply,
    splat,
    store,
    subtract,
)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def normalise(x: Floats, gain: Floats, epsilon: float, out: Floats) -> None:
    for row in range(len(x)):
        squares = np.float32(0)
        for k in range(x.shape[1]):
            squares += x[row, k] * x[row, k]
        scale = np.float32(1 / math.sqrt(squares / x.shape[1] + epsilon))
        for k in range(x.shape[1]):
            out[row, k] = x[row, k] * scale * gain[k]


@njit(cache=True, nogil=True)
def rotate(qkv: Floats, bias: Floats, turns: Floats, heads: int) -> None:
    """Give queries and keys their positions, and scale the queries. `heads` counts those of keys."""
    count, channels = turns.shape
    half, width = channels // 2, qkv.shape[1]
    queries = width - 2 * heads * channels
    for token in range(count):
        at = token * width
        for k in range(0, width, LANES):
            store(qkv, at + k, add(load(qkv, at + k), load(bias, k)))
        for start in range(0, queries + heads * channels, channels):
            scale = splat(1 / math.sqrt(channels) if start < queries else 1)
            for k in range(0, half, LANES):
                cos, sin = load(turns, token * channels + k), load(turns, token * channels + half + k)
                a, b = load(qkv, at + start + k), load(qkv, at + start + half + k)
                store(qkv, at + start + k, multiply(scale, subtract(multiply(a, cos), multiply(b, sin))))
                store(qkv, at + start + half + k, multiply(scale, add(multiply(b, cos), multiply(a, sin))))


@njit(cache=True, nogil=True)
def gate(both: Floats, out: Floats) -> None:
    """SwiGLU: the first half of each row gates the second."""
    count, width = out.shape
    for row in range(count):
        for k in range(0, width, LANES):
            opening, value = load(both, 2 * row * width + k), load(both, (2 * row + 1) * width + k)
            opened = divide(opening, add(splat(1), exp(subtract(splat(0), opening))))
            store(out, row * width + k, multiply(opened, value))
