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
from ulmus.core.paths import outermost
from ulmus.core.scripts import SCRIPTS, is_users, load_script

LARGEST = 1024 * 2**20  # bytes of files

Reader = Callable[[Path], Iterable[File]]  # of what may travel of a folder

_HOLDS_A_KEY = (
    "The task holds a key, and keys do not travel to a cluster. Ask models through ulmus.Judge, or read the "
    "key from a variable inside the function that needs it, and set that on the nodes."
)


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
            raise UsageError(_HOLDS_A_KEY)
        sent = outermost([*homes, *folders])
        return cls(pickled, sent, _files(sent, read), imports, Path.cwd(), uuid.uuid4().hex)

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
                raise too_much(folder)
    return files


def too_much(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} holds more than {LARGEST >> 30} GB, too much to send to each node. Keep large "
        "data outside it, at a path that the nodes have."
    )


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
        def persistent_id(self, value: object) -> tuple[object, ...] | None:
            if isinstance(value, str) and secrets.holds_a_key(value):
                raise UsageError(_HOLDS_A_KEY)
            is_path = isinstance(value, Path) or type(value) is str
            if is_path and os.path.isabs(text := str(value)) and os.path.exists(text):
                kind = "path" if isinstance(value, Path) else "text"
                return kind, os.fsencode(text), os.fsencode(os.path.realpath(text))
            if not isinstance(value, FunctionType | type | ModuleType) or not is_users(value):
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
    return file.getvalue(), homes, list(imports)


class _Unpickler(pickle.Unpickler):
    def __init__(self, parcel: Parcel, mirror: str) -> None:
        super().__init__(io.BytesIO(parcel.pickled))
        self._parcel, self._mirror = parcel, mirror

    def persistent_load(self, reference: tuple[str, ...]) -> object:
        """A text is taken for a path only beside the user's code, such as a script's `__file__`."""
        kind, place, real, *names = map(os.fsdecode, reference)
        if any(map(Path(real).is_relative_to, self._parcel.folders)) and (
            kind != "text" or self._parcel.imports
        ):
            place = self._mirror + real
        if kind != "script":
            return Path(place) if kind == "path" else place
        return _member(sys.modules.get(names[0]) or load_script(Path(place), names[0]), names[1])


def _member(module: ModuleType, name: str) -> object:
    found: object = module
    for part in filter(None, name.split(".")):
        found = getattr(found, part, None)
    return found
