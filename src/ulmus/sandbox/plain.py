"""Encodes plain data as JSON, the only form in which values enter or leave the sandbox.

Tuples, sets, bytes, complex numbers, dictionaries with any keys and NumPy arrays keep their types, as
objects of one member. Reading builds those types and nothing else, so a forged message can run no code.
"""

import base64
import json
import math
from collections.abc import Mapping
from typing import Any

try:
    import numpy as np

    HAS_NUMPY = True
except ModuleNotFoundError:  # the candidate's environment need not have it
    HAS_NUMPY = False

_SCALARS = frozenset({type(None), bool, float, str})
_HUGE = 10**600  # Python may refuse to read an integer of more digits, unless they are hexadecimal
_ARRAY_KINDS = "biufc"


def dumps(value: object) -> bytes:
    """Encode a value. Raises `TypeError` for anything that is not plain data."""
    return json.dumps(_tagged(value)).encode()


def loads(message: bytes) -> Any:
    """Decode a message. Raises `ValueError` for anything that `dumps` could not have written."""
    try:
        return json.loads(message, object_hook=_untagged)
    except (TypeError, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _tagged(value: object) -> object:
    if isinstance(value, int) and not -_HUGE < value < _HUGE:
        return {"int": hex(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        kinds = set(map(type, value))
        as_it_is = kinds <= _SCALARS or (kinds == {int} and min(value) > -_HUGE and max(value) < _HUGE)
        return value if as_it_is else [_tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _tagged(list(value))}
    if isinstance(value, set | frozenset):
        return {"set": _tagged(list(value))}
    if isinstance(value, Mapping):
        return {"dict": [_tagged(list(value)), _tagged(list(value.values()))]}
    if isinstance(value, bytes | bytearray):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if HAS_NUMPY and isinstance(value, np.ndarray) and value.dtype.kind in _ARRAY_KINDS:
        return {"array": [value.dtype.str, list(value.shape), _tagged(value.tobytes())]}
    if HAS_NUMPY and isinstance(value, np.generic) and value.dtype.kind in _ARRAY_KINDS:
        return _tagged(value.item())
    if HAS_NUMPY and hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):  # JAX's or PyTorch's
        return _tagged(np.asarray(value)[()])
    raise TypeError(
        f"{type(value).__name__} is not plain data: use numbers, text, lists, tuples, sets, "
        "dictionaries or arrays of numbers"
    )


def _untagged(tagged: dict[str, Any]) -> object:
    # Sets and dictionaries are built in a Python loop, which a deadline can interrupt if keys collide.
    match tagged:
        case {"tuple": list(items)}:
            return tuple(items)
        case {"set": list(items)}:
            return {item for item in items}  # noqa: C416
        case {"dict": [list(keys), list(values)]}:
            return {key: value for key, value in zip(keys, values, strict=True)}  # noqa: C416
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"bytes": str(text)}:
            return base64.b64decode(text)
        case {"complex": [float(real), float(imaginary)]}:
            return complex(real, imaginary)
        case {"array": [str(kind), list(shape), bytes(raw)]} if _numeric(kind) and _modest(shape, raw):
            if not HAS_NUMPY:
                raise ModuleNotFoundError("No module named 'numpy', which an array as an argument needs")
            return np.frombuffer(raw, kind).reshape(shape).copy()
    raise ValueError("not plain data")


def _modest(shape: list[int], raw: bytes) -> bool:
    """Whether a shape is safe. An empty array can claim any number of rows for a scorer to loop over."""
    return bool(raw) or math.prod(max(1, int(size)) for size in shape[:64]) <= 1_000_000


def _numeric(kind: str) -> bool:
    return 3 <= len(kind) <= 4 and kind[0] in "<>|" and kind[1] in _ARRAY_KINDS and kind[2:].isdigit()
