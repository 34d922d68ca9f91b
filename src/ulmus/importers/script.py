"""Reads the settings in a Python script without running it."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

_LONGEST = 1_000_000  # characters of a text that is built up from others
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "dict": dict,
    "dedent": textwrap.dedent,
    "cleandoc": inspect.cleandoc,
}
_METHODS = ("strip", "lstrip", "rstrip")


class _Unknown(Exception):
    """The value would only be known by running the script."""


class Script:
    """What is assigned to each name, and the keywords of each call, as far as they are constants."""

    def __init__(self, tree: ast.Module) -> None:
        self.names: dict[str, Any] = {}  # `config["a"]["b"] = ...` counts as `b = ...`
        self.attributes: set[str] = set()  # the names that are assigned as `thing.name = ...`
        self.items: set[str] = set()  # and as `thing["name"] = ...`
        self.calls: dict[str, dict[str, Any]] = {}
        self.unknown: dict[str, list[str]] = {}  # by call: the keywords that are not constants
        self.texts = [
            n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)
        ]
        nodes = sorted(
            (node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)),
            key=lambda node: (bool(node.col_offset), node.lineno),  # functions run after the top level
        )
        doubtful = {
            node
            for branch in ast.walk(tree)
            if isinstance(branch, ast.If) and "__name__" not in ast.dump(branch.test)
            for node in ast.walk(branch)
        }
        for node in nodes:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            value = ast.BinOp(target, node.op, node.value) if isinstance(node, ast.AugAssign) else node.value
            name, seen = _name(target), _name(target) in self.names
            if isinstance(target, ast.Attribute):
                self.attributes.add(name)
            elif isinstance(target, ast.Subscript):
                self.items.add(name)
            try:
                self.names[name] = self._value(None if seen and node in doubtful else value)
            except _Unknown:
                if not name.lower().endswith("sys_msg"):  # part of a description is better than none
                    self.names.pop(name, None)
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            for keyword in call.keywords:
                try:
                    self.calls.setdefault(_name(call.func), {}).update(
                        self._pairs(keyword.arg, keyword.value)
                    )
                except _Unknown:
                    self.unknown.setdefault(_name(call.func), []).extend(filter(None, [keyword.arg]))

    def _pairs(self, key: Any, node: ast.expr) -> dict[Any, Any]:
        value = self._value(node)
        if key is None and not isinstance(value, dict):
            raise _Unknown
        return value if key is None else {key: value}

    def _value(self, node: ast.expr | None) -> Any:
        try:
            value = self._evaluate(node)
        except (TypeError, ValueError, RecursionError):
            raise _Unknown from None
        if isinstance(value, str | list) and len(value) > _LONGEST:
            raise _Unknown
        return value

    def _evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.Dict(keys, values):
                pairs = (
                    self._pairs(key and self._value(key), value)
                    for key, value in zip(keys, values, strict=True)
                )
                return {key: value for pair in pairs for key, value in pair.items()}
            case ast.BinOp(left, ast.Add(), right):
                return self._value(left) + self._value(right)
            case ast.JoinedStr(parts):
                return "".join(
                    str(self._value(p.value if isinstance(p, ast.FormattedValue) else p)) for p in parts
                )
            case ast.Call(ast.Attribute(text, method), [], []) if method in _METHODS:
                return getattr(str, method)(self._value(text))
            case ast.Call(function, arguments, keywords) if _name(function) in _FUNCTIONS:
                named = {key: value for k in keywords for key, value in self._pairs(k.arg, k.value).items()}
                return _FUNCTIONS[_name(function)](*map(self._value, arguments), **named)
        return ast.literal_eval(node)  # type: ignore[arg-type]


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(str(name))):
            return name
    return ""
