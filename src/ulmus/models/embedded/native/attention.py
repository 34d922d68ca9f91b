"""Attention on a CPU. A token's result has the same bits whichever tokens are computed with it.

That is because each sum runs over its slots in their order, and a slot that it cannot see adds exactly 0.

A lane is one query head of one token. If the pool is seen as int32, a head is rounded to pairs of whole
numbers, of a channel from each of its halves, and counts in a unit of its own. That halves the memory that is
used and read: a value then lies right behind its key.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ulmus.models.embedded.native.kernels import sum_of_squares
from ulmus.models.embedded.native.processor import LANES, WIDE
from ulmus.models.embedded.native.products import TILE, add_products, six
from ulmus.models.embedded.native.vectors import (
    Floats,
    add,
    add_product,
    as_floats,
    compiled,
    divide,
    exp,
    first_of_pairs,
    holds_floats,
    load,
    load_wide,
    maximum,
    multiply,
    pair,
    prefetch,
    second_of_pairs,
    splat,
    store,
    subtract,
)
from ulmus.models.embedded.pieces import Indices

_BLOCK = 48  # slots whose values stay in the first-level cache together
_LENGTH = 32767  # of a rounded head: then no entry overflows 16 bits, and no product of two heads 32
# LANES entries from here, added to LANES entries from there, let any run of lanes see a slot.
_STEPS = np.repeat(np.array([-np.inf, 0, -np.inf], np.float32), LANES)


class Heads(NamedTuple):
    """The pool. A place in it is for one key head of one layer in one slot."""

    entries: NDArray[Any]  # (key or value, place, channel)
    units: Floats  # (place, key or value)


class Columns(NamedTuple):
    """The slots that a group of tokens attends to, a multiple of TILE."""

    places: Indices  # for the first head of the first layer
    firsts: Indices  # the first lane that sees the slot
    stops: Indices  # the lane after the last


def spare_size(columns: int, channels: int) -> int:
    """How many floats `attend` needs to work in."""
    return (columns + 2) * LANES + (2 * LANES + _BLOCK + 1) * channels


@njit(inline="always")
def _layout(pool: NDArray[Any]) -> tuple[int, int]:
    """How long a head is, and how far a value is from its key."""
    _, places, channels = pool.shape
    return (channels, places * channels) if holds_floats(pool) else (channels // 2, channels // 2)


@compiled
def _put(head: Floats, to: NDArray[Any], at: int) -> Any:
    """Copy it, or round it. Gives its unit."""
    if holds_floats(to):
        for k in range(0, len(head), LANES):
            store(to, at + k, load(head, k))
        return np.float32(1)
    unit, half = np.float32(math.sqrt(sum_of_squares(head) + 1e-30) / _LENGTH), len(head) // 2
    for k in range(0, half, LANES):
        store(to, at + k, pair(load(head, k), load(head, half + k), splat(1 / unit)))
    return unit


@compiled
def remember(key: Floats, value: Floats, pool: Heads, place: int) -> None:
    pool.units[place, 0] = _put(key, pool.entries, place * len(key))
    pool.units[place, 1] = _put(value, pool.entries, place * len(key) + _layout(pool.entries)[1])


@compiled
def _scores(queries: Floats, pool: Heads, columns: Columns, offset: int, out: Floats) -> Any:
    """Gives the highest in each lane. The queries' units are in a row after them."""
    entries, places, top = pool.entries, columns.places, splat(-1e30)
    (depth, to_values), size = _layout(entries), entries.shape[2]
    for s in range(0, len(places), TILE):
        rows = (
            (places[s] + offset) * size,
            (places[s + 1] + offset) * size,
            (places[s + 2] + offset) * size,
            (places[s + 3] + offset) * size,
            (places[s + 4] + offset) * size,
            (places[s + 5] + offset) * size,
        )
        sums = six(splat(0))
        for k in range(0, depth, LANES):
            for later in range(s + 3 * TILE, min(s + 4 * TILE, len(places))):
                at = (places[np.uint64(later)] + offset) * size + k
                prefetch(entries, at)
                prefetch(entries, at + to_values)
            for channel in range(LANES):
                sums = add_products(sums, entries, rows, k + channel, load(queries, (k + channel) * LANES))
        for i in range(TILE):
            column = np.uint64(s + i)
            mask = add(
                load(_STEPS, LANES - columns.firsts[column]), load(_STEPS, 2 * LANES - columns.stops[column])
            )
            score = sums[i] if holds_floats(entries) else as_floats(sums[i])
            score = multiply(score, load(queries, depth * LANES))
            score = add_product(mask, pool.units, 2 * (places[column] + offset), score)
            store(out, (s + i) * LANES, score)
            top = maximum(top, score)
    return top


