"""Stand-ins for objects that stay in the other process, and what each side lets the other do with them.

The evaluator's stand-ins never ask the candidate whether it equals, exceeds or contains a value of the
evaluator's, so such an object cannot lie about an answer, nor learn one.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .link import Link


def _special(names: str) -> list[str]:
    return [f"__{name}__" for name in names.split()]


_HARMLESS = _special("call next repr str hash")
_COMPARISONS = _special("eq ne lt le gt ge")
_OF_OBJECTS = _special(
    "iter len bool getitem setitem delitem reversed enter exit int float complex index neg pos abs invert "
    "round format array fspath"
)
_OPERATORS = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_ARITHMETIC = [f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")]
_SPECIAL = (*_HARMLESS, *_COMPARISONS, *_OF_OBJECTS, *_ARITHMETIC, "__contains__")
_LABELS = _special("name qualname doc module")
_OBJECTS = "objects"  # the permit to use an object of the candidate's in any way but calling it
_KINDS = {"function": types.FunctionType, "class": type}

host_link: Link | None = None  # in a host, and in the forks of its candidate


class Handle:
    def __init__(self, link: Link, number: int, kind: str, bases: list[Any]) -> None:
        self.link, self.number, self.kind = link, number, kind
        self.bases = tuple(base for base in bases if issubclass(type(base), type)) or (object,)
        self.times = 0  # that it was received
        self.label = ""  # the name that the evaluator knows it by
        self.module = ""
        self.methods: dict[str, Any] = {}
        self.items: list[Any] | None = None

    def __del__(self) -> None:
        self.link.objects.forget(self.number, self.times)


class Proxy:
    __slots__ = ("__weakref__", "_ulmus")
    _ulmus: Handle

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        handle = self._ulmus
        return _KINDS.get(handle.kind) or (type(self) if handle.bases == (object,) else handle.bases[0])

    def __getattr__(self, name: str) -> Any:
        handle = self._ulmus
        link, evaluation = handle.link, handle.link.evaluation
        if name in handle.methods:
            return handle.methods[name]
        if name == "__bases__" and handle.kind == "class":
            return handle.bases
        if name == "__signature__" and callable(self):
            return _signature(link.request("signature", self))
        if name in _LABELS:
            return str(link.request("get", self, name))
        if name.startswith("__") and name != "__dict__":  # NumPy, for one, would take a pointer from it
            raise AttributeError(name)
        if not link.is_host and not evaluation.could_permit(_OBJECTS):
            raise AttributeError(_not_plain(self))
        value = link.request("get", self, name)
        if not link.is_host:
            evaluation.permits(_OBJECTS)
        if isinstance(value, Proxy) and value._ulmus.kind == "method":
            value._ulmus.label, handle.methods[name] = name, value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        self._ulmus.methods.pop(name, None)
        self._ulmus.link.request("set", self, name, value)

    def __dir__(self) -> list[str]:
        return [str(name) for name in self._ulmus.link.request("dir", self)]

    def __instancecheck__(self, other: Any) -> bool:
        return isinstance(other, Proxy) and self._ulmus.link.request("isinstance", self, other) is True

    def __copy__(self) -> Any:
        return self._ulmus.link.request("copy", self, False)

    def __deepcopy__(self, memo: Any) -> Any:
        return self._ulmus.link.request("copy", self, True)

    def __reduce_ex__(self, protocol: Any) -> Any:
        handle = self._ulmus
        if handle.link.is_host:
            return _inherited, (handle.number,)
        if handle.module:
            return _imported, (handle.module, handle.label)
        raise TypeError(f"an object of the candidate's class {type(self).__name__} cannot be pickled")


def _inherited(number: int) -> Any:
    assert host_link is not None
    return host_link.objects.proxy(number)


def _imported(module: str, name: str) -> Any:
    return getattr(import_module(module), name)


def describe(value: Any) -> list[Any]:
    """Return what a proxy needs to know of a value: its kind, and its class's name and special methods."""
    kinds = {"class": type, "function": types.FunctionType, "method": types.MethodType}
    kind = next((name for name, base in kinds.items() if isinstance(value, base)), "object")
    return [kind, _outline(type(value))]  # type: ignore[arg-type]


