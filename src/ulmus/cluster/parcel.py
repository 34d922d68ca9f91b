"""An object on its way to the nodes, with the user's own code and the files beside it, and without keys.

On a node, each folder lies at its own path under a mirror, so that relative paths lead where they did.
"""

import io
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ulmus.cluster.mirror import File, unpacked
from ulmus.core import secrets
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.scripts import SCRIPTS, is_users, load_script

LARGEST = 1024 * 2**20  # bytes of files

Reader = Callable[[Path], Iterable[File]]  # of what may travel of a folder


@dataclass(frozen=True)
class Parcel:
    pickled: bytes
    folders: Sequence[Path]
    files: Sequence[File]
    imports: Sequence[Path]  # for sys.path
    working: Path
    name: str

    @classmethod
    def of(cls, thing: object, read: Reader, folders: Iterable[Path] = ()) -> "Parcel":
        """The folders of the user's code that it names travel too."""
        pickled, homes, imports = _pickled(thing)
        if secrets.hidden(text := pickled.decode("latin-1"), secrets.among(os.environ), in_code=True) != text:
            raise UsageError(
                "The task holds the value of a key from the environment, and keys do not travel to a "
                "cluster. Read the variable inside the function that needs it, and set it on the nodes."
            )
        homes |= set(folders)
        outermost = sorted(home for home in homes if homes.isdisjoint(home.parents))
        return cls(pickled, outermost, _files(outermost, read), imports, Path.cwd(), uuid.uuid4().hex)

    @property
    def size(self) -> int:
        return sum(len(file.content or b"") for file in self.files)

    def open(self) -> tuple[Any, str]:
        """On a node: the object, and the mirror's path, which is empty if no folder came."""
        mirror = unpacked(self.name, self.files) if self.folders else ""
        if mirror:
            os.makedirs(working := mirror + str(self.working), exist_ok=True)
            os.chdir(working)
            sys.path[:0] = [mirror + str(folder) for folder in self.imports]
        try:
            return _Unpickler(self, mirror).load(), mirror
        except ImportError as error:
            raise UlmusError(f"The task cannot be loaded: {error}. Install that on every node.") from None


def _files(folders: Sequence[Path], read: Reader) -> list[File]:
    files, size = [], 0
    for folder in folders:
        if Path.home().is_relative_to(folder):
            raise UsageError(
                f"The task's folder travels to the nodes, and that would be all of {folder}. "
                "Give the task a folder of its own."
            )
        files.append(File.at(folder))
        for file in read(folder):
            files.append(file)
            if (size := size + len(file.content or b"")) > LARGEST:
                raise UsageError(
                    f"{folder} holds more than {LARGEST >> 30} GB, too much to send to each node. Keep large "
                    "data outside it, at a path that the nodes have."
                )
    return files


def _pickled(thing: object) -> tuple[bytes, set[Path], list[Path]]:
    """The bytes, the folders of the user's modules that they name, and where those are imported from."""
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
        def persistent_id(self, value: object) -> tuple[str, ...] | None:
            if isinstance(value, Path):
                return "path", str(value)
            if not isinstance(value, FunctionType | type | ModuleType) or not is_users(value):
                return None
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            if module is None:
                return None
            note(module)
            name = getattr(value, "__qualname__", "")
            if module.__name__ in SCRIPTS and _member(module, name) is value:
                return "script", str(module.__file__), module.__name__, name
            return None

    try:
        Pickler(file := io.BytesIO()).dump(thing)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The task cannot be copied to other machines: {error}. Put it in a task file or a module, "
            "which each node runs for itself."
        ) from None
    return file.getvalue(), homes, list(imports)


class _Unpickler(pickle.Unpickler):
    def __init__(self, parcel: Parcel, mirror: str) -> None:
        super().__init__(io.BytesIO(parcel.pickled))
        self._folders, self._mirror = parcel.folders, mirror

    def persistent_load(self, reference: tuple[str, ...]) -> object:
        kind, place, *names = reference
        path = Path(self._mirror + place if any(map(Path(place).is_relative_to, self._folders)) else place)
        if kind == "path":
            return path
        return _member(sys.modules.get(names[0]) or load_script(path, names[0]), names[1])


def _member(module: ModuleType, name: str) -> object:
    found: object = module
    for part in filter(None, name.split(".")):
        found = getattr(found, part, None)
    return found
