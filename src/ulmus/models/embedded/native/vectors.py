"""Vectors of floats for Numba, which LLVM maps to whatever registers the processor has.

Numba's own vectoriser will not keep a tile of sums in registers, and a fast matrix product needs that.
Arrays are indexed flat, with no check of bounds.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.core.datamodel.models import PrimitiveModel
from numpy.typing import NDArray

from ulmus.models.embedded.native.processor import LANES, WIDE

Floats = NDArray[np.float32]

# The result is called without the first argument, and only from compiled code.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
# For a part of a pass. Only whole passes are cached, and nothing in them may raise: see `threads`.
compiled = njit(error_model="numpy")
# For a part whose loop adds up an array: LLVM may then use vectors. The order is the same at every call.
compiled_sum = njit(error_model="numpy", fastmath={"reassoc"})


def aligned(*shape: int, dtype: Any = np.float32) -> Any:
    """Zeros that start a cache line, since a vector that lies across two takes twice as long to load."""
    size = math.prod(shape)
    room = np.zeros(size + 64, dtype)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + size].reshape(shape)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes


extending.register_model(_Vector)(
    lambda manager, kind: PrimitiveModel(manager, kind, floats_type(kind.lanes))
)


def floats_type(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def integers_type(lanes: int, bits: int = 32) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def constant(value: float, kind: Any) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def call_llvm(builder: Any, name: str, *vectors: Any) -> Any:
    floats = vectors[0].type
    kind, name = ir.FunctionType(floats, [floats] * len(vectors)), f"llvm.{name}.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def emit_load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def emit_widening(builder: Any, halves: Any) -> Any:
    """To float32 from bfloat16, which is its upper half."""
    whole = integers_type(halves.type.count)
    raised = builder.shl(builder.zext(halves, whole), constant(16, whole))
    return builder.bitcast(raised, floats_type(whole.count))


def emit_rounding(builder: Any, vector: Any, scale: Any) -> Any:
    """The vector times the scale, rounded. Only the lowest 16 bits of each lane count."""
    offset = constant(1.5 * 2**23, vector.type)  # adding this leaves a whole number in a float's lowest bits
    return builder.bitcast(
        call_llvm(builder, "fmuladd", vector, scale, offset), integers_type(vector.type.count)
    )


def _loader(lanes: int) -> Any:
    """From 32 bits as they are, or from bfloat16 kept as uint16."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), lanes)
        raw = emit_load(builder, address(context, builder, signature, arguments), kind)
        is_narrow = signature.args[0].dtype == types.uint16
        return emit_widening(builder, raw) if is_narrow else builder.bitcast(raw, floats_type(lanes))

    return intrinsic(lambda typing, array, index: (_Vector(lanes)(array, types.intp), code))


load, load_wide = _loader(LANES), _loader(WIDE)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, address(context, builder, signature, arguments), arguments[2])

    return types.void(array, types.intp, vector), code


@intrinsic
def holds_floats(typing: Any, array: Any) -> Any:
    """A constant, so the branches for other arrays are compiled away."""
    return types.boolean(array), lambda *_: cgutils.bool_t(array.dtype == types.float32)


def emit_prefetch(builder: Any, pointer: Any, level: int) -> None:
    """Into the cache of that level, 1 or 2. An address past the end does no harm."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(
        function, [builder.bitcast(pointer, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 4 - level, 1))]
    )


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, address(context, builder, signature, arguments), 2)

    return types.void(array, types.intp), code


def spread(builder: Any, number: Any, lanes: int) -> Any:
    first = ir.Constant(ir.VectorType(number.type, lanes), None)
    first = builder.insert_element(first, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(integers_type(lanes), None))


def _splatter(lanes: int) -> Any:
    """The number in every lane."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return spread(builder, arguments[0], lanes)

    return intrinsic(lambda typing, number: (_Vector(lanes)(types.float32), code))


splat, splat_wide = _splatter(LANES), _splatter(WIDE)


