"""Running a Python file of the user's own, which is trusted."""

import importlib.machinery
import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ulmus.core.errors import UlmusError

SCRIPT = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE | re.DOTALL)  # a file, and perhaps a name in it


def load_script(path: Path, name: str) -> ModuleType:
    """It can import the files beside it."""
    location = str(path.resolve())
    loader = importlib.machinery.SourceFileLoader(name, location)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = location
    if (folder := os.path.dirname(location)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(loader.source_to_code(path.read_bytes(), location), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == location
        ]
        where = f" on line {lines[-1]}" if lines else ""
        raise UlmusError(f"{path} raised {type(error).__name__}{where}: {error}. Mend that file.") from None
    return module
