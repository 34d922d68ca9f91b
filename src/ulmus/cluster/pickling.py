"""Pickles the user's objects for a cluster: notes where their code is, refuses keys, and redirects paths."""

import functools
import io
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ulmus.core import secret_shapes, secrets
from ulmus.core.errors import UsageError
from ulmus.core.scripts import SCRIPTS, is_users, load_script

_CACHED = type(functools.cache(print))
_HOLDS_A_KEY = (
    "The task holds a key, and keys do not travel to a cluster. Ask models through ulmus.Judge, or read the "
    "key from a variable inside the function that needs it, and set that on the nodes."
)


def pickled(thing: object) -> tuple[bytes, set[Path], list[Path]]:
    """Return the pickle, the folders of the user's modules that it names, and their entries for sys.path."""
    import cloudpickle

    homes: set[Path] = set()
    imports: dict[Path, None] = {}

    def note(module: ModuleType) -> None:
        top = sys.modules[module.__name__.partition(".")[0]]
        packages = [Path(folder).resolve() for folder in getattr(top, "__path__", ())]
        folder = Path(getattr(top, "__file__", None) or "notebook").resolve().parent
        homes.update(packages or [folder])
        imports.update(dict.fromkeys([package.parent for package in packages] or [folder]))

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> object:
            if isinstance(value, _CACHED) and value.__module__ == "__main__":  # not found by its name
                return _cached, (value.__wrapped__, value.cache_parameters())
            return super().reducer_override(value)

        def persistent_id(self, value: object) -> tuple[object, ...] | None:
            if isinstance(value, str) and any(secret_shapes.keys_in(value)):
                raise UsageError(_HOLDS_A_KEY)
            is_path = isinstance(value, Path) or type(value) is str
            if is_path and os.path.isabs(text := str(value)) and os.path.exists(text):
                kind = "path" if isinstance(value, Path) else "text"
                return kind, os.fsencode(text), os.fsencode(os.path.realpath(text))
            code = value.__wrapped__ if isinstance(value, _CACHED) else value
            if not isinstance(code, FunctionType | type | ModuleType) or not is_users(code):
                return None
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            if module is None:
                return None
            note(module)
            name = getattr(value, "__qualname__", "")
            if module.__name__ in SCRIPTS and _member(module, name) is value:
                return "script", *[os.fsencode(str(module.__file__))] * 2, module.__name__, name
            return None

    try:
        Pickler(file := io.BytesIO()).dump(thing)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The task cannot be copied to other machines: {error}. Put it in a task file or a module, "
            "which each node runs for itself."
        ) from None
    text = file.getvalue().decode("latin-1")
    if secrets.hidden(text, secrets.among(os.environ)) != text:
        raise UsageError(_HOLDS_A_KEY)
    return file.getvalue(), homes, list(imports)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


class Unpickler(pickle.Unpickler):
    def __init__(self, body: bytes, folders: Sequence[Path], mirror: str, *, has_code: bool) -> None:
        super().__init__(io.BytesIO(body))
        self._folders, self._mirror, self._has_code = folders, mirror, has_code

    def persistent_load(self, reference: tuple[str, ...]) -> object:
        """Redirect a path or script to the mirror. A string counts as a path only if code was sent too."""
        kind, place, real, *names = map(os.fsdecode, reference)
        if any(map(Path(real).is_relative_to, self._folders)) and (kind != "text" or self._has_code):
            place = self._mirror + real
        if kind != "script":
            return Path(place) if kind == "path" else place
        return _member(sys.modules.get(names[0]) or load_script(Path(place), names[0]), names[1])


def _member(module: ModuleType, name: str) -> object:
    found: object = module
    for part in filter(None, name.split(".")):
        found = getattr(found, part, None)
    return found
