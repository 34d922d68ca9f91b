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
def tile(x: Panels, rows: Any, panel: Panels, at: int, depth: int, ahead: Any) -> Any:
    """The products of six rows of x with one panel. `ahead` says what to prefetch along the way."""
    a = b = c = d = e = f = splat(0)
    source, start, pace = ahead
    for k in range(depth):
        prefetch(source, start + k * pace)
        column = load(panel, at + k * LANES)
        a = add_product(a, x, rows[0] + k, column)
        b = add_product(b, x, rows[1] + k, column)
        c = add_product(c, x, rows[2] + k, column)
        d = add_product(d, x, rows[3] + k, column)
        e = add_product(e, x, rows[4] + k, column)
        f = add_product(f, x, rows[5] + k, column)
    return a, b, c, d, e, f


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
            r = row * depth
            rows = r, r + depth, r + 2 * depth, r + 3 * depth, r + 4 * depth, r + 5 * depth
            ahead = weights, at + depth * LANES + row // TILE * depth * pace, pace
            sums = tile(x, rows, wide, 0, depth, ahead) if widen else tile(x, rows, weights, at, depth, ahead)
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
            r = row * depth
            rows = r, r + depth, r + 2 * depth, r + 3 * depth, r + 4 * depth, r + 5 * depth
            ahead = weights, at + size + (row // TILE + 1) * depth * pace, pace
            sums = tile(pairs, rows, panel, 0, depth, ahead)
            for i in range(TILE):
                to = (row + i) * width + np.int64(p) * LANES
                product = multiply(as_floats(sums[i]), multiply(unit, splat(row_units[row + i])))
                store(out, to, add(product, load(out, to)) if accumulate else product)
