"""Running a task file, and noting which files it used."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ulmus.api.tasks.observing import FileWatch
from ulmus.core.file_use import FileUse
from ulmus.core.scripts import load_script

MODULE = "ulmus_task"

_added_modules: dict[str, ModuleType] = {}  # by the last task file, from beside it
_added_folders: list[str] = []  # to sys.path


@dataclass(frozen=True)
class TaskFile:
    module: ModuleType
    used: FileUse


def run_task_file(path: Path) -> TaskFile:
    """The modules beside it are run afresh too, so that no task gets an earlier one's code or data."""
    for name, module in _added_modules.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
    modules, folders = set(sys.modules), set(sys.path)
    watch = FileWatch(ignored=[os.path.abspath(path), str(path.resolve())])
    try:
        with watch.watching():
            module = load_script(path, MODULE)
    finally:
        watch.close()
        used, folder = watch.take(), str(path.resolve().parent)
        _added_folders[:] = {folder} - folders
        _added_modules.clear()
        _added_modules.update(
            (name, sys.modules[name]) for name in sys.modules.keys() - modules if _lies_in(name, folder, used)
        )
    return TaskFile(module, used)


def _lies_in(name: str, folder: str, used: FileUse) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file in used.read and file.endswith(".py") and file.startswith(folder + os.sep)
