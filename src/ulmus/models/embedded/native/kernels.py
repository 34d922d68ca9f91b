"""Attention and the small steps of a Llama-style network, in float32.

Each sum is taken in one fixed order, so a token's result does not depend on the number of threads.
"""

import math

import numpy as np
from numba import njit, prange

from ulmus.models.embedded.native.products import TILE, Floats, add_products, aligned, six
from ulmus.models.embedded.native.vectors import (
    LANES,
    WIDE,
    add,
    add_product,
    divide,
    exp,
    load,
    load_wide,
    maximum,
    multiply,
    prefetch,
    splat,
    store,
    subtract,
)
from ulmus.models.embedded.pieces import Indices

_BLOCK = 24  # slots whose values stay in the first-level cache together


@njit(cache=True, nogil=True)
def _attend_group(
    qkv: Floats, pool: Floats, out: Floats, head: int, begin: int, end: int, slots: Indices, mask: Floats
) -> None:
    """One key head for one group. Each lane is one query head of one token. Slots are a multiple of TILE."""
    _, heads, size, channels = pool.shape
    repeats = out.shape[1] // channels // heads
    lanes = (end - begin) * repeats
    queries = aligned(channels * LANES)
    queries[:] = 0
    for lane in range(lanes):
        token, start = begin + lane // repeats, (head * repeats + lane % repeats) * channels
        for k in range(channels):
            queries[k * LANES + lane] = qkv[token, start + k]

    keys = (slots + head * size) * channels
    to_values = heads * size * channels
    weights = aligned(len(slots) * LANES)
    top = splat(-1e30)
    for s in range(0, len(slots), TILE):
        rows = keys[s], keys[s + 1], keys[s + 2], keys[s + 3], keys[s + 4], keys[s + 5]
        sums = six(splat(0))
        for k in range(0, channels, LANES):
            for later in range(s + 3 * TILE, min(s + 4 * TILE, len(slots))):
                prefetch(pool, keys[np.uint64(later)] + k)
            for channel in range(LANES):
                sums = add_products(sums, pool, rows, k + channel, load(queries, (k + channel) * LANES))
        for i in range(TILE):
            score = add(sums[i], load(mask, (s + i) * LANES))
            store(weights, (s + i) * LANES, score)
            top = maximum(top, score)

    total = splat(1e-30)  # unused lanes see nothing
    for s in range(len(slots)):
        weight = exp(subtract(load(weights, s * LANES), top))
        store(weights, s * LANES, weight)
        total = add(total, weight)
    totals = np.empty(LANES, np.float32)
    store(totals, 0, total)

    mixed, rounds = aligned(LANES * channels), -(-lanes // 4)
    mixed[:] = 0
    for block in range(0, len(slots), _BLOCK):
        for k in range(0, channels, WIDE):
            for first in range(0, lanes, 4):
                for later in range(block + _BLOCK + first // 4, min(block + 2 * _BLOCK, len(slots)), rounds):
                    for line in range(0, WIDE, LANES):
                        prefetch(pool, keys[np.uint64(later)] + to_values + k + line)
                to = first * channels + k
                a, b = load_wide(mixed, to), load_wide(mixed, to + channels)
                c, d = load_wide(mixed, to + 2 * channels), load_wide(mixed, to + 3 * channels)
                for s in range(block, min(block + _BLOCK, len(slots))):
                    value, at = load_wide(pool, keys[np.uint64(s)] + to_values + k), s * LANES + first
                    a, b = add_product(a, weights, at, value), add_product(b, weights, at + 1, value)
                    c, d = add_product(c, weights, at + 2, value), add_product(d, weights, at + 3, value)
                for i, vector in enumerate((a, b, c, d)):
                    store(mixed, to + i * channels, vector)
    for lane in range(lanes):
        token, start = begin + lane // repeats, (head * repeats + lane % repeats) * channels
        for k in range(0, channels, LANES):
            mean = divide(load(mixed, lane * channels + k), splat(totals[lane]))
            store(out, token * out.shape[1] + start + k, mean)


@njit(cache=True, nogil=True, parallel=True)
def attend(qkv: Floats, pool: Floats, out: Floats, bounds: Indices, slots: Indices, masks: Floats) -> None:
    """`bounds` has each group's first token and the start of its part of `slots` and `masks`."""
    count = len(bounds) - 1
    for task in prange(pool.shape[1] * count):
        head, group = int(np.int64(task) // count), np.int64(task) % count
        start, stop = bounds[group, 1], bounds[group + 1, 1]
        _attend_group(
            qkv, pool, out, head, bounds[group, 0], bounds[group + 1, 0], slots[start:stop], masks[start:stop]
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
def rotate_and_store(qkv: Floats, bias: Floats, turns: Floats, slots: Indices, pool: Floats) -> None:
    """Give queries and keys their positions, scale the queries, and put keys and values in the pool."""
    _, heads, size, channels = pool.shape
    half, width = channels // 2, qkv.shape[1]
    queries = width - 2 * heads * channels
    for token in range(len(slots)):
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
        for head in range(2 * heads):
            for k in range(0, channels, LANES):
                value = load(qkv, at + queries + head * channels + k)
                store(pool, (head * size + slots[token]) * channels + k, value)


@njit(cache=True, nogil=True)
def gate(both: Floats, out: Floats) -> None:
    """SwiGLU: the first half of each row gates the second."""
    count, width = out.shape
    for row in range(count):
        for k in range(0, width, LANES):
            opening, value = load(both, 2 * row * width + k), load(both, (2 * row + 1) * width + k)
            opened = divide(opening, add(splat(1), exp(subtract(splat(0), opening))))
            store(out, row * width + k, multiply(opened, value))
