"""Products of matrices in 8 bits. A row's result depends on no other row, nor on the number of threads.

Within a group the sums are whole numbers, so they are the same with every kind of instruction.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ulmus.models.embedded.native.processor import HAS_AVX512, HAS_VNNI, WIDE
from ulmus.models.embedded.native.quantizing import (
    GROUP,
    NUMBERS,
    PANEL_BYTES,
    SUM,
    UNIT,
    WORDS,
    BytePanels,
    round_to_bytes,
    round_to_pairs,
)
from ulmus.models.embedded.native.threads import Team, shared_range
from ulmus.models.embedded.native.vectors import (
    Floats,
    call_llvm,
    compiled,
    constant,
    emit_load,
    emit_prefetch,
    emit_store,
    emit_widening,
    floats_type,
    integers_type,
    intrinsic,
    spread,
)

# Rows at a time, as many as leave their sums in registers, and the lanes that one instruction takes.
TILE, _LANES = (6, 16) if HAS_AVX512 and HAS_VNNI else (6, 8) if HAS_VNNI else (4, 8)
# Without VNNI, products of bytes would overflow the 16 bits in which AVX2 adds them, so we widen them.
_round, _SPREAD = (round_to_bytes, 1) if HAS_VNNI else (round_to_pairs, 2)
_ROW_WORDS = NUMBERS + _SPREAD * WORDS
_TILE_WORDS = TILE * _ROW_WORDS  # rounded rows lie as (tile, group, row of the tile, word)
_TASK_BYTES = 2**15  # of weights, at least: claiming a task takes as long as reading a kilobyte


def rounded_size(rows: int, depth: int) -> int:
    """How many words that many rounded rows take."""
    return -(-rows // TILE) * (depth // GROUP) * _TILE_WORDS


@compiled
def linear(
    team: Team, x: Floats, count: int, weights: BytePanels, out: Floats, accumulate: bool, rounded: Any
) -> None:
    """out = x @ weights, or out += that, for `count` rows. All threads share the space `rounded`."""
    panels, groups, _ = weights.shape
    tiles, size = -(-count // TILE), groups * PANEL_BYTES
    for tile in shared_range(team, tiles):
        for row in range(tile * TILE, min(count, (tile + 1) * TILE)):
            for group in range(groups):
                at = (tile * groups + group) * _TILE_WORDS + row % TILE * _ROW_WORDS
                _round(x, row * x.shape[1] + group * GROUP, rounded, at)
    together = -(-_TASK_BYTES // size)
    # The next panel arrives from memory evenly while the tiles go over this one. A lone tile looks less far.
    pace, lead = -(-64 // tiles), size if tiles > 1 else 4096
    for task in shared_range(team, -(-panels // together)):
        for panel in range(task * together, min(panels, (task + 1) * together)):
            for tile in range(tiles):
                _tile(
                    (rounded, tile * groups * _TILE_WORDS),
                    (weights, panel * size),
                    (weights, panel * size + lead + tile * size * pace // 64),
                    (out, tile * TILE * out.shape[1] + panel * WIDE),
                    (np.int64(min(TILE, count - tile * TILE)), groups, pace, out.shape[1]),
                    accumulate,
                )


@intrinsic
def _tile(typing: Any, x: Any, panel: Any, ahead: Any, out: Any, sizes: Any, accumulate: Any) -> Any:
    """The products of a tile's rows with one panel. The first four are each an array and an index."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = []
        for kind, argument in zip(signature.args[:4], arguments, strict=False):
            array, index = cgutils.unpack_tuple(builder, argument)
            pointers.append(builder.gep(context.make_array(kind[0])(context, builder, array).data, [index]))
        rows, groups, pace, width = cgutils.unpack_tuple(builder, arguments[4])
        for count in range(1, TILE + 1):  # each number of rows has code of its own
            with builder.if_then(builder.icmp_signed("==", rows, rows.type(count))):
                totals = _emit_totals(builder, count, pointers[0], pointers[1], pointers[2], groups, pace)
                _emit_results(builder, totals, pointers[3], width, arguments[5])

    return types.void(x, panel, ahead, out, sizes, types.boolean), code


