"""Rounding weights, and the rows that they multiply, to 8 bits.

Each group of 64 numbers along a product's inner axis counts in a unit of its own. Before it is rounded, a
group is multiplied by a Hadamard matrix. Done on both sides, that leaves the product as it was. But it
spreads a number that dwarfs its neighbours over the whole group, where it no longer makes the unit coarse.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from ulmus.models.embedded.native.caching import cached
from ulmus.models.embedded.native.processor import WIDE
from ulmus.models.embedded.native.vectors import (
    address,
    aligned,
    call_llvm,
    constant,
    emit_load,
    emit_rounding,
    emit_store,
    emit_widening,
    floats_type,
    integers_type,
    intrinsic,
    spread,
)

GROUP = 64
WORDS = GROUP // 4  # a word is four numbers, which one lane of a dot product takes at once
# A rounded group is -128 times the sum of its numbers, then the bits of its unit, and then the numbers.
SUM, UNIT, NUMBERS = 0, 1, 2

# A matrix as (outputs / WIDE, inputs / GROUP, PANEL_BYTES). One group of WIDE outputs has their first words,
# their second words and so on, and then their units in bfloat16. Each weight is stored 128 too high, since
# x86 multiplies unsigned bytes with signed ones. The other side's SUM takes that off again.
BytePanels = NDArray[np.uint8]
PANEL_BYTES = (GROUP + 2) * WIDE


def pack(matrix: NDArray[Any]) -> BytePanels:
    """From (outputs, inputs) in float32 or bfloat16, where the outputs are a multiple of WIDE."""
    panels: BytePanels = aligned(len(matrix) // WIDE, matrix.shape[1] // GROUP, PANEL_BYTES, dtype=np.uint8)
    _pack(matrix, panels.view(np.uint32), panels.view(np.uint16))
    return panels


@cached
def _pack(matrix: NDArray[Any], words: NDArray[np.uint32], halves: NDArray[np.uint16]) -> None:
    rounded = np.empty(NUMBERS + WORDS, np.int32)
    for output in range(len(matrix)):
        panel, column = divmod(output, WIDE)
        for group in range(words.shape[1]):
            round_to_bytes(matrix, output * matrix.shape[1] + group * GROUP, rounded, 0)
            for word in range(WORDS):
                words[panel, group, word * WIDE + column] = rounded[NUMBERS + word] ^ 0x80808080
            halves[panel, group, 2 * WORDS * WIDE + column] = rounded[UNIT] >> 16


def _rounder(*, in_pairs: bool) -> Any:
    """What writes a rounded group. Its unit fits in bfloat16, and is a NaN if a number was not finite."""

    @intrinsic
    def round_group(typing: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
        def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            first, whole, word = (
                address(context, builder, signature, arguments),
                integers_type(GROUP),
                cgutils.int32_t,
            )
            if source.dtype == types.uint16:
                x = emit_widening(builder, emit_load(builder, first, integers_type(GROUP, 16)))
            else:
                x = emit_load(builder, first, floats_type(GROUP))
            x = _hadamard(builder, x)
            # Sizes order as their bits do, and there a NaN is the largest.
            largest = _reduce(
                builder, "smax", builder.and_(builder.bitcast(x, whole), constant(2**31 - 1, whole))
            )
            number = ir.FloatType()
            unit = builder.fadd(
                builder.fmul(builder.bitcast(largest, number), number(1 / 127)), number(1e-18)
            )
            is_finite = builder.icmp_signed("<", largest, word(0x7F800000))
            bits = builder.and_(
                builder.add(builder.bitcast(unit, word), word(0xFFFF)), word(-0x10000)
            )  # rounds up
            bits = builder.select(is_finite, bits, word(0x7FC00000))
            scale = spread(builder, builder.fdiv(number(1), builder.bitcast(bits, number)), GROUP)
            numbers = builder.trunc(emit_rounding(builder, x, scale), integers_type(GROUP, 8))
            total = builder.mul(_reduce(builder, "add", builder.sext(numbers, whole)), word(-128))
            out = context.make_array(target)(context, builder, arguments[2]).data
            for offset, value in (
                (NUMBERS, _as_pairs(builder, numbers) if in_pairs else numbers),
                (SUM, total),
                (UNIT, bits),
            ):
                emit_store(
                    builder, builder.gep(out, [builder.add(arguments[3], cgutils.intp_t(offset))]), value
                )

        return types.void(source, types.intp, target, types.intp), code

    return round_group


round_to_bytes, round_to_pairs = _rounder(in_pairs=False), _rounder(in_pairs=True)


def _as_pairs(builder: Any, numbers: Any) -> Any:
    """Each word as two, in 16 bits: its first and third numbers, and then its second and fourth."""
    order = ir.Constant(
        integers_type(GROUP), [first + k for first in range(0, GROUP, 4) for k in (0, 2, 1, 3)]
    )
    return builder.sext(builder.shuffle_vector(numbers, numbers, order), integers_type(GROUP, 16))


def _hadamard(builder: Any, x: Any) -> Any:
    """The fast Walsh-Hadamard transform, scaled to keep lengths."""
    x = builder.fmul(x, constant(GROUP**-0.5, x.type))
    for apart in (2**power for power in range(GROUP.bit_length() - 1)):
        order = ir.Constant(integers_type(GROUP), [lane ^ apart for lane in range(GROUP)])
        signs = ir.Constant(x.type, [-1.0 if lane & apart else 1.0 for lane in range(GROUP)])
        x = call_llvm(builder, "fmuladd", x, signs, builder.shuffle_vector(x, x, order))
    return x


def _reduce(builder: Any, how: str, vector: Any) -> Any:
    kind, name = ir.FunctionType(cgutils.int32_t, [vector.type]), f"llvm.vector.reduce.{how}.v{GROUP}i32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])
