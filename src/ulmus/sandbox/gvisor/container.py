"""Starting a command under `runsc`, with no network and only the files that it is given."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ulmus.sandbox.launch import start

Mount = dict[str, object]

_FLAGS = ("--rootless", "--ignore-cgroups")
# The shell outlives a driver that is killed, and so can remove the bundle.
_THEN_REMOVE = '"$@"; status=$?; rm -rf "$0"; exit $status'


def runsc() -> str:
    """Return the path of gVisor's program. Raises `OSError` if it is not installed."""
    if path := shutil.which("runsc"):
        return path
    raise OSError("runsc is not on the PATH (Debian and Ubuntu have it as the package runsc)")


def bound(source: str | Path, target: str | Path, *, writable: bool = False) -> Mount:
    options = ["rbind", "rw" if writable else "ro"]
    source = os.path.realpath(source)
    return {"type": "bind", "source": source, "destination": str(target), "options": options}


def in_memory(target: str, size: int) -> Mount:
    return {"type": "tmpfs", "source": "tmpfs", "destination": target, "options": [f"size={size}"]}


def contain(
    command: Sequence[str],
    environment: Mapping[str, str],
    mounts: Sequence[Mount],
    *,
    capabilities: Sequence[str] = (),
    network: bool = False,
    seconds: float | None = None,
    made: Path | None = None,
    **options: Any,
) -> "subprocess.Popen[bytes]":
    """Start a command in a new container, with pipes to it. The capabilities hold only inside gVisor.

    With `seconds`, it is killed after that long and its writes show outside. Without, it caches its files.
    The file `made` appears once the container exists.
    """
    program, bundle = runsc(), Path(tempfile.mkdtemp(prefix="ulmus-"))
    process = {
        "args": list(command),
        "env": [f"{name}={value}" for name, value in environment.items()],
        "cwd": "/",
        "user": {"uid": 0, "gid": 0},
        "capabilities": {kind: list(capabilities) for kind in ("bounding", "effective", "permitted")},
    }
    spec = {
        "ociVersion": "1.0.2",
        "process": process,
        "root": {"path": "root", "readonly": True},
        "mounts": list(mounts),
        "linux": {
            "namespaces": [
                {"type": kind} for kind in ("pid", "ipc", "uts", "mount", *["network"] * (not network))
            ]
        },
    }
    try:
        (bundle / "root").mkdir()
        (bundle / "config.json").write_text(json.dumps(spec))
        flags = [*_FLAGS, f"--root={bundle / 'state'}", f"--network={'host' if network else 'none'}"]
        flags.append(f"--file-access-mounts={'shared' if seconds else 'exclusive'}")
        killer = ["timeout", "--signal=KILL", f"{seconds:f}"] if seconds else []
        run = [*killer, program, *flags, "run", *[f"--pid-file={made}"] * bool(made), f"--bundle={bundle}"]
        run.append(f"ulmus-{uuid.uuid4().hex}")
        return start(["/bin/sh", "-c", _THEN_REMOVE, str(bundle), *run], env={"PATH": os.defpath}, **options)
    except BaseException:
        shutil.rmtree(bundle)
        raise
