"""The copy of a task's folder that its evaluator works on: without keys, history or earlier results."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulmus.core import secrets
from ulmus.core.errors import UsageError
from ulmus.sandbox.limits import MB
from ulmus.sandbox.workshop.bench import Bench

_MAX_FILES = 20_000
_COPIED = 4 * MB  # a larger file is read where it lies, and so are all that come after the first _IN_ALL
_IN_ALL = 256 * MB

_LEFT_OUT = re.compile(
    r"\..*|.*\.(env|pem|key|p12|pfx)|env\.(sh|local)|id_(rsa|ed25519|ecdsa).*|(secrets?|credentials)(\.\w+)?"
    r"|(.*[_.-])?api[_-]?keys?(\.txt)?|__pycache__|openevolve_output|.*~|.*\.(bak|orig)",
    re.IGNORECASE,
)
_NOT_THE_TASK = {
    "pyvenv.cfg",
    "conda-meta",
    "run.sqlite",
    "CACHEDIR.TAG",
    "evolution_db.sqlite",
    "programs.sqlite",
}
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".sh", ".bat", ".ps1")


@dataclass(frozen=True)
class TaskCopy:
    folder: Path
    place: Path  # where the evaluator takes it to lie
    copied: Sequence[Path]
    linked: Sequence[Path]
    keys: Collection[str]

    @classmethod
    def of(cls, folder: Path, keys: Collection[str], place: Path | None = None) -> "TaskCopy":
        """`keys` are hidden wherever they stand, and so are those in this process's environment."""
        copied: list[Path] = []
        linked: list[Path] = []
        total = 0
        for path in contents(folder):
            size = path.lstat().st_size
            fits = path.is_dir() or path.suffix == ".py" or (size <= _COPIED and total + size <= _IN_ALL)
            (copied if fits or path.is_symlink() else linked).append(path)
            total += size * fits
        return cls(folder, place or folder, copied, linked, [*keys, *secrets.among(os.environ)])

    def masked(self) -> list[Path]:
        """The files whose copies differ, but for those of settings, where a key is to be expected."""
        files = (path for path in self.copied if path.is_file() and not path.is_symlink())
        files = (path for path in files if path.suffix.lower() not in (*_SETTINGS, ".md"))
        return [path for path in files if self.without_keys(path) != path.read_bytes()]

    def lay_out(self, bench: Bench, granted: Sequence[str]) -> None:
        for folder in (bench.master, *bench.writable):
            os.makedirs(folder)
        for path in self.copied:
            target = Path(bench.master, path.relative_to(self.folder))
            if path.is_symlink():
                target.symlink_to(path.readlink())
            elif path.is_dir():
                target.mkdir()
            else:
                target.write_bytes(self.without_keys(path))
                shutil.copystat(path, target)
                target.chmod(target.stat().st_mode | 0o600)
        for path in (*self.linked, *map(Path, granted)):
            self._link(path, bench)

    def _link(self, path: Path, bench: Bench) -> None:
        """Make the path appear where the copy would look for it. A folder that is there gets the rest."""
        if home := next(filter(path.is_relative_to, (self.folder, self.place)), None):
            top, target = Path(bench.master), Path(bench.master, path.relative_to(home))
        else:
            top, target = Path(bench.root), Path(bench.mirrored(str(path)))
        if any(link.is_symlink() for link in (target, *target.parents) if link.is_relative_to(top)):
            return
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(path)
        elif path.is_dir() and not home:
            for child in path.iterdir():
                self._link(child, bench)

    def without_keys(self, path: Path) -> bytes:
        content = path.read_bytes()
        if b"\0" in content[:1000]:
            return content
        in_code = path.suffix.lower() not in _SETTINGS
        return secrets.without_keys(content.decode("latin-1"), self.keys, in_code=in_code).encode("latin-1")


def contents(folder: Path) -> list[Path]:
    """The files and folders that belong to the task, each folder before what it holds."""
    found = []
    for path in _walk(folder):
        found.append(path)
        if len(found) > _MAX_FILES:
            raise UsageError(
                f"{folder} holds more than {_MAX_FILES:,} files, too many to copy for each worker. "
                "Move the data elsewhere, and grant it with --allow-read."
            )
    return found


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _LEFT_OUT.fullmatch(path.name):
            continue
        if path.is_symlink() or (path.is_file() and os.access(path, os.R_OK)):
            yield path
        elif (
            path.is_dir()
            and os.access(path, os.R_OK | os.X_OK)
            and _NOT_THE_TASK.isdisjoint(os.listdir(path))
        ):
            yield path
            yield from _walk(path)
