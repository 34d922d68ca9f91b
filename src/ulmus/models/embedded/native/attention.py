"""Attention on a CPU. Each sum is taken in one order, so no result depends on the number of threads.

A lane is one query head of one token. If the pool is seen as int32, a head is rounded to pairs of whole
numbers, of a channel from each of its halves, and counts in a unit of its own. That halves the products, and
the memory that is read: a value then lies right behind its key.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange

from ulmus.models.embedded.native.products import LENGTH, TILE, Floats, Panels, add_products, aligned, six
from ulmus.models.embedded.native.vectors import (
    LANES,
    WIDE,
    add,
    add_product,
    as_floats,
    divide,
    exp,
    firsts,
    holds_floats,
    load,
    load_wide,
    maximum,
    multiply,
    pair,
    prefetch,
    seconds,
    splat,
    splat_wide,
    store,
    subtract,
)
from ulmus.models.embedded.pieces import Indices

_BLOCK = 48  # slots whose values stay in the first-level cache together


@njit(inline="always")
def _layout(pool: Panels) -> tuple[int, int]:
    """How long a head is, and how far a value is from its key."""
    _, heads, size, channels = pool.shape
    return (channels, heads * size * channels) if holds_floats(pool) else (channels // 2, channels // 2)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _put(head: Floats, to: Panels, at: int) -> Any:
    """Copy it, or round it. Gives its unit."""
    if holds_floats(to):
        for k in range(0, len(head), LANES):
            store(to, at + k, load(head, k))
        return np.float32(1)
    squares, half = np.float32(1e-30), len(head) // 2
    for k in range(len(head)):
        squares += head[k] * head[k]
    unit = np.float32(math.sqrt(squares) / LENGTH)
    for k in range(0, half, LANES):
        store(to, at + k, pair(load(head, k), load(head, half + k), splat(1 / unit)))
    return unit


@njit(cache=True, nogil=True)
def remember(qkv: Floats, slots: Indices, pool: Panels, units: Floats) -> None:
    """Put keys and values in the pool. `units` is by head, slot, and key or value."""
    _, heads, size, channels = pool.shape
    for token, slot in enumerate(slots):
        for head in range(heads):
            for side in range(2):
                start = qkv.shape[1] - ((2 - side) * heads - head) * channels
                at = (head * size + slot) * channels + side * _layout(pool)[1]
                units[head, slot, side] = _put(qkv[token, start : start + channels], pool, at)


@njit(inline="always")
def _scores(queries: Panels, pool: Panels, keys: Indices, units: Floats, mask: Floats, out: Floats) -> Any:
    """Gives the highest in each lane. The queries' units are in a row after them."""
    depth, top = _layout(pool)[0], splat(-1e30)
    for s in range(0, len(keys), TILE):
        rows = keys[s], keys[s + 1], keys[s + 2], keys[s + 3], keys[s + 4], keys[s + 5]
        sums = six(splat(0))
        for k in range(0, depth, LANES):
            for later in range(s + 3 * TILE, min(s + 4 * TILE, len(keys))):
                prefetch(pool, keys[np.uint64(later)] + k)
                prefetch(pool, keys[np.uint64(later)] + k + _layout(pool)[1])
            for channel in range(LANES):
                sums = add_products(sums, pool, rows, k + channel, load(queries, (k + channel) * LANES))
        for i in range(TILE):
            score = multiply(
                sums[i] if holds_floats(pool) else as_floats(sums[i]), load(queries, depth * LANES)
            )
            score = add_product(load(mask, (s + i) * LANES), units, 2 * (s + i), score)
            store(out, (s + i) * LANES, score)
            top = maximum(top, score)
    return top