def _emit_totals(builder: Any, rows: int, x: Any, panel: Any, ahead: Any, groups: Any, pace: Any) -> Any:
    """Variables that hold the results, by row and then by the first of their columns."""
    floats, whole, word = floats_type(_LANES), integers_type(_LANES), cgutils.int32_t
    columns, lines = range(0, WIDE, _LANES), -(-PANEL_BYTES // 64)
    zero = ir.Constant(floats, None)
    totals = [{column: cgutils.alloca_once_value(builder, zero) for column in columns} for _ in range(rows)]
    sums = [{column: cgutils.alloca_once(builder, whole) for column in columns} for _ in range(rows)]

    def moved(pointer: Any, steps: Any, step: int) -> Any:
        return builder.gep(pointer, [builder.mul(steps, steps.type(step))])

    def of_row(start: Any, row: int, at: int, kind: Any = word) -> Any:
        number = emit_load(builder, builder.gep(start, [word(row * _ROW_WORDS + at)]), kind)
        return spread(builder, number, _LANES)

    def of_panel(start: Any, at: int, kind: Any) -> Any:
        return emit_load(builder, builder.gep(start, [word(at)]), kind)

    with cgutils.for_range(builder, groups) as group:
        x, panel = moved(x, group.index, _TILE_WORDS), moved(panel, group.index, PANEL_BYTES)
        ahead = moved(ahead, builder.mul(group.index, pace), lines)
        emit_prefetch(builder, moved(ahead, pace, lines - 1), 1)
        for row, column in product(range(rows), columns):
            builder.store(of_row(x, row, SUM), sums[row][column])
        # If this loop is written out, LLVM reorders AVX2's additions, and runs out of registers.
        with cgutils.for_range(builder, cgutils.intp_t(WORDS)) as k:
            for line in range(lines // WORDS):
                early = moved(moved(ahead, builder.mul(k.index, pace), lines // WORDS), pace, line)
                emit_prefetch(builder, early, 1)
            weights, words = moved(panel, k.index, 4 * WIDE), moved(x, k.index, _SPREAD)
            adders = {column: _adder(builder, of_panel(weights, 4 * column, whole)) for column in columns}
            for row, own in enumerate(sums):
                numbers = [of_row(words, row, NUMBERS + part) for part in range(_SPREAD)]
                for column, variable in own.items():
                    builder.store(adders[column](builder.load(variable), numbers), variable)
        for column in columns:
            halves = of_panel(panel, GROUP * WIDE + 2 * column, integers_type(_LANES, 16))
            units = emit_widening(builder, halves)
            for row, total in enumerate(totals):
                unit = builder.fmul(units, of_row(x, row, UNIT, ir.FloatType()))
                more, before = (
                    builder.sitofp(builder.load(sums[row][column]), floats),
                    builder.load(total[column]),
                )
                builder.store(call_llvm(builder, "fmuladd", more, unit, before), total[column])
    return totals


def _emit_results(builder: Any, totals: Any, out: Any, width: Any, accumulate: Any) -> None:
    with builder.if_else(accumulate) as branches:
        for adds, branch in zip((True, False), branches, strict=True):
            with branch:
                for row, total in enumerate(totals):
                    for column, variable in total.items():
                        at = builder.add(builder.mul(width, width.type(row)), width.type(column))
                        to, value = builder.gep(out, [at]), builder.load(variable)
                        value = builder.fadd(value, emit_load(builder, to, value.type)) if adds else value
                        emit_store(builder, to, value)


def _adder(builder: Any, weights: Any) -> Callable[[Any, Sequence[Any]], Any]:
    """A function that adds, to each lane of a sum, the dot product of four numbers and its weights."""
    whole, halves = integers_type(_LANES), integers_type(2 * _LANES, 16)

    def call(name: str, *values: Any) -> Any:
        kind = ir.FunctionType(whole, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), values)

    if HAS_VNNI:  # LLVM upgrades this form, in words, to the form in bytes that its later versions have
        return lambda total, numbers: call(f"avx512.vpdpbusd.{32 * _LANES}", total, weights, *numbers)

    weights = builder.bitcast(weights, halves)
    pairs = builder.and_(weights, constant(0xFF, halves)), builder.lshr(weights, constant(8, halves))

    def add(total: Any, numbers: Sequence[Any]) -> Any:
        for ours, theirs in zip(pairs, numbers, strict=True):
            total = builder.add(total, call("avx2.pmadd.wd", ours, builder.bitcast(theirs, halves)))
        return total

    return add