@compiled
def _mix(
    weights: Floats, pool: NDArray[Any], columns: Columns, offset: int, panel: Floats, out: Floats
) -> None:
    """The weighted sum of the values, for each lane. A block's values are first gathered in `panel`."""
    channels, (depth, to_values) = pool.shape[2], _layout(pool)
    for k in range(0, LANES * channels, LANES):
        store(out, k, splat(0))
    for start in range(0, len(columns.places), _BLOCK):
        count, first, stop = min(_BLOCK, len(columns.places) - start), LANES, 0
        for row in range(count):
            column = np.uint64(start + row)
            first, stop = min(first, columns.firsts[column]), max(stop, columns.stops[column])
            at = (columns.places[column] + offset) * channels + to_values
            for k in range(0, depth, LANES):
                value = load(pool, at + k)
                store(panel, row * channels + k, value if holds_floats(pool) else first_of_pairs(value))
                if not holds_floats(pool):
                    store(panel, row * channels + depth + k, second_of_pairs(value))
        for lane in range(first // 4 * 4, stop, 4):
            for k in range(0, channels, WIDE):
                to = lane * channels + k
                a, b = load_wide(out, to), load_wide(out, to + channels)
                c, d = load_wide(out, to + 2 * channels), load_wide(out, to + 3 * channels)
                for row in range(count):
                    value, at = load_wide(panel, row * channels + k), (start + row) * LANES + lane
                    a, b = add_product(a, weights, at, value), add_product(b, weights, at + 1, value)
                    c, d = add_product(c, weights, at + 2, value), add_product(d, weights, at + 3, value)
                for i, total in enumerate((a, b, c, d)):
                    store(out, to + i * channels, total)


@compiled
def attend(
    qkv: Floats,
    heads: tuple[int, int],
    pool: Heads,
    offset: int,
    columns: Columns,
    out: Floats,
    spare: Floats,
) -> None:
    """Attention of a group of tokens with one key head, whose places are `offset` past the columns' own.

    `heads` gives the first query head that shares the key head, and how many do.
    """
    (first, repeats), channels, depth = heads, pool.entries.shape[2], _layout(pool.entries)[0]
    lanes, cut = len(qkv) * repeats, (channels + 1) * LANES
    queries, mixed, spare = spare[:cut], spare[cut : 2 * cut], spare[2 * cut :]
    query, panel, weights = spare[:channels], spare[channels:], spare[(_BLOCK + 1) * channels :]
    for k in range(depth + 1):
        store(queries, k * LANES, splat(0))
    for lane in range(lanes):
        token, start = lane // repeats, (first + lane % repeats) * channels
        head = qkv[token, start : start + channels]
        queries[depth * LANES + lane] = _put(head, query.view(pool.entries.dtype), 0)
        for k in range(depth):
            queries[k * LANES + lane] = query[k]

    top, total = _scores(queries, pool, columns, offset, weights), splat(0)
    for s, place in enumerate(columns.places):
        weight = exp(subtract(load(weights, s * LANES), top))
        store(weights, s * LANES, multiply(weight, splat(pool.units[np.uint64(place + offset), 1])))
        total = add(total, weight)
    store(query, 0, total)

    _mix(weights, pool.entries, columns, offset, panel, mixed)
    for lane in range(lanes):
        token, start = lane // repeats, (first + lane % repeats) * channels
        for k in range(0, channels, LANES):
            mean = divide(load(mixed, lane * channels + k), splat(query[lane]))
            store(out, token * out.shape[1] + start + k, mean)