@njit(inline="always")
def _gather(pool: Panels, values: Indices, shares: Panels, panel: Floats) -> Any:
    """A block's values side by side. If rounded, its slots go in pairs. Gives the unit of their shares."""
    channels, half, mass = pool.shape[3], pool.shape[3] // 2, splat(1e-30)
    if holds_floats(pool):
        for s in range(len(values)):
            for k in range(0, channels, LANES):
                store(panel, s * channels + k, load(pool, values[s] + k))
        return splat(1)
    for s in range(len(values)):
        mass = add(mass, load(shares, s * LANES))
    scale = divide(splat(LENGTH), mass)  # rounding at most doubles their sum, so no total overflows
    for row in range(len(values) // 2):
        s = 2 * row
        store(shares, row * LANES, pair(load(shares, s * LANES), load(shares, (s + 1) * LANES), scale))
        for k in range(0, half, LANES):
            one, other = load(pool, values[s] + k), load(pool, values[s + 1] + k)
            store(panel, row * channels + k, firsts(one, other))
            store(panel, row * channels + half + k, seconds(one, other))
    return divide(splat(1), scale)


@njit(inline="always")
def _mix(weights: Panels, pool: Panels, values: Indices, lanes: int) -> Any:
    """The weighted sum of the values, for each lane."""
    channels, exact = pool.shape[3], holds_floats(pool)
    mixed, panel, units = aligned(LANES * channels), aligned(_BLOCK * channels), aligned(LANES)
    mixed[:] = 0
    for start in range(0, len(values), _BLOCK):
        block, shares = values[start : start + _BLOCK], weights[start * LANES :]
        store(units, 0, _gather(pool, block, shares, panel))
        for first in range(0, lanes, 4):
            for k in range(0, channels, WIDE):
                a = b = c = d = splat_wide(0)
                for row in range(len(block) if exact else len(block) // 2):
                    value, at = load_wide(panel, row * channels + k), row * LANES + first
                    a, b = add_product(a, shares, at, value), add_product(b, shares, at + 1, value)
                    c, d = add_product(c, shares, at + 2, value), add_product(d, shares, at + 3, value)
                for i, total in enumerate((a, b, c, d)):
                    to, more = (first + i) * channels + k, total if exact else as_floats(total)
                    store(mixed, to, add_product(load_wide(mixed, to), units, first + i, more))
    return mixed


@njit(cache=True, nogil=True)
def _attend_group(
    qkv: Floats, pool: Panels, units: Floats, out: Floats, head: int, slots: Indices, mask: Floats
) -> None:
    """One key head for one group of tokens. Slots are a multiple of TILE."""
    _, heads, size, channels = pool.shape
    repeats, (depth, to_values) = out.shape[1] // channels // heads, _layout(pool)
    lanes = len(qkv) * repeats
    queries, query = aligned((depth + 1) * LANES), np.empty(channels, np.float32)
    queries[:] = 0
    for lane in range(lanes):
        token, start = lane // repeats, (head * repeats + lane % repeats) * channels
        queries[depth * LANES + lane] = _put(qkv[token, start : start + channels], query.view(pool.dtype), 0)
        for k in range(depth):
            queries[k * LANES + lane] = query[k]

    keys, seen = np.empty_like(slots), np.empty((len(slots), 2), np.float32)
    for s, slot in enumerate(slots):
        keys[s], seen[s, 0], seen[s, 1] = (
            (head * size + slot) * channels,
            units[head, slot, 0],
            units[head, slot, 1],
        )
    weights = aligned(len(slots) * LANES)
    top = _scores(queries, pool, keys, seen, mask, weights)
    total = splat(1e-30)  # unused lanes see nothing
    for s in range(len(slots)):
        weight = exp(subtract(load(weights, s * LANES), top))
        store(weights, s * LANES, multiply(weight, splat(seen[s, 1])))
        total = add(total, weight)
    totals = np.empty(LANES, np.float32)
    store(totals, 0, total)

    mixed = _mix(weights.view(pool.dtype), pool, keys + to_values, lanes)
    for lane in range(lanes):
        token, start = lane // repeats, (head * repeats + lane % repeats) * channels
        for k in range(0, channels, LANES):
            mean = divide(load(mixed, lane * channels + k), splat(totals[lane]))
            store(out, token * out.shape[1] + start + k, mean)


@njit(cache=True, nogil=True, parallel=True)
def attend(
    qkv: Floats, pool: Panels, units: Floats, out: Floats, bounds: Indices, slots: Indices, masks: Floats
) -> None:
    """`bounds` has each group's first token and the start of its part of `slots` and `masks`."""
    count = len(bounds) - 1
    for task in prange(pool.shape[1] * count):
        head, group = int(np.int64(task) // count), np.int64(task) % count
        begin, end, start, stop = (
            bounds[group, 0],
            bounds[group + 1, 0],
            bounds[group, 1],
            bounds[group + 1, 1],
        )
        _attend_group(qkv[begin:end], pool, units, out[begin:end], head, slots[start:stop], masks[start:stop])
