"""Products of matrices in float32. A row's result depends on no other row, nor on the number of threads."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ulmus.models.embedded.native.processor import LANES, WIDE
from ulmus.models.embedded.native.threads import Team, shared_range
from ulmus.models.embedded.native.vectors import (
    Floats,
    add,
    add_product,
    compiled,
    load_wide,
    prefetch,
    splat_wide,
    store,
)

Panels = NDArray[Any]  # a matrix as (outputs / WIDE, inputs, WIDE), in float32 or bfloat16

TILE = 6  # rows at a time: their sums fill 12 registers, of 16 in AVX2


def pack(matrix: NDArray[Any]) -> Panels:
    """From (outputs, inputs), where the outputs are a multiple of WIDE, or from a stack of such."""
    *stack, outputs, inputs = matrix.shape
    return np.ascontiguousarray(matrix.reshape(*stack, outputs // WIDE, WIDE, inputs).swapaxes(-1, -2))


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
def _tile(x: Floats, row: int, panel: Panels, at: int, depth: int, ahead: Any) -> Any:
    """The products of six rows of x with one panel. `ahead` says what to prefetch along the way."""
    sums, (source, start, pace), step = six(splat_wide(0)), ahead, x.shape[1]
    r = row * step
    rows = r, r + step, r + 2 * step, r + 3 * step, r + 4 * step, r + 5 * step
    for k in range(0, depth, 2):
        for line in range(WIDE // LANES):
            prefetch(source, start + k * pace + line * pace)
        sums = add_products(sums, x, rows, k, load_wide(panel, at + k * WIDE))
        sums = add_products(sums, x, rows, k + 1, load_wide(panel, at + (k + 1) * WIDE))
    return sums


@compiled
def linear(
    team: Team, x: Floats, count: int, weights: Panels, out: Floats, accumulate: bool, spare: Floats
) -> None:
    """out = x @ weights, or out += that, for `count` rows.

    x has room for whole tiles, and `spare`, which is the thread's own, for a panel.
    """
    depth, width = weights.shape[1], out.shape[1]
    pace = -(-WIDE // -(-count // TILE))  # the next panel arrives from memory evenly, while this one is used
    widen = weights.itemsize == 2 and count > 2 * TILE  # once, and not again for each tile
    for p in shared_range(team, len(weights)):
        at = p * depth * WIDE
        for k in range(0, depth * WIDE if widen else 0, WIDE):
            store(spare, k, load_wide(weights, at + k))
        for row in range(0, count, TILE):
            ahead = weights, at + depth * WIDE + row // TILE * depth * pace, pace
            sums = (
                _tile(x, row, spare, 0, depth, ahead) if widen else _tile(x, row, weights, at, depth, ahead)
            )
            for i in range(min(TILE, count - row)):
                to = (row + i) * width + p * WIDE
                store(out, to, add(sums[i], load_wide(out, to)) if accumulate else sums[i])
