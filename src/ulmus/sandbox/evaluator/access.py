"""Works out the files, devices and variables that an evaluator gets: the system's tools and the grants."""

import glob
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.core.paths import outermost
from ulmus.sandbox.launch import clean_environment

# Whole prefixes are never granted: /usr/src and /usr/local/etc hold people's projects and settings.
_INSTALLED = (
    "bin",
    "sbin",
    "lib",
    "lib32",
    "lib64",
    "libexec",
    "include",
    "share",
    "*-linux-gnu",
    "pyvenv.cfg",
)
_OF_A_TOOL = {
    "go": ("pkg", "src", "VERSION", "go.env"),
    "java": ("conf", "release"),
    "julia": ("etc/julia",),
    "nvcc": ("targets", "nvvm"),
}
_SYSTEM = (
    "/etc/ld.so.* /etc/alternatives /etc/localtime /etc/timezone /etc/passwd /etc/group /etc/nsswitch.conf "
    "/etc/os-release /etc/mime.types /etc/fonts /etc/matplotlibrc /etc/python3* /etc/java* /etc/R /etc/julia "
    "/etc/clang /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust "
    "/proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/filesystems "
    "/proc/sys/vm /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm /sys/fs/cgroup"
)
_DEVICES = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom"
_FOR_NETWORK = "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/gai.conf /etc/services /etc/protocols"
_FOR_GPU = (
    "/proc/driver/nvidia* /proc/devices /proc/modules /sys/bus/pci /sys/devices /sys/class /sys/module "
    "/opt/rocm*"
)
_GPU_DEVICES = "/dev/nvidia* /dev/dri /dev/kfd /dev/dxg"
_TOOLS = "cc gcc g++ clang gfortran nvcc make cmake rustc go java node julia Rscript ruby zig ghc"
_PASSED = ("PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN")
_PASSED_FOR_GPU = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "HIP_VISIBLE_DEVICES")
_DESCRIBE = (
    "import json, site, sys; print(json.dumps([sys.version_info >= (3, 9), sys.executable, "
    "[sys.prefix, sys.base_prefix], site.getuserbase(), "
    "[p for p in sys.path if p.endswith(('site-packages', 'dist-packages'))]]))"
)


@dataclass(frozen=True)
class Grants:
    python: str | None = None  # an interpreter, or the folder of an environment
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    variables: Sequence[str] = ()
    network: bool = False
    gpu: bool = False


@dataclass(frozen=True)
class Access:
    python: str
    read: list[str]
    write: list[str]
    devices: list[str]
    environment: dict[str, str]
    granted: list[str]  # the paths that the user named
    installed: list[str]  # the libraries and toolchains among `read`


def access(grants: Grants) -> Access:
    """Turn the user's grants into all that the evaluator gets. Raises `UsageError` if one does not exist."""
    python, prefixes, user_base, packages = describe_interpreter(grants.python)
    read, write = _existing(grants.read, "--allow-read"), _existing(grants.write, "--allow-write")
    if unset := [name for name in grants.variables if name not in os.environ]:
        name = unset[0].partition("=")[0]
        raise UsageError(f"--pass-env takes the name of a variable that is set. Export {name} first.")
    names = [*_PASSED, *(_PASSED_FOR_GPU if grants.gpu else ())]
    environment = clean_environment() | {name: os.environ[name] for name in names if name in os.environ}
    environment |= {
        "PATH": os.pathsep.join([os.path.dirname(python), environment.get("PATH", os.defpath)]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUSERBASE": user_base,
        "MPLBACKEND": "Agg",
        "GIT_CONFIG_NOSYSTEM": "1",  # /etc/gitconfig may hold a token, and git fails if it is denied
        "CARGO_CARGO_NEW_VCS": "none",  # and so does cargo's git
    }
    tools = [*_within(["/", "/usr", "/usr/local", *prefixes], _INSTALLED), *packages, *_toolchains()]
    tools += filter(os.path.isabs, environment.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    rustup = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    if os.path.isdir(rustup):
        environment["RUSTUP_HOME"] = rustup
        tools.append(rustup)
    system = _matching(_SYSTEM, _FOR_NETWORK * grants.network, _FOR_GPU * grants.gpu)
    return Access(
        python,
        real_outermost([*tools, *system, *read]),
        write,
        _matching(_DEVICES, _GPU_DEVICES * grants.gpu),
        environment | {name: os.environ[name] for name in grants.variables},
        [*read, *write],
        real_outermost(tools),
    )


def describe_interpreter(given: str | None) -> tuple[str, list[str], str, list[str]]:
    path = os.path.expanduser(given or sys.executable)
    places = (
        [os.path.join(path, folder, "python") for folder in ("bin", "Scripts", "")]
        if os.path.isdir(path)
        else [path]
    )
    python = next(filter(None, map(shutil.which, places)), None)
    if python is None:
        raise UsageError(
            f"There is no Python at {given}. Give --python an interpreter or an environment's folder."
        )
    try:
        asked = subprocess.run([python, "-E", "-c", _DESCRIBE], capture_output=True, timeout=60, check=True)
        recent, executable, prefixes, user_base, packages = json.loads(asked.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        recent = False
    if not recent:
        raise UsageError(f"{python} is not a working Python of version 3.9 or later. Give another --python.")
    return executable, prefixes, user_base, packages


def _toolchains() -> Iterator[str]:
    """The installations of the well-known compilers on the PATH, such as conda's or /usr/local/go."""
    for tool in filter(None, map(shutil.which, _TOOLS.split())):
        yield from installation_of(tool)


def installation_of(tool: str) -> Iterator[str]:
    """A program and the libraries that were installed with it, in a virtual environment too."""
    general = {Path.home(), Path.home() / ".local", *map(Path, ("/", "/usr", "/usr/local"))}  # hold much else
    given, program = Path(tool), Path(tool).resolve()
    yield str(program)
    for one in (program, *[given] * (given.parent.parent / "pyvenv.cfg").is_file()):
        if one.parent.name == "bin" and (prefix := one.parent.parent) not in general:
            yield from _within([str(prefix)], (*_INSTALLED, *_OF_A_TOOL.get(one.name, ())))


def _within(prefixes: Sequence[str], names: Sequence[str]) -> list[str]:
    return [
        path
        for prefix in prefixes
        for name in names
        for path in glob.glob(os.path.join(glob.escape(prefix), name))
    ]


def _matching(*patterns: str) -> list[str]:
    return [path for pattern in " ".join(patterns).split() for path in glob.glob(pattern)]


def _existing(paths: Sequence[str], flag: str) -> list[str]:
    found = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    if missing := [path for path in found if not os.path.exists(path)]:
        raise UsageError(f"{flag} names {missing[0]}, which does not exist.")
    return found


def real_outermost(paths: Sequence[str]) -> list[str]:
    """Resolve the paths and drop those inside another. Each rule costs every evaluation a system call."""
    return list(map(str, outermost(map(os.path.realpath, paths))))
