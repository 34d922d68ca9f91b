"""One number of four worlds as one value for Numba, so that an instruction does the work of all four.

No result in a lane depends on another lane. A table has a row for each item, with two such values: X and Y.
"""

import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import needs_extra

with needs_extra("the simulator of soft robots", "simulators"):
    from llvmlite import ir
    from numba import extending, njit, types
    from numba.core import cgutils
    from numba.core.datamodel.models import PrimitiveModel

LANES = 4
X, Y = 0, LANES

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]  # unsigned ones need no test for a negative value
Lanes = Any

_F = TypeVar("_F", bound=Callable[..., object])
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def _jit(function: _F, **options: Any) -> _F:
    """It rounds as written, since rounding decides what touches."""
    return cast(_F, njit(function, error_model="numpy", **options))


def kernel(function: _F) -> _F:
    """For a function that Python calls. Numba's cache watches only its file, so its name tracks the rest."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    return _jit(function, cache=True, nogil=True)


def compiled(function: _F) -> _F:
    """For one that allocates nothing. Without the runtime, it counts no references to its arrays."""
    return _jit(function, no_cpython_wrapper=True, _nrt=False)


def inlined(function: _F) -> _F:
    return _jit(function, no_cpython_wrapper=True, _nrt=False, forceinline=True)


def table(rows: int) -> Floats:
    """Each row fills one cache line."""
    room = np.zeros((rows + 1) * 2 * LANES)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * 2 * LANES].reshape(rows, 2 * LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("float64x4")


_LANES = _LanesType()
extending.register_model(_LanesType)(lambda manager, kind: PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = builder.gep(start, [builder.mul(arguments[1], cgutils.intp_t(2 * LANES))])
    return builder.bitcast(builder.gep(row, [arguments[2]]), _VECTOR.as_pointer())


@_intrinsic
def load(typing: Any, array: Any, row: Any, axis: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(array, types.intp, types.intp), code


@_intrinsic
def store(typing: Any, array: Any, row: Any, axis: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _spread(builder, arguments[3])
        builder.store(vector, _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, types.intp, value), code


@inlined
def add_to(array: Floats, row: int, x: Lanes, y: Lanes) -> None:
    store(array, row, X, load(array, row, X) + x)
    store(array, row, Y, load(array, row, Y) + y)


def _spread(builder: Any, value: Any) -> Any:
    """A float stands for itself in every lane."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(cgutils.int32_t, LANES), None))


def _code(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *(_spread(builder, v) for v in values))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    extending.type_callable(operation)(lambda context: lambda a, b: _LANES if (a, b) in operands else None)
    for pair in operands:
        extending.lower_builtin(operation, *pair)(_code(emit))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _of_two(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(typing: Any, one: Any, other: Any) -> Any:
        return _LANES(one, other), _code(emit)

    return _intrinsic(operation)


minimum = _of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# 1 where the first is the smaller, and otherwise 0.
below = _of_two(
    lambda builder, a, b: builder.select(
        builder.fcmp_ordered("<", a, b), _VECTOR([1.0] * LANES), _VECTOR([0.0] * LANES)
    )
)


@_intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64"), [vector])

    return _LANES(_LANES), _code(emit)


@_intrinsic
def any_below(typing: Any, one: Any, other: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(one, other), _code(emit)
