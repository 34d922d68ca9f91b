"""A hash of a scorer that changes when its behaviour may have, but not with comments or layout.

It covers the scorer's source, and the user's own functions, classes, modules and data that this names,
however indirectly. It leaves out installed libraries and their objects, but for arrays and tables; files
that the scorer opens; state that the code itself updates, such as a counter or a cache; and a `draw` that
only makes pictures.

Stored runs hold these hashes. So they follow neither Python's version nor options left at their defaults.
"""

import argparse
import ast
import contextlib
import datetime
import dis
import functools
import hashlib
import inspect
import json
import linecache
import re
import textwrap
from collections import deque
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from ulmus.archives.archive import Archive
from ulmus.core.scripts import is_users
from ulmus.core.secrets import masked
from ulmus.core.seeding import digest
from ulmus.domains.domain import BuiltInDomain, Domain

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
_TIMES = (datetime.date, datetime.time, datetime.timedelta)


def fingerprint(scorer: object) -> str:
    return digest(described(scorer))


def without_keys(description: object) -> str:
    """A fingerprint that stays the same when a key that the scorer holds is replaced."""
    return digest(masked(json.dumps(description), by_shape=False))


def described(scorer: object) -> object:
    state: set[str] = set()
    used: set[str] = set()
    _Reader(state, used).describe(scorer)  # a first reading finds the names, and those that are state
    return _Reader(state, used).describe(scorer)


def fingerprint_with_state(part: object) -> str:
    """For an empty archive or a rule of selection, where what the code updates later is a parameter too."""
    _PartReader(set(), used := set[str]()).describe(part)
    return digest(_PartReader(set(), used).describe(part))


def present_state(part: object) -> str:
    """A hash that shows whether a part has changed within this process. It reads no file of source."""
    return digest(_StateReader(set(), set()).describe(part))


def uses(scorer: object, function: object) -> bool:
    """Whether the scorer names that function, however indirectly."""
    (reader := _Reader(set(), set())).describe(scorer)
    return id(function) in reader.seen


def draws_pictures(draw: object) -> bool:
    """Whether a function that is called `draw` is for pictures. Its parameters tell it from any other."""
    if not isinstance(draw, FunctionType | MethodType):
        return False
    return [name for name in inspect.signature(draw).parameters if name != "self"][:2] == [
        "individual",
        "axes",
    ]


