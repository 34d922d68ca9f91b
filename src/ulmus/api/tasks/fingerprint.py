"""A hash of a scorer that changes when its behaviour may have, but not with comments or layout.

It covers the scorer's source, and the user's own functions, classes, modules and data that this names,
however indirectly. It leaves out installed libraries, files that the scorer opens, and state that the
code itself updates, such as a counter or a cache.
"""

import ast
import contextlib
import functools
import hashlib
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from ulmus.core.scripts import is_users
from ulmus.core.seeding import digest
from ulmus.domains.domain import Domain

_MUTATORS = frozenset(
    {
        "append",
        "appendleft",
        "extend",
        "insert",
        "add",
        "update",
        "setdefault",
        "pop",
        "remove",
        "discard",
        "clear",
    }
)
_DEPTH = 20
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, PurePath, Fraction, Decimal, Enum)


def fingerprint(scorer: object) -> str:
    state: set[str] = set()
    _Reader(state).describe(scorer)  # a first reading finds the names that are state
    return digest(_Reader(state).describe(scorer))


class _Reader:
    def __init__(self, state: set[str]) -> None:
        self._state = state
        self._seen: set[int] = set()

    def describe(self, value: object, depth: int = 0) -> object:
        def all_of(*values: object) -> list[object]:
            return [self.describe(item, depth + 1) for item in values]

        def members(named: Mapping[str, object]) -> list[object]:
            names = sorted(name for name in named if name not in self._state)
            return [(name, self.describe(named[name], depth + 1)) for name in names]

        if isinstance(value, _PLAIN):
            return value.name if isinstance(value, PurePath) else repr(value)  # a task may be moved
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if depth > _DEPTH:
            return None
        if isinstance(value, list | tuple):
            return all_of(*value)
        if isinstance(value, dict):
            return all_of(*value.items())
        if isinstance(value, set | frozenset):
            return sorted(repr(item) for item in value if isinstance(item, _PLAIN))
        if isinstance(value, functools.partial):
            return all_of(value.func, value.args, value.keywords)
        if isinstance(value, re.Pattern):
            return all_of(value.pattern, value.flags)
        if isinstance(value, property):
            return all_of(value.fget)
        if isinstance(value, classmethod):
            return all_of(value.__func__)
        if isinstance(value, MethodType):
            return all_of(value.__func__, value.__self__)
        if isinstance(value, CodeType):
            return value.co_code.hex(), value.co_names, all_of(*value.co_consts)
        if id(value) in self._seen:
            return None
        self._seen.add(id(value))
        if isinstance(value, FunctionType) and is_users(value):
            defaults = all_of(value.__defaults__, value.__kwdefaults__)
            return self._source(value) or all_of(value.__code__), defaults, members(_named_by(value))
        if isinstance(value, ModuleType) and is_users(value):
            imported = (item for item in vars(value).values() if isinstance(item, ModuleType | FunctionType))
            return self._source(value), all_of(*imported)
        if isinstance(value, type) and is_users(value):
            own = {name: item for name, item in vars(value).items() if callable(item) or name[0] != "_"}
            return members(own), all_of(*value.__bases__)
        if callable(value) and (inner := getattr(value, "__wrapped__", None)):
            return all_of(inner)
        if isinstance(value, FunctionType | ModuleType | type):
            return value.__name__
        if isinstance(value, Domain):  # its options, and not what it has cached
            return all_of(type(value)), members(
                {name: getattr(value, name) for name in type(value).model_fields}
            )
        if is_users(type(value)) or type(value).__module__.startswith("ulmus.judges."):
            return all_of(type(value)), members(getattr(value, "__dict__", {}))
        return type(value).__name__

    def _source(self, value: FunctionType | ModuleType) -> str | None:
        if value.__name__ == "<lambda>":  # its source would be the whole statement around it
            self._state.update(_mutated_in_code(value.__code__))
            return None
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(getattr(value, "__code__", value))))
        except (OSError, TypeError, SyntaxError):
            self._state.update(_mutated_in_code(value.__code__) if isinstance(value, FunctionType) else ())
            return None
        own = value.__code__.co_varnames if isinstance(value, FunctionType) else ()
        self._state.update(set(_mutated(tree)).difference(own))
        return ast.unparse(tree)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _named_by(function: FunctionType) -> dict[str, object]:
    named = {
        name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet bound
            named[name] = cell.cell_contents
    return named


def _mutated_in_code(code: CodeType) -> set[str]:
    """Without source, code that calls any mutating method is taken to mutate all that it names."""
    return {*code.co_names, *code.co_freevars} if _MUTATORS & set(code.co_names) else set()


def _mutated(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
            case ast.AugAssign(ast.Attribute(attr=name)):
                yield name
            case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), ctx=ast.Store()):
                yield name
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), method) if method in _MUTATORS:
                yield name
