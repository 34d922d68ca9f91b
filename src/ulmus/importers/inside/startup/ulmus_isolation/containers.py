"""Copies mutable values between the processes. Each is made empty and then filled, so it can be updated."""

from __future__ import annotations

import array
import collections
import operator
import sys
from importlib import import_module
from typing import Any

from .libraries import describe_dtype

_DICTS: dict[str, Any] = {"Counter": collections.Counter, "OrderedDict": collections.OrderedDict}
_EMPTY: dict[str, Any] = {**_DICTS, "dict": dict, "list": list, "set": set, "bytearray": bytearray}


def recipe(value: Any) -> list[Any] | None:
    """The arguments for `empty`, if the value is a container. A subclass becomes its base."""
    if isinstance(value, collections.defaultdict):
        return ["defaultdict", value.default_factory]
    if isinstance(value, collections.deque):
        return ["deque", value.maxlen]
    if isinstance(value, array.array):
        return ["array", value.typecode]
    if _is_ndarray(value):
        return ["ndarray", describe_dtype(value.dtype), value.shape, "F" if value.flags.fnc else "C"]
    return next(([name] for name, kind in _EMPTY.items() if isinstance(value, kind)), None)


def empty(name: str, *details: Any) -> Any:
    if name == "ndarray":
        return import_module("numpy").zeros(details[1], details[0], details[2])
    if name == "defaultdict":
        return collections.defaultdict(details[0])
    if name == "deque":
        return collections.deque(maxlen=details[0])
    return array.array(details[0]) if name == "array" else _EMPTY[name]()


def contents(value: Any) -> list[Any] | bytes:
    """Return the items of a container, or the attributes of an object that has nothing else."""
    if isinstance(value, (list, set, collections.deque)):
        return list(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, (bytearray, array.array)):
        return bytes(value)
    if _is_ndarray(value):
        plain = sys.modules["numpy"].asarray(value)
        held: list[Any] | bytes = plain.ravel().tolist() if plain.dtype.hasobject else plain.tobytes()
        return held
    return contents({name: item for name, item in vars(value).items() if not _is_behaviour(value, name)})


def fill(value: Any, items: Any) -> None:
    if isinstance(value, (list, bytearray)):
        value[:] = items
    elif isinstance(value, dict):
        value.clear()
        for key, item in zip(items, items[len(items) // 2 :]):
            value[key] = item
    elif isinstance(value, (set, collections.deque)):
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(items)
    elif isinstance(value, array.array):
        value[:] = array.array(value.typecode, bytes(items))
    elif not _is_ndarray(value):
        fill(vars(value), items)
        for name in [name for name in vars(value) if _is_behaviour(value, name)]:
            del vars(value)[name]
    elif value.dtype.hasobject:
        for index, item in zip(sys.modules["numpy"].ndindex(value.shape), items):
            value[index] = item
    elif value.nbytes and value.flags.writeable:
        value[...] = sys.modules["numpy"].frombuffer(items, value.dtype).reshape(value.shape)


def is_unchanged(now: list[Any] | bytes, before: list[Any] | bytes) -> bool:
    if isinstance(now, bytes):
        return now == before
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _is_ndarray(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def _is_behaviour(value: Any, name: str) -> bool:
    """Whether the attribute would hide a method or a property of the object's class."""
    inherited = getattr(type(value), name, None)
    return callable(inherited) or hasattr(inherited, "__get__")
