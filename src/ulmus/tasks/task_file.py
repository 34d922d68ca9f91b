"""Runs a task file in the run's process and records what it used, so that a worker can run it again."""

import contextlib
import importlib.machinery
import importlib.util
import linecache
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from ulmus.core.errors import UlmusError
from ulmus.core.file_use import FileUse
from ulmus.core.scripts import load_script
from ulmus.run.settings import tidy
from ulmus.tasks import random_state
from ulmus.tasks.fingerprint import fingerprint
from ulmus.tasks.observing import FileWatch, State, state_of

if TYPE_CHECKING:
    from ulmus.tasks.fork_server import ForkServer

MODULE = "ulmus_task"

_added_modules: dict[str, ModuleType] = {}  # by the last task file, from beside it
_added_folders: list[str] = []  # to sys.path


class NotTheSame(UlmusError):
    """A worker that ran the file again did not get the run's scorer. The message says why."""


@dataclass(frozen=True)
class LoadRecord:
    """How the run's process ran a task file and what came of it, so that a worker can do the same."""

    path: Path
    source: bytes
    folder: str  # that it worked in
    environment: Mapping[str, str]
    search_path: list[str]
    arguments: list[str]
    data: Mapping[str, State]
    draws: random_state.States
    fingerprint: str = ""

    def repeat(self) -> list[Callable[[Any], Any]]:
        """Run the file again in a worker, and return its scorers. Raises `NotTheSame` if they differ."""
        sys.path[:], sys.argv[:] = self.search_path, self.arguments
        if changed := [path for path, state in self.data.items() if state_of(path) != state]:
            raise NotTheSame(f"{changed[0]} has changed since the task file read it")
        random_state.repeat_draws(self.draws)
        try:
            load_script(self.path, MODULE, self.source)
        except UlmusError as error:
            said = str(error).removesuffix(". Mend that file.")
            raise NotTheSame(f"the task file cannot be run a second time ({said})") from None
        if fingerprint(scorers := scorers_in()) != self.fingerprint:
            raise NotTheSame("the task file gives the scorer other values each time it is run")
        return scorers


class TaskFile:
    """A task file that has been run. Making one runs it.

    Attributes:
        used: The other files that it used as it ran.
        sources: Its source and that of the user's modules, as first seen. Every worker gets these.
        copy: A copy of this process just after it ran the file, if `prepare_workers` could make one.
    """

    def __init__(self, path: Path) -> None:
        source, location, held = path.read_bytes(), path.resolve(), _descriptors()
        _forget_the_last_task()
        process = os.getcwd(), dict(os.environ), [*sys.path], [*sys.argv]
        before = LoadRecord(location, source, *process, {}, random_state.states())
        self.module, self.used = _run(path, source)
        self.scorers = scorers_in()
        self.sources = {str(location): source}
        self.keep_sources(self.used)
        data = self.used.read - self.used.written - self.sources.keys()
        self.load_record = replace(
            before,
            environment={**before.environment, **os.environ},
            data={file: state_of(file) for file in data},
            draws=random_state.start_of_draws(before.draws),
        )
        self.copy: ForkServer | None = None
        # Copies would share an open file's position, a connection, or a GPU's context.
        self._can_be_copied = all(one in held and os.get_inheritable(one) for one in _descriptors())

    def prepare_workers(self, fork: Callable[[], "ForkServer | None"]) -> None:
        """Fork the workers' server if possible. Call it before anything else is started, opened or scored."""
        self.copy = fork() if self._can_be_copied else None
        if not self.copy:
            self.load_record = replace(self.load_record, fingerprint=fingerprint(self.scorers))

    def keep_sources(self, used: FileUse) -> None:
        for file in used.read - used.written:
            if file.endswith(".py") and file not in self.sources:
                with contextlib.suppress(OSError):
                    self.sources[file] = Path(file).read_bytes()
        for file in used.written:
            self.sources.pop(file, None)

    def close(self) -> None:
        if self.copy:
            self.copy.close()


def scorers_in() -> list[Callable[[Any], Any]]:
    """Return the scorers of the task file that was run last: `score`, then its stages and `held_out`."""
    names = vars(sys.modules[MODULE])
    found: list[Any] = [names.get("score")]
    for name, value in names.items():
        if tidy(name) == "held_out":
            found.append(value)
        elif tidy(name) == "stages" and isinstance(value, list | tuple):
            found += [stage[0] for stage in value if isinstance(stage, list | tuple) and stage]
    return list(filter(callable, found))


def keep_to_sources(sources: Mapping[str, bytes]) -> None:
    """Make a worker import these texts, whatever their files hold by now."""
    loader: Any = importlib.machinery.SourceFileLoader
    from_its_file, unread = loader.get_code, dict(sources)

    def get_code(self: Any, name: str) -> CodeType:
        source = unread.pop(self.path, None)
        code: CodeType = (
            from_its_file(self, name) if source is None else self.source_to_code(source, self.path)
        )
        return code

    loader.get_code = get_code
    for file, source in sources.items():  # for fingerprints and tracebacks
        with contextlib.suppress(SyntaxError, ValueError):
            lines = [f"{line}\n" for line in importlib.util.decode_source(source).split("\n")]
            linecache.cache[file] = len(source), None, lines, file


def _forget_the_last_task() -> None:
    """Unload the last task's modules, so that no task gets them or the data that they have read."""
    for name, module in _added_modules.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]


def _run(path: Path, source: bytes) -> tuple[ModuleType, FileUse]:
    modules, folder = set(sys.modules), str(path.resolve().parent)
    _added_folders[:] = {folder} - set(sys.path)
    watch = FileWatch(ignored=[os.path.abspath(path), str(path.resolve())])
    try:
        with watch.watching():
            module = load_script(path, MODULE, source)
    finally:
        watch.close()
        used = watch.take()
        _added_modules.clear()
        _added_modules.update(
            (name, sys.modules[name]) for name in sys.modules.keys() - modules if _lies_in(name, folder, used)
        )
    return module, used


def _lies_in(name: str, folder: str, used: FileUse) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
    return file in used.read and file.endswith(".py") and file.startswith(folder + os.sep)


def _descriptors() -> Iterable[int]:
    """Return the file descriptors that this process has open, on Linux."""
    folder = "/proc/self/fd"
    names = os.listdir(folder) if os.path.isdir(folder) else ()
    return {int(name) for name in names if os.path.lexists(f"{folder}/{name}")}  # but for the listing's own
