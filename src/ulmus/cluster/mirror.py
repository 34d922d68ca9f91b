"""Writes a task bundle's files to a folder on a node, the mirror, which goes when its last worker ends."""

import os
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UlmusError

# Each worker holds a shared lock on the folder, which the kernel takes back however the worker ends.
_CLEANER = """\
import fcntl, os, shutil, sys
if not os.fork():
    fcntl.flock(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_EX)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@dataclass(frozen=True)
class File:
    path: Path
    mode: int
    content: bytes | None  # a link's is its target, and a folder has none

    @classmethod
    def at(cls, path: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> "File":
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return cls(path, mode, os.fsencode(path.readlink()))
        return cls(path, mode, None if stat.S_ISDIR(mode) else read(path))

    def put(self, mirror: str) -> None:
        target = Path(mirror + str(self.path))
        if self.content is None:
            target.mkdir(parents=True, exist_ok=True)
            return
        target.unlink(missing_ok=True)  # a worker that died may have begun it
        if stat.S_ISLNK(self.mode):
            target.symlink_to(os.fsdecode(self.content))
        else:
            target.write_bytes(self.content)
            target.chmod(stat.S_IMODE(self.mode) | 0o600)


def unpacked(name: str, files: Sequence[File]) -> str:
    """Write the files unless another worker has, and return the mirror. It lasts while this process does."""
    import fcntl

    home = Path(tempfile.gettempdir(), f"ulmus-{name}").resolve()
    mirror = str(home / "mirror")
    try:
        while not _is_held(home):
            pass
        with open(home / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "ready").exists():
                _start_cleaner(home)
                for file in files:
                    file.put(mirror)
                (home / "ready").touch()
    except OSError as error:
        raise UlmusError(f"The task's files cannot be put in {home.parent}: {error.strerror}.") from None
    return mirror


def _is_held(home: Path) -> bool:
    """Take a shared lock on the folder. Returns False if a cleaner was just removing it."""
    import fcntl

    home.mkdir(0o700, exist_ok=True)
    try:
        held = os.open(home, os.O_RDONLY)
    except FileNotFoundError:
        return False
    fcntl.flock(held, fcntl.LOCK_SH)
    if home.exists() and os.path.samestat(os.fstat(held), home.stat()):
        return True
    os.close(held)
    return False


def _start_cleaner(home: Path) -> None:
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", "-c", _CLEANER, str(home)]
    subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)
