"""Decides whether an evaluator's process may score the next candidate too, which can halve the cost.

No candidate has run in it, and the evaluator's module is run afresh each time. So what matters is that the
evaluator leaves nothing behind in the libraries or in the process. In any doubt, the process ends.
"""

from __future__ import annotations

import ast
import linecache
import os
import sys
import types

_STATELESS = (
    "__future__ ast collections copy dataclasses fractions functools heapq importlib itertools json math "
    "numpy openevolve operator os pathlib random re runpy statistics string sys time traceback typing"
)
_LASTING = ("set", "fork", "spawn", "posix_spawn", "system", "popen", "add", "register", "reload", "umask")
_FLEETING = ("set", "setdefault", "add", "setdiff1d")


def is_simple(tree: ast.AST) -> bool:
    """Whether the evaluator starts no thread or process, and changes no library, by all that it says."""
    nodes, imported = list(ast.walk(tree)), set()
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
            if any(str(module).partition(".")[0] not in _STATELESS.split() for module in modules):
                return False
            imported |= {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    for node in nodes:
        name = getattr(node, "attr", None) or getattr(node, "id", None) or ""
        if (name.startswith(_LASTING) and name not in _FLEETING) or name in ("vars", "__dict__", "builtins"):
            return False
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("__import__", "import_module")):
            named = [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
            if any(str(module).partition(".")[0] not in _STATELESS.split() for module in named):
                return False
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            root: ast.AST = node
            while isinstance(root, (ast.Attribute, ast.Subscript)):
                root = root.value
            if getattr(root, "id", None) in imported and ast.unparse(node.value) != "sys.modules":
                return False
    return "*" not in imported


class Baseline:
    """A snapshot of the process before its first evaluation."""

    def __init__(self, passing: list[int]) -> None:
        self._modules, self._path, self._state = dict(sys.modules), list(sys.path), _state()
        self._descriptors = len(os.listdir("/proc/self/fd")) - len(passing)

    def restore(self, *places: str) -> bool:
        """Forget the modules from those places. Says whether all is then as it was."""
        for name in sys.modules.keys() - self._modules.keys():
            module = sys.modules[name]
            if not isinstance(module, types.ModuleType) or not str(vars(module).get("__file__")).startswith(
                places
            ):
                return False
            del sys.modules[name]
        sys.path[:] = self._path
        linecache.clearcache()
        has_leaked = len(os.listdir("/proc/self/fd")) != self._descriptors
        return not has_leaked and sys.modules == self._modules and _state() == self._state


def _state() -> list[object]:
    hooks: list[object] = [list(sys.meta_path), list(sys.path_hooks), sys.stdin, sys.stdout, sys.stderr]
    hooks.append(len(sys._current_frames()))  # a thread that serves callbacks may not have ended yet
    return [os.getcwd(), dict(vars(os.environ)["_data"]), *hooks]
