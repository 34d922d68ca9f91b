"""Vectors of floats for Numba, which LLVM maps to whatever registers the processor has.

Numba's own vectoriser will not keep a tile of sums in registers, and a fast matrix product needs that.
Arrays are indexed flat, with no check of bounds.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.core.datamodel.models import PrimitiveModel

# The result is called without the first argument, and only from compiled code.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

LANES = 16
# Two registers on x86. Sums in one each are too few to keep the multipliers busy.
WIDE = 2 * LANES if "+avx512bw" in codegen.get_host_cpu_features() else LANES


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes


extending.register_model(_Vector)(lambda manager, kind: PrimitiveModel(manager, kind, _floats(kind.lanes)))


def _floats(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def _integers(lanes: int, bits: int = 32) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _all(value: float, kind: Any) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    floats = vectors[0].type
    kind, name = ir.FunctionType(floats, [floats] * len(vectors)), f"llvm.{name}.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _loader(lanes: int) -> Any:
    """From 32 bits as they are, or from bfloat16 kept as uint16, which is the upper half of a float32."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(signature.args[0].dtype), lanes)
        address = builder.bitcast(_address(context, builder, signature, arguments), kind.as_pointer())
        raw, whole = builder.load(address, align=1, typ=kind), _integers(lanes)
        if signature.args[0].dtype != types.uint16:
            return builder.bitcast(raw, _floats(lanes))
        return builder.bitcast(builder.shl(builder.zext(raw, whole), _all(16, whole)), _floats(lanes))

    return intrinsic(lambda typing, array, index: (_Vector(lanes)(array, types.intp), code))


load, load_wide = _loader(LANES), _loader(WIDE)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, vector), code


@intrinsic
def holds_floats(typing: Any, array: Any) -> Any:
    """A constant, so the branches for other arrays are compiled away."""
    return types.boolean(array), lambda *_: cgutils.bool_t(array.dtype == types.float32)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Into the second-level cache. An index past the end does no harm."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), code


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    first = ir.Constant(ir.VectorType(number.type, lanes), None)
    first = builder.insert_element(first, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(_integers(lanes), None))


def _splatter(lanes: int) -> Any:
    """The number in every lane."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0], lanes)

    return intrinsic(lambda typing, number: (_Vector(lanes)(types.float32), code))


splat, splat_wide = _splatter(LANES), _splatter(WIDE)


@intrinsic
def add_product(typing: Any, total: Any, array: Any, index: Any, vector: Any) -> Any:
    """total + array[index] * vector. With an array of int32, both are pairs, and the total is whole."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[1]).data
        number = _spread(builder, builder.load(builder.gep(start, [arguments[2]])), total.lanes)
        if array.dtype == types.int32:
            return _add_pairs(builder, number, arguments[3], arguments[0])
        return _llvm(builder, "fmuladd", number, arguments[3], arguments[0])

    return total(total, array, types.intp, total), code


# Whole numbers travel as the bits of a vector of floats: in each lane one of 32 bits, or a pair of 16.


@intrinsic
def pair(typing: Any, first: Any, second: Any, scale: Any) -> Any:
    """Two vectors, each times the scale and rounded, as pairs."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, whole = _floats(first.lanes), _integers(first.lanes)
        offset = _all(1.5 * 2**23, floats)  # adding this leaves the rounded number in a float's lowest bits
        low, high = (
            builder.bitcast(_llvm(builder, "fmuladd", vector, arguments[2], offset), whole)
            for vector in arguments[:2]
        )
        low, high = builder.and_(low, _all(0xFFFF, whole)), builder.shl(high, _all(16, whole))
        return builder.bitcast(builder.or_(low, high), floats)

    return first(first, first, first), code


def _add_pairs(builder: Any, one: Any, other: Any, total: Any) -> Any:
    """Written so that LLVM sees x86's one instruction for it."""
    lanes = total.type.count
    whole, halves, doubled = _integers(lanes), _integers(2 * lanes, 16), _integers(2 * lanes)
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, halves), doubled) for pairs in (one, other)))
    even, odd = (
        builder.shuffle_vector(products, products, ir.Constant(whole, list(range(first, 2 * lanes, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(builder.bitcast(total, whole), builder.add(even, odd)), total.type)


@intrinsic
def as_floats(typing: Any, whole: Any) -> Any:
    return whole(whole), lambda context, builder, signature, arguments: builder.sitofp(
        builder.bitcast(arguments[0], _integers(whole.lanes)), _floats(whole.lanes)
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


def _of_two_pairs(picked: int) -> Any:
    def emit(builder: Any, one: Any, other: Any) -> Any:
        count = 2 * one.type.count
        order = [side + lane + picked for lane in range(0, count, 2) for side in (0, count)]
        halves = (builder.bitcast(pairs, _integers(count, 16)) for pairs in (one, other))
        return builder.bitcast(
            builder.shuffle_vector(*halves, ir.Constant(_integers(count), order)), one.type
        )

    return _of_two(emit)


firsts, seconds = _of_two_pairs(0), _of_two_pairs(1)  # of two vectors of pairs, as pairs


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """A power of two times a series. Exactly 0 below -60, so that nothing is subnormal."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, whole = arguments[0], _integers(vector.lanes)
        each = partial(_all, kind=x.type)
        x = builder.select(builder.fcmp_ordered("<", x, each(88.0)), x, each(88.0))
        power = _llvm(builder, "rint", builder.fmul(x, each(1 / math.log(2))))
        rest = x
        for part_of_ln2 in (0.693359375, math.log(2) - 0.693359375):  # the first product is exact
            rest = _llvm(builder, "fmuladd", power, each(-part_of_ln2), rest)
        series = each(1 / math.factorial(7))
        for order in reversed(range(7)):
            series = _llvm(builder, "fmuladd", series, rest, each(1 / math.factorial(order)))
        exponent = builder.add(builder.fptosi(power, whole), _all(127, whole))
        scale = builder.bitcast(builder.shl(exponent, _all(23, whole)), x.type)
        return builder.select(
            builder.fcmp_ordered(">", x, each(-60.0)), builder.fmul(series, scale), each(0.0)
        )

    return vector(vector), code
