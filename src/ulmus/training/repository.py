"""Reading a git repository's history. Only plumbing is used, which a user's git settings do not change."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from ulmus.core.errors import UlmusError, UsageError

_SECTION = re.compile(rb"(\n@@ [^@]*@@)[^\n]+")  # git names the enclosing function there
_READ = 2**16


class Change(NamedTuple):
    """Of one file. `before` and `after` are ids of blobs, or empty where there is no file."""

    path: bytes
    before: bytes
    after: bytes
    regular: bool  # not a link or a submodule


@dataclass(frozen=True)
class Commit:
    id: str
    parents: int
    message: str
    changes: list[Change]


class Repository:
    """The history that leads to HEAD, in a clone or a bare repository. Nothing is written there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # As in a hook, GIT_DIR and its like may point at another repository.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not re.match("GIT_(?!CONFIG|EXEC|NO_LAZY)", name)
        }
        paths = "--absolute-git-dir", "--git-path", "objects", "--git-path", "shallow", "--show-object-format"
        try:
            said = os.fsdecode(self._git("rev-parse", *paths, "--show-prefix")).split("\n")
        except _GitError as error:
            raise UsageError(f"{folder} is neither a git repository nor a run ({error.reason}).") from None
        if said[4]:
            raise UsageError(f"{folder} is only a part of a git repository. Give its top folder.")
        self._objects, shallow, self._hash = (folder / said[1]).resolve(), folder / said[2], said[3]
        self.boundary = set(shallow.read_text().split() if shallow.exists() else ())  # of a shallow clone
        self.head = self._git("rev-list", "--ignore-missing", "-1", "HEAD", "--").decode().strip()

    def count(self) -> int:
        return int(self._git("rev-list", "--count", self.head, "--"))

    def roots(self) -> set[str]:
        """Its first commits, which its forks share."""
        return set(self._git("rev-list", "--max-parents=0", self.head, "--").decode().split())

    def commits(self) -> Iterator[Commit]:
        """Newest first, and none before a descendant. A merge has no changes."""
        # To compare contents, git would fetch those that a partial clone lacks.
        renames = "-M100%" if any(self._objects.glob("pack/*.promisor")) else "-M"
        options = "-r", "-z", renames, "--root", "--always", "--encoding=UTF-8", "--format=%H %P%n%B"
        with (
            self._stream("rev-list", "--topo-order", self.head, "--") as ids,
            self._stream("diff-tree", "--stdin", *options, stdin=ids) as output,
        ):
            yield from _commits(_fields(output))

    def files(self, commit: str, *, deep: bool = True) -> dict[str, bytes]:
        """The ids of the regular files, by path."""
        entries = self._git("ls-tree", "-z", *["-r"] * deep, commit).split(b"\0")
        return {
            path.decode(errors="replace"): about.split()[2]
            for about, _, path in (entry.partition(b"\t") for entry in entries)
            if about.startswith(b"100")
        }

    @contextlib.contextmanager
    def blobs(self) -> Iterator["Blobs"]:
        with tempfile.TemporaryDirectory(prefix="ulmus-") as scratch:
            environment = self._environment | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
            blobs = Blobs(self.folder, scratch, environment)
            blobs.git("init", "--bare", "--template=", f"--object-format={self._hash}")
            Path(scratch, "objects", "info", "alternates").write_bytes(os.fsencode(self._objects) + b"\n")
            yield blobs

    def _git(self, *arguments: str) -> bytes:
        return _run(self.folder, ["-C", str(self.folder), *arguments], self._environment)

    @contextlib.contextmanager
    def _stream(self, *arguments: str, stdin: IO[bytes] | None = None) -> Iterator[IO[bytes]]:
        command, environment = ["git", "-C", str(self.folder), *arguments], self._environment
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(command, stdin=stdin, stdout=-1, stderr=errors, env=environment) as process,
        ):
            assert process.stdout is not None
            try:
                yield process.stdout
            except BaseException:
                process.kill()
                raise
            if process.wait():
                errors.seek(0)
                raise _GitError(self.folder, errors.read())


