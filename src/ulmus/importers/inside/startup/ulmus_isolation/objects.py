"""Passes values that are not plain data: classes, enums, records, exceptions, and objects behind proxies."""

from __future__ import annotations

import enum
import os
import sys
import types
import weakref
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import errors, proxies

if TYPE_CHECKING:
    from .link import Link
    from .values import Exchange

_PLAIN_TYPES = (bool, int, float, complex, str, bytes, list, tuple, dict, set, frozenset, object)
_DATA_CLASSES = {("types", "SimpleNamespace")} | {
    (f"networkx.classes.{name.lower()}", name) for name in ("Graph", "DiGraph", "MultiGraph", "MultiDiGraph")
}
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_INTERNALS = (types.FrameType, types.CodeType, types.TracebackType, types.CellType)


class Objects:
    """One side's table of the objects that both share. The evaluator's side trusts no name it is sent."""

    def __init__(self, link: Link) -> None:
        self._link, self._evaluation = link, link.evaluation
        self._exported: dict[int, list[Any]] = {}  # the object, and how often it has been sent
        self._proxies: dict[int, weakref.ref[proxies.Proxy]] = {}
        self._stand_ins: dict[int, type] = {}  # for the other side's classes of records and exceptions
        self._originals: dict[type, int] = {}
        self._records: dict[type, bool] = {}
        self.released: list[tuple[int, int]] = []

    def export(self, value: Any, exchange: Exchange) -> list[Any]:
        if isinstance(value, _INTERNALS):
            raise TypeError(f"a {type(value).__name__} cannot pass between the evaluator and the candidate")
        self._link.listen()  # any thread of the other side's may use it
        bases = (value if isinstance(value, type) else type(value)).__mro__
        shared = [base for base in bases if self._link.is_host and self._is_shared(base)]
        return ["proxy", self._hold(value), *proxies.describe(value), exchange.pack_all(shared[:1])]

    def release(self, released: list[list[int]]) -> None:
        for number, times in released:
            if held := self._exported.get(number):
                held[1] -= times
                if held[1] <= 0:
                    del self._exported[number]

    def proxy(self, number: int) -> proxies.Proxy | None:
        return self._proxies[number]() if number in self._proxies else None

    def forget(self, number: int, times: int) -> None:
        if self.proxy(number) is None:
            self._proxies.pop(number, None)
        self.released.append((number, times))

    def pack_known(self, value: Any, exchange: Exchange) -> list[Any] | None:
        """Pack a value that the other side has already or can rebuild. Returns None for any other."""
        kind = type(value)
        if issubclass(kind, proxies.Proxy):
            return ["yours", value._ulmus.number]
        if value is NotImplemented or value is Ellipsis:
            return ["constant", value is Ellipsis]
        if isinstance(value, BaseException):
            return ["exception", exchange.pack_all(errors.take_apart(value, self._link.is_candidates_file))]
        if isinstance(value, enum.Enum) and self._is_shared(kind):
            return ["member", exchange.pack(kind), exchange.pack(value.value)]
        if isinstance(value, enum.Enum) and not isinstance(value, (int, str)):
            return self.export(value, exchange)
        if isinstance(value, type):
            if value in self._originals:
                return ["yours", self._originals[value]]
            if issubclass(value, BaseException):
                base = next((base for base in value.__bases__ if issubclass(base, BaseException)), None)
                return ["exception class", self._hold(value), *_name(value), exchange.pack(base)]
            if not self._link.is_host and not self._is_shared(value) and (form := _record_form(value)):
                return ["record class", self._hold(value), value.__name__, *form]
        if (isinstance(value, _NAMED) or kind.__name__ == "ufunc") and self._has_a_name(value):
            return ["named", *_name(value)]
        return None

    def unpack(self, node: list[Any], exchange: Exchange) -> Any:
        tag, first = node[:2]
        if tag == "yours":
            return self._exported[first][0]
        if tag == "proxy":
            proxy = self.proxy(first)
            if proxy is None:
                proxy = proxies.make(self._link, first, node[2], node[3], exchange.unpack(node[4]))
                self._proxies[first] = weakref.ref(proxy)
            proxy._ulmus.times += 1
            return proxy
        if tag == "constant":
            return Ellipsis if first else NotImplemented
        if tag == "exception":
            return errors.build(self._link.is_candidates_file, *exchange.unpack(first))
        if tag == "member" and isinstance(kind := exchange.unpack(first), enum.EnumMeta):
            return kind(exchange.unpack(node[2]))
        if tag == "named":
            return self._named(first, node[2])
        if tag == "exception class":
            known = _loaded(node[2], node[3])
            if isinstance(known, type) and issubclass(known, BaseException):
                return known
            return self._stand_in(first, lambda: errors.stand_in(node[2], node[3], exchange.unpack(node[4])))
        if tag == "record class" and self._link.is_host:
            return self._stand_in(first, lambda: _record_class(*node[2:]))
        raise ValueError(f"a value with the tag {tag!r} cannot be read")

    def is_record(self, value: Any) -> bool:
        """Whether it crosses as a copy of its attributes, because both sides have its class."""
        kind = type(value)
        if not self._is_record_class(kind):
            return False
        return self._is_shared(kind) or not any(name.startswith("_") for name in vars(value))

    def empty_record(self, kind: Any) -> Any:
        if not issubclass(type(kind), type) or not self._is_record_class(kind):
            raise TypeError("that is not a class of records")
        return kind() if _name(kind) in _DATA_CLASSES else object.__new__(kind)

    def _is_record_class(self, kind: type) -> bool:
        if kind in self._originals or _name(kind) in _DATA_CLASSES:
            return True
        if self._is_shared(kind):
            return _is_only_attributes(kind)
        if kind not in self._records:
            self._records[kind] = not self._link.is_host and bool(_record_form(kind))
        return self._records[kind]

    def _is_shared(self, value: Any) -> bool:
        """Whether it is defined in a module of the task's that the candidate may import too."""
        file = getattr(sys.modules.get(_name(value)[0]), "__file__", None)
        return isinstance(file, str) and os.path.abspath(file) in self._evaluation.files

    def _has_a_name(self, value: Any) -> bool:
        """Whether the other side will take its own of that name."""
        if _loaded(*_name(value)) is not value:
            return False
        if self._link.is_host:
            return self._is_harmless_class(value)
        file = getattr(sys.modules[_name(value)[0]], "__file__", None) or ""
        is_installed = os.path.realpath(file).startswith(tuple(self._evaluation.fields["system"]))
        return is_installed or _name(value)[0] in sys.builtin_module_names or self._is_shared(value)

    def _is_harmless_class(self, value: Any) -> bool:
        if not isinstance(value, type):
            return False
        is_scalar = issubclass(value, getattr(sys.modules.get("numpy"), "generic", ()))
        return value in _PLAIN_TYPES or is_scalar or _name(value) in _DATA_CLASSES or self._is_shared(value)

    def _named(self, module: str, name: str) -> Any:
        file = os.sep + module.replace(".", os.sep) + ".py"
        is_shared = any(path.endswith(file) for path in self._evaluation.files)
        if self._link.is_host or is_shared or (module, name) in _DATA_CLASSES:
            import_module(module)
        found = _loaded(module, name)
        if not self._link.is_host and not self._is_harmless_class(found):
            raise TypeError(f"{module}.{name} cannot pass from the candidate to the evaluator")
        return found

    def _hold(self, value: Any) -> int:
        self._exported.setdefault(id(value), [value, 0])[1] += 1
        return id(value)

    def _stand_in(self, number: int, make: Any) -> type:
        if number not in self._stand_ins:
            self._stand_ins[number] = make()
            self._originals[self._stand_ins[number]] = number
        return self._stand_ins[number]