class _Reader:
    def __init__(self, state: set[str], used: set[str]) -> None:
        self._state, self._used = state, used
        self.seen: set[int] = set()

    def describe(self, value: object, depth: int = 0) -> object:
        def all_of(*values: object) -> list[object]:
            return [self.describe(item, depth + 1) for item in values]

        def members(named: Mapping[str, object]) -> list[object]:
            names = sorted(name for name in named if name not in self._state)
            return [(name, self.describe(named[name], depth + 1)) for name in names]

        if isinstance(value, _PLAIN):
            return value.name if isinstance(value, PurePath) else repr(value)  # a task may be moved
        if isinstance(value, _TIMES):
            return str(value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if type(value).__module__.startswith("pandas") and hasattr(value, "to_csv"):
            return digest(value.to_csv(lineterminator="\n"))
        if depth > _DEPTH:
            return None
        if isinstance(value, list | tuple | deque):
            return all_of(*value)
        if isinstance(value, np.ndarray):
            return all_of(*value.flat)
        if isinstance(value, SimpleNamespace | argparse.Namespace):  # its other options may be the run's
            return members({name: item for name, item in vars(value).items() if name in self._used})
        if isinstance(value, dict | MappingProxyType):
            return all_of(*value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(repr, all_of(*(item for item in value if isinstance(item, (*_PLAIN, tuple))))))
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
        if id(value) in self.seen:
            return None
        self.seen.add(id(value))
        if isinstance(value, FunctionType) and is_users(value):
            self._used.update(_names(value.__code__))
            defaults = all_of(value.__defaults__, value.__kwdefaults__)
            return self._source(value) or all_of(value.__code__), defaults, members(self._named_by(value))
        if isinstance(value, ModuleType) and is_users(value):
            imported = (item for item in vars(value).values() if isinstance(item, ModuleType | FunctionType))
            return self._source(value), all_of(*imported)
        if isinstance(value, type) and is_users(value):
            own = {name: item for name, item in vars(value).items() if callable(item) or name[0] != "_"}
            own = self._scoring_members(value, own) if issubclass(value, Domain) else own
            if issubclass(value, Archive):  # its picture decides nothing, and so may change
                own.pop("draw", None)
            return members(own), all_of(*value.__bases__)
        if callable(value) and (inner := getattr(value, "__wrapped__", None)):
            return all_of(inner)
        if isinstance(value, FunctionType | ModuleType | type):
            return value.__name__
        is_judge = type(value).__module__.startswith("ulmus.judges.")
        if is_judge or isinstance(value, Domain | Archive) or is_users(type(value)):
            return all_of(type(value)), members(_attributes(value))
        return type(value).__name__

    def _named_by(self, function: FunctionType) -> dict[str, object]:
        return _named_by(function)

    def _scoring_members(self, kind: type[Domain], members: dict[str, object]) -> dict[str, object]:
        """A domain's members, but for those that decide nothing and so may change."""
        if draws_pictures(members.get("draw")):
            del members["draw"]
        if issubclass(kind, BuiltInDomain):  # stored runs hold the hashes of these
            return members
        return {
            name: item.func if isinstance(item, functools.cached_property) else item
            for name, item in members.items()
            if name not in ("draw", "held_out") or name in self._used
        }

    def _source(self, value: FunctionType | ModuleType) -> object:
        try:
            if isinstance(value, FunctionType) and value.__code__.co_name == "<lambda>":
                tree: ast.AST = _lambda(value.__code__)
            else:
                tree = ast.parse(textwrap.dedent(_text_of(getattr(value, "__code__", value))))
        except (OSError, TypeError, SyntaxError, ValueError):
            self._state.update(_mutated_in_code(value.__code__) if isinstance(value, FunctionType) else ())
            return None
        own = value.__code__.co_varnames if isinstance(value, FunctionType) else ()
        self._state.update(set(_mutated(tree)).difference(own))
        return list(map(_shape, ast.walk(tree)))


class _PartReader(_Reader):
    """Takes in state, and leaves out a global that only shares its name with an attribute."""

    def _named_by(self, function: FunctionType) -> dict[str, object]:
        code, named = function.__code__, _named_by(function)
        return {name: named[name] for name in named if name in code.co_freevars or _loads_global(code, name)}

    def _source(self, value: FunctionType | ModuleType) -> object:
        source = super()._source(value)
        self._state.clear()
        return source


class _StateReader(_PartReader):
    def _source(self, value: FunctionType | ModuleType) -> object:
        return None


def _shape(node: ast.AST) -> object:
    """A node without its children. `ast.dump` and `ast.unparse` change with Python's version."""

    def brief(field: object) -> object:
        if isinstance(field, list):
            return list(map(brief, field))
        return type(field).__name__ if isinstance(field, ast.AST) else repr(field)

    return [(name, brief(field)) for name, field in ast.iter_fields(node) if field not in (None, [])]


def _text_of(code: CodeType | FunctionType | ModuleType) -> str:
    """For generated code, such as a dataclass's methods, `inspect` would first search every loaded module."""
    if (
        isinstance(code, CodeType)
        and code.co_filename[:1] == "<"
        and not linecache.getlines(code.co_filename)
    ):
        raise OSError("it has no source")
    return inspect.getsource(code)


def _lambda(code: CodeType) -> ast.Lambda:
    """The lambda that compiled to this code, found by its last step. `inspect` gives a whole statement."""
    last = max((line, column) for line, _, column, _ in code.co_positions() if line and column is not None)
    around = (
        node
        for node in _lambdas_in("".join(linecache.getlines(code.co_filename)))
        if node.lineno == code.co_firstlineno
        if (node.body.lineno, node.body.col_offset) <= last <= (node.end_lineno, node.end_col_offset)
    )
    return max(around, key=lambda node: node.col_offset)


@functools.lru_cache(16)
def _lambdas_in(source: str) -> list[ast.Lambda]:
    """Cached, since a file would otherwise be parsed again for each lambda in it, at each reading."""
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]


def _attributes(value: object) -> dict[str, object]:
    """The state of an object. For a built-in domain or a judge, the options that are not at their default."""
    kind = type(value)
    if isinstance(value, BuiltInDomain):
        ours = next(base for base in type(value).__mro__ if not is_users(base))
        usual = {name: field.default for name, field in getattr(ours, "model_fields", {}).items()}
        named = {name: getattr(value, name) for name in type(value).model_fields}  # not what it has cached
    elif isinstance(value, Domain):
        return vars(value) | (value.__pydantic_private__ or {})
    else:
        usual = {} if is_users(kind) else {name: getattr(kind, name, None) for name in vars(value)}
        slots = (name for name, _ in inspect.getmembers(kind, inspect.ismemberdescriptor) if name[:2] != "__")
        named = {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}
    return {
        name: item for name, item in named.items() if name not in usual or repr(item) != repr(usual[name])
    }


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _loads_global(code: CodeType, name: str) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    steps = ((step.opname, step.argval) for step in dis.get_instructions(code))
    return ("LOAD_GLOBAL", name) in steps or any(_loads_global(one, name) for one in inner)


def _named_by(function: FunctionType) -> dict[str, object]:
    named = {
        name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__
    }
    if draws_pictures(named.get("draw")) and not _loads_global(function.__code__, "draw"):
        del named["draw"]  # the name is that of some object's attribute
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet bound
            named[name] = cell.cell_contents
    return named


def _mutated_in_code(code: CodeType) -> set[str]:
    """The names that code without source may mutate: all of them, if it calls any mutating method."""
    return {*code.co_names, *code.co_freevars} if _MUTATORS & set(code.co_names) else set()


def _mutated(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
            case ast.AugAssign(ast.Attribute(attr=name)):
                yield name
            case ast.Subscript(ast.Attribute(ast.Name(name), "loc" | "iloc" | "at" | "iat"), ctx=ast.Store()):
                yield name
            case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), ctx=ast.Store()):
                yield name
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), method) if method in _MUTATORS:
                yield name
