"""The format in which values cross between the evaluator and the host: JSON, and bytes beside it.

A scalar stands for itself, and anything else is a list that starts with a tag. Reading it runs no code of
the sender's. Containers are numbered in the order in which they are met, and a reply carries on the
numbering of its request, so that aliases, cycles and arguments changed in place all survive.
"""

from __future__ import annotations

import array
from typing import TYPE_CHECKING, Any

from . import containers, libraries

if TYPE_CHECKING:
    from .objects import Objects

_SCALARS = {type(None), bool, float, str}
_LARGE = 2**63  # from here on, Python may refuse to write an integer in decimal
_MANY = 16  # numbers of one kind, from which they go as bytes
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Exchange:
    """Packs and unpacks the values of one request and its reply, on one side."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._containers: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._received: list[tuple[int, list[Any] | bytes]] = []
        self.outgoing: list[bytes] = []
        self.incoming: list[bytes] = []

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is int:
            return value if -_LARGE < value < _LARGE else ["int", hex(value)]
        if kind is tuple or kind is frozenset:
            return [kind.__name__, self.pack_all(value)]
        if kind is bytes:
            self.outgoing.append(value)
            return ["bytes", len(self.outgoing) - 1]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if kind is list or kind is dict:
            return self._pack_container(value, "container", [kind.__name__])
        if (node := self._objects.pack_known(value, self)) is not None:
            return node
        if self._objects.is_record(value):
            return self._pack_container(value, "record", [kind])
        if parts := libraries.take_apart(value):
            return ["built", parts[0], self.pack_all(parts[1])]
        if not _adds_methods(kind):
            if recipe := containers.recipe(value):
                return self._pack_container(value, "container", recipe)
            for base in (int, float, str, bytes, tuple, frozenset):
                if isinstance(value, base):
                    return self.pack(str.__str__(value) if base is str else base(value))  # type: ignore[arg-type]
        if kind in _VIEWS:
            return self.pack(dict.fromkeys(value) if kind is _VIEWS[0] else list(value))
        return self._objects.export(value, self)

    def pack_all(self, items: Any) -> list[Any]:
        if len(items) >= _MANY:
            kinds = set(map(type, items))
            if kinds == {float} or (kinds == {int} and min(items) > -_LARGE and max(items) < _LARGE):
                code = "d" if float in kinds else "q"
                return ["numbers", code, self.pack(array.array(code, items).tobytes())]
            if kinds <= _SCALARS:
                return ["items", *items]
        return ["items", *map(self.pack, items)]

    def unpack(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag = node[0]
        if tag == "items":
            return [self.unpack(item) if type(item) is list else item for item in node[1:]]
        if tag == "tuple":
            return tuple(self.unpack(node[1]))
        if tag == "container" or tag == "record":
            make: Any = containers.empty if tag == "container" else self._objects.empty_record
            value = make(*self.unpack(node[1]))
            number = self._number(value)
            containers.fill(value, self.unpack(node[2]))
            self._received.append((number, containers.contents(value)))
            return value
        if tag == "again":
            return self._containers[node[1]]
        if tag == "bytes":
            return self.incoming[node[1]]
        if tag == "numbers":
            return array.array(node[1], self.unpack(node[2])).tolist()
        if tag == "built":
            return libraries.BUILDERS[node[1]](*self.unpack(node[2]))
        if tag == "int":
            return int(node[1], 16)
        if tag == "frozenset":
            return frozenset(self.unpack(node[1]))
        return self._objects.unpack(node, self)

    def pack_changes(self) -> list[Any]:
        """The new contents of each container that was received and has changed since."""
        changes = []
        for number, before in self._received:
            if not containers.is_unchanged(now := containers.contents(self._containers[number]), before):
                changes.append([number, self._pack_contents(now)])
        return changes

    def apply(self, changes: list[Any]) -> None:
        for number, node in changes:
            containers.fill(self._containers[number], self.unpack(node))

    def checkpoint(self) -> int:
        return len(self._containers)

    def rewind(self, checkpoint: int) -> None:
        """Forget what was packed since then, because it will not be sent."""
        for value in self._containers[checkpoint:]:
            del self._numbers[id(value)]
        del self._containers[checkpoint:]

    def _number(self, value: Any) -> int:
        number = self._numbers[id(value)] = len(self._containers)
        self._containers.append(value)
        return number

    def _pack_container(self, value: Any, tag: str, recipe: list[Any]) -> list[Any]:
        head = self.pack_all(recipe)
        self._number(value)
        return [tag, head, self._pack_contents(containers.contents(value))]

    def _pack_contents(self, items: list[Any] | bytes) -> Any:
        return self.pack(items) if isinstance(items, bytes) else self.pack_all(items)


def _adds_methods(kind: type) -> bool:
    """Whether a copy as its plain base would lack methods of the class."""
    own = [base for base in kind.__mro__ if base.__module__.partition(".")[0] not in _PLAIN_MODULES]
    plain = [base for base in kind.__mro__ if base not in own]
    return any(
        (not name.startswith("_") or name in ("__getattr__", "__missing__"))
        and (callable(member) or isinstance(member, property))
        and not any(hasattr(base, name) for base in plain)
        for base in own
        for name, member in vars(base).items()
    )


_PLAIN_MODULES = ("builtins", "collections", "array", "numpy")
