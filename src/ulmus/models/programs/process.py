"""Finding a program, and running it in an empty folder with few of the user's variables."""

import contextlib
import json
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError, UsageError, printable
from ulmus.models.hosted.faults import Fault

# What a program needs to start, to open the system's keychain and to pass a company's proxy.
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "LANG", "TZ"),
    *("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "all_proxy"),
    *("no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "VOLTA_HOME"),
)
_WATCHDOG = Path(__file__).with_name("watchdog.py")
_KEPT = 4000  # characters of the standard error
_SIGNALLED = 128  # a status above this says that a signal ended the program


@dataclass(frozen=True)
class Program:
    """An installed program. It runs in `work`, beside `home`, `tmp` and any `files` and `links` of a call."""

    name: str
    path: str
    package: str  # npm's
    variables: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    homes: Sequence[str] = ()  # variables that are set to the temporary `home`

    @contextlib.contextmanager
    def run(
        self,
        arguments: Sequence[str],
        text: str = "",
        *,
        files: Mapping[str, str] | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Iterator["Running"]:
        """With `text` as its input. By the end of the block, no process or file of it is left."""
        folder = Path(tempfile.gettempdir(), f"ulmus-{self.name}-{uuid.uuid4().hex}").absolute()
        job = {
            "parent": os.getpid(),
            "folder": str(folder),
            "command": [self.path, *arguments],
            "input": text,
            "files": dict(files or {}),
            "links": dict(self.links),
            "environment": {
                **inherited(*_INHERITED),
                "PATH": _search_path(),
                "TMPDIR": str(folder / "tmp"),
                **dict.fromkeys(self.homes, str(folder / "home")),
                **self.variables,
                **(variables or {}),
            },
        }
        pipe = subprocess.PIPE
        command = [sys.executable, "-I", "-S", str(_WATCHDOG)]
        # In a session of its own, a terminal's Ctrl-C does not reach it, so a paid reply can still arrive.
        with subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", start_new_session=True
        ) as watchdog:
            try:
                _announce(watchdog, json.dumps(job))
                yield Running(self, watchdog)
            finally:
                _announce(watchdog, "")


class Running:
    """A program's output, as it comes."""

    def __init__(self, program: Program, watchdog: subprocess.Popen[bytes]) -> None:
        self._program, self._watchdog = program, watchdog
        self.errors = ""  # the end of its standard error

    def lines(self, timeout: float) -> Iterator[tuple[bool, str]]:
        """Each line, after whether it is of the standard error. Raises `Fault` if the program is silent."""
        with selectors.DefaultSelector() as selector:
            for stream in filter(None, (self._watchdog.stdout, self._watchdog.stderr)):
                selector.register(stream, selectors.EVENT_READ, bytearray())
            while selector.get_map():
                if not (ready := selector.select(timeout)):
                    raise silence()
                for key, _ in ready:
                    if not (chunk := os.read(key.fd, 2**16)):
                        selector.unregister(key.fileobj)
                    *whole, key.data[:] = (key.data + (chunk or b"\n")).split(b"\n")
                    is_error = key.fileobj is self._watchdog.stderr
                    for line in (one.decode(errors="replace") for one in whole if one):
                        if is_error:
                            self.errors = f"{self.errors}\n{line}"[-_KEPT:]
                        yield is_error, line

    def failure(self, *, has_begun: bool) -> Exception:
        """Why the output ended with no result. `has_begun` if a request may have been sent."""
        program, status = self._program, self._watchdog.wait()
        lines = [line for line in self.errors.splitlines() if line.strip() and not line.startswith("WARNING")]
        errors = [line for line in lines if line.lower().startswith("error")]
        said = printable((errors or lines or ["it said nothing"])[-1])[:300]
        if has_begun or not 0 <= status <= _SIGNALLED:
            return Fault(None, f"{program.name} ended with status {status}", may_be_billed=has_begun)
        return UlmusError(
            f"{program.path} cannot be run as a plain model ({said}). It may be too old for an option that "
            f"turns its tools off. Install another version: npm install -g {program.package}"
        )


def find_program(name: str, package: str) -> str:
    """From the user's environment alone: no setting, and not the current folder, can choose it."""
    if os.name != "posix":
        raise UsageError(f"{name}: models need Linux or macOS. On Windows, run Ulmus in WSL.")
    variable = f"ULMUS_{name.upper()}"
    if given := os.environ.get(variable):
        if not (os.path.isabs(given) and shutil.which(given)):
            raise UsageError(f"{variable} is {given}, which is not the full path of a program. Correct it.")
        return given
    if not (found := shutil.which(name, path=_search_path())):
        raise UsageError(
            f"The program {name} is not installed. Install it with `npm install -g {package}` and log in, "
            f"or put its full path in {variable}."
        )
    return found


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def json_object(line: str) -> dict[str, Any]:
    """Empty for any other line, such as a launcher's notice."""
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(line), dict):
            return value
    return {}


def silence() -> Fault:
    return Fault(None, "it was silent for request_timeout", timed_out=True, may_be_billed=True)


def _search_path() -> str:
    return os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))


def _announce(watchdog: subprocess.Popen[bytes], line: str) -> None:
    assert watchdog.stdin
    left = memoryview(f"{line}\n".encode())
    with contextlib.suppress(BrokenPipeError):  # it has ended, and its status says how
        while left:
            left = left[watchdog.stdin.write(left) :]
