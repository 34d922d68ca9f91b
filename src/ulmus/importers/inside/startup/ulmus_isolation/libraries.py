"""Copies immutable values of well-known libraries, by taking them apart and building them again.

The parts come from the candidate, so a builder calls only fixed constructors, and none that evaluates text.
"""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

_SPARSE = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
_SYMBOLIC = ("Add", "Mul", "Pow", "exp", "log", "sin", "cos", "Abs")


def _is(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def take_apart(value: Any) -> tuple[str, list[Any]] | None:
    """Return the name of a value's builder and that builder's arguments, or None for an unknown kind."""
    if isinstance(value, (range, slice)):
        return type(value).__name__, [value.start, value.stop, value.step]
    if _is(value, "numpy", "generic"):
        return "numpy scalar", [sys.modules["numpy"].asarray(value)]
    if _is(value, "numpy", "dtype"):
        return "dtype", [describe_dtype(value)]
    if isinstance(value, complex):
        return "complex", [value.real, value.imag]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "namedtuple", [type(value).__name__, tuple(value._fields), tuple(value)]
    if _is(value, "fractions", "Fraction"):
        return "Fraction", [value.numerator, value.denominator]
    if _is(value, "decimal", "Decimal"):
        return "Decimal", [str(value)]
    if _is(value, "pathlib", "PurePath"):
        return "Path", [str(value)]
    if _is(value, "datetime", "timedelta"):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    for name in ("datetime", "date", "time"):
        if _is(value, "datetime", name):
            return "date", [name, value.isoformat()]
    if _is(value, "torch", "Tensor") and str(value.dtype) != "torch.bfloat16" and not value.is_sparse:
        # On the CPU the array shares the tensor's memory, so a change in place crosses with it.
        return "tensor", [value.detach().cpu().resolve_conj().numpy(), str(value.device)]
    if _is(value, "jax", "Array") and not _is(value, "jax.core", "Tracer"):
        return "jax", [sys.modules["numpy"].asarray(value)]
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        entries, is_matrix = value.tocoo(), _is(value, "scipy.sparse", "spmatrix")
        return "sparse", [entries.data, entries.row, entries.col, value.shape, value.format, is_matrix]
    if _is(value, "scipy.optimize", "OptimizeResult"):
        return "OptimizeResult", [dict(value)]
    return _of_pandas(value) or _of_sympy(value)


def _of_pandas(value: Any) -> tuple[str, list[Any]] | None:
    if _is(value, "pandas", "DataFrame"):
        return "DataFrame", [[value.iloc[:, n] for n in range(value.shape[1])], value.index, value.columns]
    if _is(value, "pandas", "Series"):
        return "Series", [value.to_numpy(), str(value.dtype), value.index, value.name]
    if _is(value, "pandas", "RangeIndex"):
        return "Index", [range(value.start, value.stop, value.step), list(value.names)]
    if _is(value, "pandas", "Index"):
        return "Index", [value.tolist(), list(value.names)]
    if _is(value, "pandas.api.typing", "NAType"):
        return "NA", []
    return None


def _of_sympy(value: Any) -> tuple[str, list[Any]] | None:
    if _is(value, "sympy", "Rational"):
        return "Rational", [int(value.p), int(value.q)]
    if _is(value, "sympy", "Float"):
        return "Float", [[int(part) for part in value._mpf_], value._prec]
    if _is(value, "sympy", "Symbol"):
        return "Symbol", [value.name, value.assumptions0]
    if _is(value, "sympy", "Expr") and type(value).__name__ in _SYMBOLIC:
        return "expression", [type(value).__name__, value.args]
    return None


def describe_dtype(dtype: Any) -> Any:
    return dtype.descr if dtype.names else dtype.str


def _one_of(name: str, names: tuple[str, ...]) -> str:
    if name not in names:
        raise ValueError(f"{name!r} is not one of {names}")
    return name


@functools.lru_cache(256)
def _namedtuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)  # it takes only identifiers


def _sparse(data: Any, rows: Any, columns: Any, shape: Any, form: str, is_matrix: bool) -> Any:
    sparse = import_module("scipy.sparse")
    kind = sparse.coo_matrix if is_matrix else sparse.coo_array
    return kind((data, (rows, columns)), shape=shape).asformat(_one_of(form, _SPARSE))


def _frame(series: list[Any], index: Any, columns: Any) -> Any:
    frame = import_module("pandas").DataFrame({n: one.array for n, one in enumerate(series)}, index=index)
    frame.columns = columns
    return frame


def _index(labels: Any, names: list[Any]) -> Any:
    return import_module("pandas").Index(labels).set_names(names)


def _float(parts: list[int], precision: int) -> Any:
    return import_module("sympy").Float(tuple(map(int, parts)), precision=int(precision))


def _expression(name: str, arguments: tuple[Any, ...]) -> Any:
    sympy = import_module("sympy")
    if not all(isinstance(argument, sympy.Expr) for argument in arguments):  # it would evaluate a string
        raise TypeError("the expression holds something that cannot leave the candidate's process")
    return getattr(sympy, _one_of(name, _SYMBOLIC))(*arguments)


def _date(name: str, text: str) -> Any:
    return getattr(import_module("datetime"), _one_of(name, ("datetime", "date", "time"))).fromisoformat(text)


BUILDERS: dict[str, Callable[..., Any]] = {
    "range": range,
    "slice": slice,
    "complex": complex,
    "namedtuple": lambda name, fields, items: _namedtuple(name, fields)(*items),
    "Fraction": lambda above, below: import_module("fractions").Fraction(int(above), int(below)),
    "Decimal": lambda text: import_module("decimal").Decimal(text),
    "Path": lambda text: import_module("pathlib").Path(text),
    "timedelta": lambda *parts: import_module("datetime").timedelta(*parts),
    "date": _date,
    "numpy scalar": lambda array: import_module("numpy").asarray(array)[()],
    "dtype": lambda description: import_module("numpy").dtype(description),
    "tensor": lambda array, device: import_module("torch").from_numpy(array).to(str(device)),
    "jax": lambda array: import_module("jax.numpy").asarray(array),
    "sparse": _sparse,
    "OptimizeResult": lambda fields: import_module("scipy.optimize").OptimizeResult(fields),
    "DataFrame": _frame,
    "Series": lambda values, dtype, index, name: import_module("pandas").Series(values, index, dtype, name),
    "Index": _index,
    "NA": lambda: import_module("pandas").NA,
    "Rational": lambda above, below: import_module("sympy").Rational(int(above), int(below)),
    "Float": _float,
    "Symbol": lambda name, assumptions: import_module("sympy").Symbol(name, **assumptions),
    "expression": _expression,
}
