"""Products of matrices in 8 bits. A row's result depends on no other row, nor on the number of threads.

Within a group the sums are whole numbers, so they are the same with every kind of instruction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ulmus.models.embedded.native.processor import HAS_AVX512, HAS_VNNI, WIDE
from ulmus.models.embedded.native.quantizing import (
    GROUP,
    PANEL_BYTES,
    ROUNDED_WORDS,
    SUM,
    UNIT,
    WORDS,
    BytePanels,
    round_group,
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
_TILE_WORDS = TILE * ROUNDED_WORDS  # rounded rows lie as (tile, group, row of the tile, word)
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
                at = (tile * groups + group) * _TILE_WORDS + row % TILE * ROUNDED_WORDS
                round_group(x, row * x.shape[1] + group * GROUP, rounded, at)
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

    def moved(pointer: Any, steps: Any, step: int) -> Any:
        return builder.gep(pointer, [builder.mul(steps, steps.type(step))])

    with cgutils.for_range(builder, groups) as loop:
        x, panel = moved(x, loop.index, _TILE_WORDS), moved(panel, loop.index, PANEL_BYTES)
        ahead = moved(ahead, builder.mul(loop.index, pace), lines)

        def of_row(row: int, at: int, kind: Any = word) -> Any:
            return spread(
                builder, emit_load(builder, builder.gep(x, [word(row * ROUNDED_WORDS + at)]), kind), _LANES
            )

        def of_panel(at: int, kind: Any) -> Any:
            return emit_load(builder, builder.gep(panel, [word(at)]), kind)

        sums = [
            dict.fromkeys(columns, of_row(row, SUM) if HAS_VNNI else constant(0, whole))
            for row in range(rows)
        ]
        for k in range(WORDS):
            for _ in range(k * lines // WORDS, (k + 1) * lines // WORDS):
                emit_prefetch(builder, ahead, 1)
                ahead = builder.gep(ahead, [pace])
            adders = {column: _adder(builder, of_panel(4 * (k * WIDE + column), whole)) for column in columns}
            for row in range(rows):
                numbers = of_row(row, k)
                sums[row] = {column: adders[column](sums[row][column], numbers) for column in columns}
        for column in columns:
            units = emit_widening(builder, of_panel(GROUP * WIDE + 2 * column, integers_type(_LANES, 16)))
            for row, total in enumerate(totals):
                unit = builder.fmul(units, of_row(row, UNIT, ir.FloatType()))
                more = builder.sitofp(sums[row][column], floats)
                builder.store(
                    call_llvm(builder, "fmuladd", more, unit, builder.load(total[column])), total[column]
                )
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


def _adder(builder: Any, weights: Any) -> Callable[[Any, Any], Any]:
    """A function that adds, to each lane of a sum, the dot product of a word and that lane's weights."""
    whole, halves, octets = (integers_type(_LANES * 32 // bits, bits) for bits in (32, 16, 8))
    weights = builder.bitcast(weights, octets)

    def call(name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)

    if HAS_VNNI:
        name = f"x86.avx512.vpdpbusd.{32 * _LANES}"
        # LLVM upgrades this form, in words, to the form in bytes that its later versions have.
        return lambda total, numbers: call(name, whole, total, builder.bitcast(weights, whole), numbers)

    # AVX2 adds pairs of products in 16 bits, which a weight that is 128 too high would overflow.
    # So each weight's sign moves to the number that it multiplies.
    signed = builder.xor(weights, constant(-128, octets))
    sizes = call(f"abs.v{octets.count}i8", octets, signed, cgutils.false_bit)

    def add(total: Any, numbers: Any) -> Any:
        numbers = call("x86.avx2.psign.b", octets, builder.bitcast(numbers, octets), signed)
        pairs = call("x86.avx2.pmadd.ub.sw", halves, sizes, numbers)
        return builder.add(total, call("x86.avx2.pmadd.wd", whole, pairs, constant(1, halves)))

    return add