@functools.lru_cache(1024)
def _outline(kind: type) -> str:
    has = [name for name in _SPECIAL if any(vars(base).get(name) for base in kind.__mro__)]
    return " ".join([kind.__name__.replace(" ", "_"), *has])


def make(link: Link, number: int, kind: str, outline: str, bases: list[Any]) -> Proxy:
    proxy: Proxy = object.__new__(proxy_class(outline))
    object.__setattr__(proxy, "_ulmus", Handle(link, number, kind, bases))
    return proxy


@functools.lru_cache(1024)
def proxy_class(outline: str) -> Any:
    name, *has = outline.split()
    members: dict[str, Any] = {special: _forwarder(special) for special in _SPECIAL if special in has}
    members.update(__slots__=(), __doc__=property(lambda self: self.__getattr__("__doc__")))
    return type(name, (Proxy,), members)


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(self: Proxy, /, *arguments: Any, **keywords: Any) -> Any:
        handle = self._ulmus
        link, permits = handle.link, handle.link.evaluation.permits
        if name == "__call__":
            return link.call(self, arguments, keywords)
        if link.is_host or name in _HARMLESS:
            pass
        elif name in _COMPARISONS:
            if not isinstance(arguments[0], Proxy):
                return NotImplemented
            answer = link.request("special", self, name, *arguments)
            return answer if answer is NotImplemented else answer is True
        elif name == "__iter__" and hasattr(type(self), "__next__"):
            return self
        elif name == "__iter__" and not permits(_OBJECTS):
            if handle.items is None:  # so that it is the same each time that it is looked at
                handle.items = list(link.request("special", self, name))
            return iter(handle.items)
        elif name == "__contains__":
            if not permits(name):
                return any(item == arguments[0] for item in self)  # type: ignore[attr-defined]
        elif name in _ARITHMETIC and not isinstance(arguments[0], Proxy):
            if not permits("arithmetic"):
                return NotImplemented
        elif name != "__format__" and not permits(_OBJECTS):
            raise TypeError(_not_plain(self))
        return link.request("special", self, name, *arguments, **keywords)

    return forward


def _not_plain(proxy: Proxy) -> str:
    return f"the program gave an object of its class {type(proxy).__name__}, where plain data is expected"


def _signature(parameters: list[tuple[str, int, bool, Any]]) -> Any:
    inspect = import_module("inspect")
    return inspect.Signature(
        [
            inspect.Parameter(name, kind, default=default if has_default else inspect.Parameter.empty)
            for name, kind, has_default, default in parameters
        ]
    )


def perform(link: Link, action: str, target: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Do what the other side's proxy asks."""
    if action == "call":
        return target(*arguments, **keywords)
    if not link.is_host:
        _check(link, action, target, arguments)
    if action == "special" and arguments[0] in _SPECIAL:
        return getattr(type(target), arguments[0])(target, *arguments[1:], **keywords)
    if action == "isinstance":
        return isinstance(arguments[0], target)
    if action == "copy":
        return getattr(import_module("copy"), "deepcopy" if arguments[0] else "copy")(target)
    if action == "signature":
        parameters = import_module("inspect").signature(target).parameters.values()
        return [(p.name, int(p.kind), p.default is not p.empty, p.default) for p in parameters]
    actions: dict[str, Any] = {"get": getattr, "set": setattr, "dir": dir}
    return actions[action](target, *arguments)


def _check(link: Link, action: str, target: Any, arguments: tuple[Any, ...]) -> None:
    """Refuse a candidate's request to look inside the evaluator's object, or to change its behaviour."""
    if action not in ("get", "set"):
        return
    name = arguments[0]
    is_private = name.startswith("__") or (name.startswith("_") and not link.evaluation.could_permit(name))
    if type(name) is not str or (is_private and (action == "set" or name not in _LABELS)):
        raise AttributeError(f"{name} is the evaluator's own")
    if name.startswith("_") and not name.startswith("__") and hasattr(target, name):
        link.evaluation.permits(name)
    if action == "set":
        is_code = isinstance(target, (type, types.ModuleType, types.FunctionType))
        if is_code or callable(getattr(target, name, None)) or not link.evaluation.permits(f"set {name}"):
            raise AttributeError(f"{name} is the evaluator's, and cannot be changed")


proxy_class(_outline(types.FunctionType))  # once, and not in each fork