@intrinsic
def add_product(typing: Any, total: Any, array: Any, index: Any, vector: Any) -> Any:
    """total + array[index] * vector. With an array of int32, both are pairs, and the total is whole."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[1]).data
        number = spread(builder, builder.load(builder.gep(start, [arguments[2]])), total.lanes)
        if array.dtype == types.int32:
            return _add_pairs(builder, number, arguments[3], arguments[0])
        return call_llvm(builder, "fmuladd", number, arguments[3], arguments[0])

    return total(total, array, types.intp, total), code


# Whole numbers travel as the bits of a vector of floats: in each lane one of 32 bits, or a pair of 16.


@intrinsic
def pair(typing: Any, first: Any, second: Any, scale: Any) -> Any:
    """Two vectors, each times the scale and rounded, as pairs."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, whole = floats_type(first.lanes), integers_type(first.lanes)
        low, high = (emit_rounding(builder, vector, arguments[2]) for vector in arguments[:2])
        low, high = builder.and_(low, constant(0xFFFF, whole)), builder.shl(high, constant(16, whole))
        return builder.bitcast(builder.or_(low, high), floats)

    return first(first, first, first), code


def _add_pairs(builder: Any, one: Any, other: Any, total: Any) -> Any:
    """Written so that LLVM sees x86's one instruction for it."""
    lanes = total.type.count
    whole, halves, doubled = integers_type(lanes), integers_type(2 * lanes, 16), integers_type(2 * lanes)
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, halves), doubled) for pairs in (one, other)))
    even, odd = (
        builder.shuffle_vector(products, products, ir.Constant(whole, list(range(first, 2 * lanes, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(builder.bitcast(total, whole), builder.add(even, odd)), total.type)


@intrinsic
def as_floats(typing: Any, whole: Any) -> Any:
    return whole(whole), lambda context, builder, signature, arguments: builder.sitofp(
        builder.bitcast(arguments[0], integers_type(whole.lanes)), floats_type(whole.lanes)
    )


def _of_two(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(typing: Any, one: Any, other: Any) -> Any:
        return one(one, one), lambda context, builder, signature, pair: emit(builder, *pair)

    return intrinsic(operation)


add = _of_two(lambda builder, a, b: builder.fadd(a, b))
subtract = _of_two(lambda builder, a, b: builder.fsub(a, b))
multiply = _of_two(lambda builder, a, b: builder.fmul(a, b))
divide = _of_two(lambda builder, a, b: builder.fdiv(a, b))
maximum = _of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _of_pairs(shift: int) -> Any:
    """One number of each pair, as floats."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = integers_type(arguments[0].type.count)
        raised = builder.shl(builder.bitcast(arguments[0], whole), constant(shift, whole))
        return builder.sitofp(builder.ashr(raised, constant(16, whole)), arguments[0].type)

    return intrinsic(lambda typing, pairs: (pairs(pairs), code))


first_of_pairs, second_of_pairs = _of_pairs(16), _of_pairs(0)


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """A power of two times a series. Exactly 0 below -60, so that nothing is subnormal."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, whole = arguments[0], integers_type(vector.lanes)
        each = partial(constant, kind=x.type)
        x = builder.select(builder.fcmp_ordered("<", x, each(88.0)), x, each(88.0))
        power = call_llvm(builder, "rint", builder.fmul(x, each(1 / math.log(2))))
        rest = x
        for part_of_ln2 in (0.693359375, math.log(2) - 0.693359375):  # the first product is exact
            rest = call_llvm(builder, "fmuladd", power, each(-part_of_ln2), rest)
        series = each(1 / math.factorial(7))
        for order in reversed(range(7)):
            series = call_llvm(builder, "fmuladd", series, rest, each(1 / math.factorial(order)))
        exponent = builder.add(builder.fptosi(power, whole), constant(127, whole))
        scale = builder.bitcast(builder.shl(exponent, constant(23, whole)), x.type)
        return builder.select(
            builder.fcmp_ordered(">", x, each(-60.0)), builder.fmul(series, scale), each(0.0)
        )

    return vector(vector), code