@dataclass(frozen=True)
class Blobs:
    """The files' contents, through a scratch repository that borrows the real one's objects.

    There, any blobs can be put in two trees and compared, whatever their commits, names and attributes.
    Any thread may call any method.
    """

    folder: Path
    scratch: str
    environment: Mapping[str, str]

    def sizes(self, ids: Collection[bytes]) -> dict[bytes, int]:
        """Of those that the clone holds."""
        lines = self.git("cat-file", "--buffer", "--batch-check=%(objectsize)", input=_lines(ids))
        return {id: int(size) for id, size in zip(ids, lines.splitlines(), strict=True) if size.isdigit()}

    def read(self, sizes: Mapping[bytes, int]) -> dict[bytes, bytes]:
        output = self.git("cat-file", "--buffer", "--batch=", input=_lines(sizes))
        contents, at = {}, 1  # a line end stands before and after each
        for id, size in sizes.items():
            contents[id] = output[at : at + size]
            at += size + 2
        return contents

    def contents(self, files: Mapping[str, bytes], max_size: int) -> dict[str, bytes]:
        """By path, of those that are not larger."""
        sizes = self.sizes(files.values())
        read = self.read({id: size for id, size in sizes.items() if size <= max_size})
        return {path: read[id] for path, id in files.items() if id in read}

    def hunks(self, changes: Sequence[Change], context: int) -> list[bytes]:
        """Of each change, all of which have to differ."""
        listings = [
            b"".join(b"100644 blob %s\t%06d\n" % (id, number) for number, id in enumerate(ids) if id)
            for ids in ([change.before for change in changes], [change.after for change in changes])
        ]
        trees = self.git("mktree", "--batch", input=b"\n".join([*listings, b""])).decode().split()
        output = _SECTION.sub(rb"\1", self.git("diff-tree", f"--unified={context}", "--text", *trees))
        patches = output.removesuffix(b"\n").split(b"\ndiff --git ") if output else []
        return [patch[patch.index(b"\n@@ ") + 1 :] + b"\n" for patch in patches]

    def git(self, *arguments: str, input: bytes = b"") -> bytes:
        return _run(self.folder, ["--git-dir", self.scratch, *arguments], self.environment, input)


class _GitError(UlmusError):
    def __init__(self, folder: Path, said: bytes) -> None:
        lines = said.decode(errors="replace").strip().splitlines() or ["it was stopped"]
        self.reason = next((line for line in lines if line.startswith("fatal: ")), lines[-1])
        super().__init__(f"git cannot read {folder} ({self.reason}). Clone it again, whole.")


def _run(folder: Path, arguments: list[str], environment: Mapping[str, str], input: bytes = b"") -> bytes:
    """Through files, since a pipe hands much output over in small pieces."""
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(["git", *arguments], input=input, stdout=output, stderr=-1, env=environment)
        except FileNotFoundError:
            raise UlmusError("Reading a repository needs the program git. Install it.") from None
        if done.returncode:
            raise _GitError(folder, done.stderr)
        output.seek(0)
        return output.read()


def _lines(ids: Collection[bytes]) -> bytes:
    return b"".join(id + b"\n" for id in ids)


def _fields(output: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while read := output.read(_READ):
        *fields, rest = (rest + read).split(b"\0")
        yield from fields


def _commits(fields: Iterator[bytes]) -> Iterator[Commit]:
    commit = None
    for field in fields:
        if commit and field.startswith((b":", b"\n:")):
            old_mode, new_mode, before, after, status = field.lstrip(b"\n:").split()
            path = next(fields, b"")
            path = next(fields, b"") if status.startswith(b"R") else path
            regular = old_mode.startswith((b"100", b"000")) and new_mode.startswith((b"100", b"000"))
            commit.changes.append(Change(path, before * (status != b"A"), after * (status != b"D"), regular))
            continue
        if commit:
            yield commit
        ids, _, message = field.decode(errors="replace").partition("\n")
        id, *parents = ids.split()
        commit = Commit(id, len(parents), message.strip(), [])
    if commit:
        yield commit
