"""Vectors of 16 floats for Numba, which LLVM maps to whatever registers the processor has.

Numba's own vectoriser will not keep a tile of sums in registers, and a fast matrix product needs that.
Arrays are indexed flat, with no check of bounds.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.datamodel.models import PrimitiveModel

# The result is called without the first argument, and only from compiled code.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


_VECTOR = _VectorType()
extending.register_model(_VectorType)(lambda manager, kind: PrimitiveModel(manager, kind, _FLOATS))


def _all(value: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v16f32"), vectors)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """From float32, or from bfloat16 kept as uint16, which is the upper half of a float32."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES)
        address = builder.bitcast(_address(context, builder, signature, arguments), kind.as_pointer())
        raw = builder.load(address, align=1, typ=kind)
        if array.dtype == types.float32:
            return raw
        return builder.bitcast(builder.shl(builder.zext(raw, _INTEGERS), _all(16, _INTEGERS)), _FLOATS)

    return _VECTOR(array, types.intp), code


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), _FLOATS.as_pointer())
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, _VECTOR), code


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Into the second-level cache. An index past the end does no harm."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), code


def _spread(builder: Any, number: Any) -> Any:
    first = ir.Constant(ir.VectorType(number.type, LANES), None)
    first = builder.insert_element(first, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VECTOR(types.float32), lambda context, builder, signature, arguments: _spread(
        builder, arguments[0]
    )


@intrinsic
def add_product(typing: Any, total: Any, array: Any, index: Any, vector: Any) -> Any:
    """total + array[index] * vector. With an array of int32, both are pairs, and the total is whole."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(array)(context, builder, arguments[1]).data
        number = builder.load(builder.gep(start, [arguments[2]]))
        if array.dtype == types.int32:
            return _add_pairs(builder, _spread(builder, number), arguments[3], arguments[0])
        return _llvm(builder, "fmuladd", _spread(builder, number), arguments[3], arguments[0])

    return _VECTOR(_VECTOR, array, types.intp, _VECTOR), code


# Whole numbers travel as the bits of a vector of floats: in each lane one of 32 bits, or a pair of 16.


@intrinsic
def pair(typing: Any, first: Any, second: Any, scale: Any) -> Any:
    """Two vectors, each times the scale and rounded, as pairs."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset = _all(1.5 * 2**23)  # adding this leaves the rounded number in a float's lowest bits
        low, high = (
            builder.bitcast(_llvm(builder, "fmuladd", vector, arguments[2], offset), _INTEGERS)
            for vector in arguments[:2]
        )
        low, high = builder.and_(low, _all(0xFFFF, _INTEGERS)), builder.shl(high, _all(16, _INTEGERS))
        return builder.bitcast(builder.or_(low, high), _FLOATS)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), code


def _add_pairs(builder: Any, one: Any, other: Any, total: Any) -> Any:
    """Written so that LLVM sees x86's one instruction for it."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in (one, other)))
    even, odd = (
        builder.shuffle_vector(products, products, ir.Constant(_INTEGERS, list(range(first, 2 * LANES, 2))))
        for first in (0, 1)
    )
    return builder.bitcast(builder.add(builder.bitcast(total, _INTEGERS), builder.add(even, odd)), _FLOATS)


@intrinsic
def as_floats(typing: Any, whole: Any) -> Any:
    return _VECTOR(_VECTOR), lambda context, builder, signature, arguments: builder.sitofp(
        builder.bitcast(arguments[0], _INTEGERS), _FLOATS
    )


def _of_two(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(typing: Any, one: Any, other: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, signature, pair: emit(builder, *pair)

    return intrinsic(operation)


add = _of_two(lambda builder, a, b: builder.fadd(a, b))
subtract = _of_two(lambda builder, a, b: builder.fsub(a, b))
multiply = _of_two(lambda builder, a, b: builder.fmul(a, b))
divide = _of_two(lambda builder, a, b: builder.fdiv(a, b))
maximum = _of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """A power of two times a series. Exactly 0 below -60, so that nothing is subnormal."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        x = builder.select(builder.fcmp_ordered("<", x, _all(88.0)), x, _all(88.0))
        power = _llvm(builder, "rint", builder.fmul(x, _all(1 / math.log(2))))
        rest = x
        for part_of_ln2 in (0.693359375, math.log(2) - 0.693359375):  # the first product is exact
            rest = _llvm(builder, "fmuladd", power, _all(-part_of_ln2), rest)
        series = _all(1 / math.factorial(7))
        for order in reversed(range(7)):
            series = _llvm(builder, "fmuladd", series, rest, _all(1 / math.factorial(order)))
        exponent = builder.add(builder.fptosi(power, _INTEGERS), _all(127, _INTEGERS))
        scale = builder.bitcast(builder.shl(exponent, _all(23, _INTEGERS)), _FLOATS)
        return builder.select(
            builder.fcmp_ordered(">", x, _all(-60.0)), builder.fmul(series, scale), _all(0.0)
        )

    return _VECTOR(_VECTOR), code
