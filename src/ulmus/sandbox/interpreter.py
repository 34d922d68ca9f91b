"""The Python that candidates run in: Ulmus's own, or the one that `--python` names."""

import importlib.util
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.sandbox.evaluator.access import describe_interpreter
from ulmus.sandbox.launch import Interpreter

_DESCRIBE = (
    "import json, sys, sysconfig; print(json.dumps([sys.version_info[:2], sysconfig.get_path('stdlib')]))"
)
_OLDEST = [3, 10]


def own_interpreter() -> Interpreter:
    folders = [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    numpy = importlib.util.find_spec("numpy")
    assert numpy is not None and numpy.origin is not None
    folders += [sysconfig.get_path("purelib"), str(Path(numpy.origin).parents[1])]
    return Interpreter(sys.executable, sysconfig.get_path("stdlib"), list(dict.fromkeys(folders)))


def find_interpreter(given: str | None) -> Interpreter:
    """Inspect the Python at a path or in an environment's folder. Raises `UsageError` if it will not do."""
    if not given:
        return own_interpreter()
    executable, _, _, libraries = describe_interpreter(given)
    asked = subprocess.run([executable, "-I", "-S", "-c", _DESCRIBE], capture_output=True, check=True)
    version, standard_library = json.loads(asked.stdout)
    if version < _OLDEST:
        raise UsageError(
            f"{executable} is Python {version[0]}.{version[1]}, and candidates need 3.10 or later. "
            "Give another --python."
        )
    return Interpreter(executable, standard_library, libraries)
