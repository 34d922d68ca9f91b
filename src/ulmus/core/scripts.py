"""The user's own Python, which is trusted: running a file of it, and telling it from libraries."""

import importlib.machinery
import inspect
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TypeVar

from ulmus.core.errors import UlmusError, printable

T = TypeVar("T")

SCRIPT = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE | re.DOTALL)  # a file, and perhaps a name in it
SCRIPTS: set[str] = set()  # the modules that were made from files, and so cannot be imported


def load_script(path: Path, name: str, source: bytes | None = None) -> ModuleType:
    """Run a file as a module, which can import those beside it. `source` replaces the file's content."""
    location = str(path.resolve())
    loader = importlib.machinery.SourceFileLoader(name, location)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = location
    SCRIPTS.add(name)
    if (folder := os.path.dirname(location)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(loader.source_to_code(path.read_bytes() if source is None else source, location), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == location
        ]
        where = f" on line {lines[-1]}" if lines else ""
        raise UlmusError(f"{path} raised {type(error).__name__}{where}: {error}. Mend that file.") from None
    return module


def is_users(value: FunctionType | ModuleType | type) -> bool:
    try:
        path = value.__code__.co_filename if isinstance(value, FunctionType) else inspect.getfile(value)
    except (TypeError, OSError):  # built in, or written in a notebook
        return isinstance(value, type) and value.__module__.partition(".")[0] not in sys.stdlib_module_names
    home = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return not (_is_installed(path) or home.split(".")[0] == "ulmus")


def _is_installed(path: str) -> bool:
    in_packages = "site-packages" in path or "dist-packages" in path
    return in_packages or path.startswith(("<frozen", sysconfig.get_path("stdlib")))


def call_part(name: str, function: Callable[..., T], *arguments: object) -> T:
    """Call a function of the user's. If it raises, the setup is broken, and the error says on which line."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise UlmusError(f"{name} {what_was_raised(error)}") from error


def what_was_raised(error: BaseException, *, short: bool = False) -> str:
    """Describe an exception, with the line that the user's function had reached in its own file.

    A `short` text is for the log and for prompts, so it does not have the file's folder.
    """
    package = os.path.join(Path(__file__).parents[1], "")
    frames = [
        one for one in traceback.extract_tb(error.__traceback__) if not one.filename.startswith(package)
    ]
    frames = [one for one in frames if not _is_installed(one.filename)] or frames  # a library may call it
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = (
        f" on line {own[-1].lineno} of {os.path.basename(own[-1].filename) if short else own[-1].filename}"
        if own
        else ""
    )
    return f"raised {type(error).__name__}{where}: {printable(str(error)):.300}"
