"""The places in a JSON value, each with the part of a JSON Schema that describes it."""

import copy
import functools
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Node = Mapping[str, Any]  # of a schema
Path = tuple[str | int, ...]

_TYPES: dict[str, type | tuple[type, ...]] = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "string": str,
    "array": list,
    "object": dict,
}


@dataclass(frozen=True)
class Place:
    path: Path
    value: Any
    node: Node
    others: tuple[Node, ...] = ()  # the other members of its union, such as null for an optional field

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


@dataclass(frozen=True)
class Schema:
    """A schema as pydantic writes one."""

    root: Node

    def places(self, value: Any, node: Node | None = None, path: Path = ()) -> Iterator[Place]:
        """The value and all that is inside it, with a container before its contents."""
        members = self.members(self.root if node is None else node)
        node = next((one for one in members if _describes(one, value)), members[0])
        yield Place(path, value, node, tuple(one for one in members if one is not node))
        if isinstance(value, dict):
            rest = node.get("additionalProperties")
            for name, item in value.items():
                inner = node.get("properties", {}).get(name, rest if isinstance(rest, dict) else {})
                yield from self.places(item, inner, (*path, name))
        elif isinstance(value, list):
            first = node.get("prefixItems", ())
            for at, item in enumerate(value):
                yield from self.places(
                    item, first[at] if at < len(first) else node.get("items", {}), (*path, at)
                )

    def members(self, node: Node) -> list[Node]:
        """The members of a union, or else the node alone, with references followed."""
        if "$ref" in node:
            return self.members(self.root["$defs"][node["$ref"].rpartition("/")[2]])
        union = node.get("anyOf") or node.get("oneOf") or node.get("allOf") or ()
        return [member for one in union for member in self.members(one)] or [node]


def choices(node: Node) -> list[Any]:
    """All the values of an enumeration, a constant or a boolean, and otherwise none."""
    if "const" in node:
        return [node["const"]]
    return list(node.get("enum") or [False, True] * (node.get("type") == "boolean"))


def is_number(node: Node) -> bool:
    return node.get("type") in ("number", "integer") and not choices(node)


def bounds(node: Node) -> tuple[float, float]:
    """A number's lowest and highest values, which are infinite if they are not given."""
    low = node.get("minimum", node.get("exclusiveMinimum", -math.inf))
    return low, node.get("maximum", node.get("exclusiveMaximum", math.inf))


def with_value(whole: Any, path: Path, value: Any) -> Any:
    """A copy of `whole` with another value at that path."""
    holder = [copy.deepcopy(whole)]
    *above, last = 0, *path
    functools.reduce(operator.getitem, above, holder)[last] = value  # type: ignore[index]
    return holder[0]


def _describes(node: Node, value: Any) -> bool:
    if options := choices(node):
        return value in options
    if not isinstance(value, _TYPES.get(node.get("type", ""), object)):
        return False
    if not (fields := node.get("properties")) or not isinstance(value, dict):
        return True
    return all(name in fields and fields[name].get("const", item) == item for name, item in value.items())
