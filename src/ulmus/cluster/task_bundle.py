"""Packs an object for a cluster's nodes, with the user's code and the files beside it, and without keys.

On a node, each folder lies at its own path under a mirror, so that relative paths lead where they did.
"""

import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ulmus.cluster.mirror import File, unpacked
from ulmus.cluster.pickling import Unpickler, pickled
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.paths import outermost

LARGEST = 1024 * 2**20  # bytes of files


Reader = Callable[[Path], Iterable[File]]  # gives those files of a folder that may be sent

WHAT_A_NODE_HAS = (
    "A node has its own packages, and a copy of the working folder if the task lies in that, or else of the "
    "task's folder. Install or move what is missing"
)


@dataclass(frozen=True)
class TaskBundle:
    body: bytes
    folders: Sequence[Path]
    files: Sequence[File]
    imports: Sequence[Path]  # for sys.path
    working: Path
    name: str
    warning: str

    @classmethod
    def of(cls, thing: object, read: Reader, folders: Iterable[Path] = ()) -> "TaskBundle":
        """Pack an object with `folders`, and with its code's folders or the working folder around them."""
        body, homes, imports = pickled(thing)
        sent, working, note = outermost([*homes, *folders]), Path.cwd(), ""
        files = None
        if any(working in home.parents for home in homes) and not Path.home().is_relative_to(working):
            try:
                files, sent = _files(wider := outermost([*sent, working]), read), wider
            except UsageError:
                note = f"{working} is too large to send, so the nodes get only {', '.join(map(str, sent))}."
        files = _files(sent, read) if files is None else files
        return cls(body, sent, files, imports, working, uuid.uuid4().hex, note)

    @property
    def size(self) -> int:
        return sum(len(file.content or b"") for file in self.files)

    def open(self) -> tuple[Any, str]:
        """Unpack on a node. Returns the object and the mirror's path, which is empty if no folder came."""
        mirror = unpacked(self.name, self.files) if self.folders else ""
        if mirror:
            os.makedirs(working := mirror + str(self.working), exist_ok=True)
            os.chdir(working)
            tempfile.tempdir = os.path.dirname(mirror)  # so that what a killed worker leaves goes too
            sys.path[:0] = [mirror + str(folder) for folder in self.imports]
        try:
            return Unpickler(self.body, self.folders, mirror, has_code=bool(self.imports)).load(), mirror
        except Exception as error:  # loading runs the user's code
            said = str(error).replace(mirror, "").removesuffix(" Mend that file.").rstrip(".")
            raise UlmusError(f"The task cannot be loaded: {said}. {WHAT_A_NODE_HAS}.") from None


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
        f"{folder} holds more than {LARGEST >> 30} GB or 500,000 files, too much to send to each node. "
        "Keep large data outside it, at a path that the nodes have."
    )
