"""Products of matrices on a CPU. A row's result depends on no other row, nor on the number of threads."""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from numba.extending import register_jitable
from numpy.typing import NDArray

from ulmus.models.embedded.native.vectors import (
    LANES,
    WIDE,
    add,
    add_product,
    as_floats,
    divide,
    load_wide,
    multiply,
    pair,
    prefetch,
    splat_wide,
    store,
)

Floats = NDArray[np.float32]
Panels = NDArray[Any]  # a matrix as (outputs / WIDE, inputs, WIDE), in float32 or bfloat16

TILE = 6  # rows at a time: their sums fill 12 registers, of 16 in AVX2
LENGTH = 32767  # of a rounded row or column: then no entry overflows 16 bits, and no product of two 32


@register_jitable
def aligned(size: int, dtype: Any = np.float32) -> Any:
    """An empty array that starts a cache line, since a vector that lies across two takes twice as long."""
    room = np.empty(size + 32, dtype)
    start = (64 - np.int64(room.ctypes.data) % 64) % 64 // room.itemsize
    return room[start : start + size]


@njit(inline="always")
def six(vector: Any) -> Any:
    return vector, vector, vector, vector, vector, vector


@njit(inline="always")
def add_products(sums: Any, x: Panels, rows: Any, k: int, column: Any) -> Any:
    """To each of six sums, entry k of its row of x times the column."""
    return (
        add_product(sums[0], x, rows[0] + k, column),
        add_product(sums[1], x, rows[1] + k, column),
        add_product(sums[2], x, rows[2] + k, column),
        add_product(sums[3], x, rows[3] + k, column),
        add_product(sums[4], x, rows[4] + k, column),
        add_product(sums[5], x, rows[5] + k, column),
    )


@njit(inline="always")
def _tile(x: Panels, row: int, panel: Panels, at: int, ahead: Any) -> Any:
    """The products of six rows of x with one panel. `ahead` says what to prefetch along the way."""
    sums, depth, (source, start, pace) = six(splat_wide(0)), x.shape[1], ahead
    r = row * depth
    rows = r, r + depth, r + 2 * depth, r + 3 * depth, r + 4 * depth, r + 5 * depth
    for k in range(0, depth, 2):
        for line in range(WIDE // LANES):
            prefetch(source, start + k * pace + line * pace)
        sums = add_products(sums, x, rows, k, load_wide(panel, at + k * WIDE))
        sums = add_products(sums, x, rows, k + 1, load_wide(panel, at + (k + 1) * WIDE))
    return sums


@njit(cache=True, nogil=True, parallel=True)
def linear(x: Floats, weights: Panels, out: Floats, accumulate: bool) -> None:
    """out = x @ weights, or out += that. The rows of x are a multiple of TILE."""
    count, depth = x.shape
    width = out.shape[1]
    pace = -(-WIDE * TILE // count)  # the next panel arrives from memory evenly, while this one is used
    for p in prange(len(weights)):
        at = np.int64(p) * depth * WIDE
        widen = weights.itemsize == 2 and count > 2 * TILE  # once, and not again for each tile
        wide = aligned(depth * WIDE)
        for k in range(0, depth * WIDE if widen else 0, WIDE):
            store(wide, k, load_wide(weights, at + k))
        for row in range(0, count, TILE):
            ahead = weights, at + depth * WIDE + row // TILE * depth * pace, pace
            sums = _tile(x, row, wide, 0, ahead) if widen else _tile(x, row, weights, at, ahead)
            for i in range(TILE):
                to = (row + i) * width + np.int64(p) * WIDE
                store(out, to, add(sums[i], load_wide(out, to)) if accumulate else sums[i])


@njit(cache=True, nogil=True)
def column_units(weights: Panels) -> Floats:
    count, depth, _ = weights.shape
    squares = np.empty(count * WIDE, np.float32)
    for p in range(count):
        total = splat_wide(1e-30)
        for k in range(depth):
            column = load_wide(weights, (p * depth + k) * WIDE)
            total = add(total, multiply(column, column))
        store(squares, p * WIDE, total)
    return (np.sqrt(squares) / LENGTH).astype(np.float32)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _rounded(x: Floats) -> tuple[NDArray[np.int32], Floats]:
    """Each row as pairs, and the unit in which they count."""
    whole, units = np.empty(x.shape, np.int16), np.empty(len(x), np.float32)
    for row in range(len(x)):
        squares = np.float32(1e-30)
        for k in range(x.shape[1]):
            squares += x[row, k] * x[row, k]
        units[row] = math.sqrt(squares) / LENGTH
        scale = np.float32(1) / units[row]
        for k in range(x.shape[1]):
            whole[row, k] = np.int32(np.rint(x[row, k] * scale))
    return whole.view(np.int32), units


@njit(cache=True, nogil=True, parallel=True)
def rounded_linear(x: Floats, weights: Panels, units: Floats, out: Floats, accumulate: bool) -> None:
    """`linear` in whole numbers of 16 bits, which x86 multiplies twice as fast. `units` are the columns'.

    A panel is rounded as it is needed, so the weights are in memory only once.
    """
    pairs, row_units = _rounded(x)
    count, depth = pairs.shape
    width, size = out.shape[1], 2 * depth * WIDE
    pace = -(-2 * WIDE * TILE // (count + TILE))
    for p in prange(len(weights)):
        at, unit = np.int64(p) * size, load_wide(units, np.int64(p) * WIDE)
        panel, scale = aligned(depth * WIDE), divide(splat_wide(1), unit)
        for k in range(depth):
            for line in range(WIDE // LANES):
                prefetch(weights, at + size + k * pace + line * pace // 2)
            first, second = load_wide(weights, at + 2 * k * WIDE), load_wide(weights, at + (2 * k + 1) * WIDE)
            store(panel, k * WIDE, pair(first, second, scale))
        for row in range(0, count, TILE):
            ahead = weights, at + size + (row // TILE + 1) * depth * pace, pace
            sums = _tile(pairs, row, panel, 0, ahead)
            for i in range(TILE):
                to = (row + i) * width + np.int64(p) * WIDE
                product = multiply(as_floats(sums[i]), multiply(unit, splat_wide(row_units[row + i])))
                store(out, to, add(product, load_wide(out, to)) if accumulate else product)
