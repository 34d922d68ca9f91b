"""Start a clean interpreter that sees installed libraries, and none of the user's code or keys."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # or the order of a set would differ from run to run
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # an arena for each thread would use up the address space
}
_INHERITED = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "SYSTEMROOT")  # some installs do not run without

# Empty stand-ins for the two packages keep their `__init__` files, and all that those import, out of a
# process whose size sets the cost of every fork.
_BOOT = """\
import sys, types
sys.path += {libraries!r}
for name, folder in {packages!r}.items():
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [folder]
from ulmus.sandbox.{module} import main
main(*{arguments!r})
"""
_SAFE_PATH = "import sys; del sys.path[0]\n"  # the working folder. Python 3.10 has no -P


class Interpreter(NamedTuple):
    executable: str
    standard_library: str
    libraries: list[str]  # the folders of installed packages. Never those of `pip install -e`


def launch(python: Interpreter, module: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Run `main(*arguments)` of a module of this package, with pipes to its input and output."""
    environment = {**clean_environment(), "TMPDIR": tempfile.gettempdir()}
    return start([python.executable, *flags_for(python, module, *arguments)], env=environment, **options)


def flags_for(python: Interpreter, module: str, *arguments: object) -> list[str]:
    return ["-S", "-B", "-c", _SAFE_PATH + _boot(module, arguments, python.libraries)]


def command_in(python: str, module: str, *arguments: object) -> list[str]:
    """The command that runs a module's `main` with another Python's libraries. Start it where no code is."""
    return [python, "-c", _boot(module, arguments, [])]


def clean_environment() -> dict[str, str]:
    return _ENVIRONMENT | {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _boot(module: str, arguments: object, folders: list[str]) -> str:
    here = Path(__file__).parent
    packages = {"ulmus": str(here.parent), "ulmus.sandbox": str(here)}
    return _BOOT.format(libraries=folders, packages=packages, module=module, arguments=arguments)


def start(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is the driver's to handle
        **{"stdout": subprocess.PIPE, **options},
    )
