"""Products of matrices on a CPU. A row's result depends on no other row, nor on the number of threads."""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from ulmus.models.embedded.native.vectors import (
    LANES,
    add,
    add_product,
    as_floats,
    divide,
    load,
    multiply,
    pair,
    prefetch,
    splat,
    store,
)

Floats = NDArray[np.float32]
Panels = NDArray[Any]  # a matrix as (outputs / LANES, inputs, LANES), in float32 or bfloat16

TILE = 6  # rows at a time: their sums fill 12 of AVX2's 16 registers
_LENGTH = 32767  # of a rounded row or column: then no entry overflows 16 bits, and no product of two 32


@njit(inline="always")
def zeros() -> Any:
    return splat(0), splat(0), splat(0), splat(0), splat(0), splat(0)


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
    sums, depth, (source, start, pace) = zeros(), x.shape[1], ahead
    r = row * depth
    rows = r, r + depth, r + 2 * depth, r + 3 * depth, r + 4 * depth, r + 5 * depth
    for k in range(0, depth, 2):
        prefetch(source, start + k * pace)
        sums = add_products(sums, x, rows, k, load(panel, at + k * LANES))
        sums = add_products(sums, x, rows, k + 1, load(panel, at + (k + 1) * LANES))
    return sums


@njit(cache=True, nogil=True, parallel=True)
def linear(x: Floats, weights: Panels, out: Floats, accumulate: bool) -> None:
    """out = x @ weights, or out += that. The rows of x are a multiple of TILE."""
    count, depth = x.shape
    width = out.shape[1]
    pace = -(-LANES * TILE // count)  # the next panel arrives from memory evenly, while this one is used
    for p in prange(len(weights)):
        at = np.int64(p) * depth * LANES
        widen = weights.itemsize == 2 and count > 2 * TILE  # once, and not again for each tile
        wide = np.empty(depth * LANES, np.float32)
        for k in range(0, depth * LANES if widen else 0, LANES):
            store(wide, k, load(weights, at + k))
        for row in range(0, count, TILE):
            ahead = weights, at + depth * LANES + row // TILE * depth * pace, pace
            sums = _tile(x, row, wide, 0, ahead) if widen else _tile(x, row, weights, at, ahead)
            for i in range(TILE):
                to = (row + i) * width + np.int64(p) * LANES
                store(out, to, add(sums[i], load(out, to)) if accumulate else sums[i])


@njit(cache=True, nogil=True)
def column_units(weights: Panels) -> Floats:
    count, depth, _ = weights.shape
    squares = np.empty(count * LANES, np.float32)
    for p in range(count):
        total = splat(1e-30)
        for k in range(depth):
            column = load(weights, (p * depth + k) * LANES)
            total = add(total, multiply(column, column))
        store(squares, p * LANES, total)
    return (np.sqrt(squares) / _LENGTH).astype(np.float32)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _rounded(x: Floats) -> tuple[NDArray[np.int32], Floats]:
    """Each row as pairs, and the unit in which they count."""
    whole, units = np.empty(x.shape, np.int16), np.empty(len(x), np.float32)
    for row in range(len(x)):
        squares = np.float32(1e-30)
        for k in range(x.shape[1]):
            squares += x[row, k] * x[row, k]
        units[row] = math.sqrt(squares) / _LENGTH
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
    width, size = out.shape[1], 2 * depth * LANES
    pace = -(-2 * LANES * TILE // (count + TILE))
    for p in prange(len(weights)):
        at, unit = np.int64(p) * size, load(units, np.int64(p) * LANES)
        panel, scale = np.empty(depth * LANES, np.float32), divide(splat(1), unit)
        for k in range(depth):
            prefetch(weights, at + size + k * pace)
            first, second = load(weights, at + 2 * k * LANES), load(weights, at + (2 * k + 1) * LANES)
            store(panel, k * LANES, pair(first, second, scale))
        for row in range(0, count, TILE):
            ahead = weights, at + size + (row // TILE + 1) * depth * pace, pace
            sums = _tile(pairs, row, panel, 0, ahead)
            for i in range(TILE):
                to = (row + i) * width + np.int64(p) * LANES
                product = multiply(as_floats(sums[i]), multiply(unit, splat(row_units[row + i])))
                store(out, to, add(product, load(out, to)) if accumulate else product)