def _name(value: Any) -> tuple[str, str]:
    if isinstance(value, types.ModuleType):
        return value.__name__, ""
    module = getattr(value, "__module__", None) or ("numpy" if type(value).__name__ == "ufunc" else "")
    return str(module), getattr(value, "__qualname__", value.__name__)


def _loaded(module: str, name: str) -> Any:
    """Look up a name in a loaded module, without importing and without running its `__getattr__`."""
    found: Any = sys.modules.get(module)
    for part in filter(None, name.split(".")):
        found = vars(found).get(part) if issubclass(type(found), (type, types.ModuleType)) else None
    return found


def _is_only_attributes(kind: type) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    has_constructor = any("__new__" in vars(base) for base in kind.__mro__[:-1])
    return not has_slots and not has_constructor and kind.__dictoffset__ != 0


def _record_form(kind: type) -> list[Any] | None:
    """The fields and options of a class that has no behaviour but a constructor and a dataclass's own."""
    if not _is_only_attributes(kind) or issubclass(kind, proxies.Proxy):
        return None
    fields = list(getattr(kind, "__dataclass_fields__", ()))
    for base in kind.__mro__[:-1]:
        for name, member in vars(base).items():
            is_written = isinstance(member, types.FunctionType) and member.__code__.co_filename != "<string>"
            if name in ("__init__", "__post_init__", "__repr__", "__replace__", "__annotate_func__"):
                continue
            if is_written or not (name.startswith("__") or name in fields):
                return None
    options = getattr(kind, "__dataclass_params__", None)
    return [
        fields,
        {name: getattr(options, name, False) for name in ("eq", "order", "frozen", "unsafe_hash")},
    ]


def _record_class(name: str, fields: list[str], options: dict[str, bool]) -> type:
    made: type = import_module("dataclasses").make_dataclass(name, fields, **options)
    return made
