"""Finds the runs that the page serves, and gives each the name that links use."""

import contextlib
import threading
from collections.abc import Sequence
from pathlib import Path

from ulmus.core.errors import UsageError, unknown
from ulmus.run.database import FILENAME, has_log
from ulmus.ui.launcher import CommandLine
from ulmus.ui.served import ServedRun

_MAX_RUNS = 200


class RunRegistry:
    """The runs in some folders. Each folder is a run or holds runs, and an empty one may become either."""

    def __init__(self, folders: Sequence[Path], command_line: CommandLine | None = None) -> None:
        self._folders, self._command = folders, command_line
        self._runs: dict[str, ServedRun] = {}
        self._names: dict[Path, str] = {}  # by the folder's real path
        self._lock = threading.Lock()
        count = 0
        for folder in folders:
            if not folder.is_dir():
                raise UsageError(f"{folder} is not a folder. Give the --out folder of a run.")
            if not (found := _runs_in(folder)):
                raise UsageError(f"{folder} is not a run, and holds none: there is no {FILENAME}.")
            count += len(found)
        if count > _MAX_RUNS:
            raise UsageError(f"That is {count:,} runs. Give at most {_MAX_RUNS}.")

    def runs(self) -> dict[str, ServedRun]:
        """Return the runs that exist now, by name. A run keeps its name while the server runs."""
        with self._lock:
            found = [run for folder in self._folders for run in _runs_in(folder)][:_MAX_RUNS]
            return {name: self._runs[name] for name in map(self._name, found)}

    def __getitem__(self, name: str) -> ServedRun:
        if name not in self._runs and name not in (runs := self.runs()):
            raise unknown("run", name, runs)
        return self._runs[name]

    def close(self) -> None:
        """Stop the runs that the page started in order to carry out commands."""
        for run in list(self._runs.values()):
            if run.launcher:
                run.launcher.stop()

    def _name(self, folder: Path) -> str:
        if (real := folder.resolve()) not in self._names:
            base = real.name.encode(errors="replace").decode()
            names = (base, *(f"{base}-{number}" for number in range(2, len(self._runs) + 2)))
            self._names[real] = name = next(name for name in names if name not in self._runs)
            self._runs[name] = ServedRun(folder, self._command)
        return self._names[real]


def _runs_in(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        within = [one for one in folder.iterdir() if not one.name.startswith(".")]
        return [folder] if has_log(folder) or not within else sorted(filter(has_log, within))
    return []
