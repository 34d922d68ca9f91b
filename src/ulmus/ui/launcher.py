"""Starts a stopped run in a subprocess, so that it can take a person's commands from the page."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from ulmus.core.commands import Command
from ulmus.ui.watcher import Watcher

_GOING_ON = "resume", "extend"
_PATIENCE = 20  # seconds, for it to stop


@dataclass(frozen=True)
class CommandLine:
    """The arguments of `ulmus` that start a run. They come from the user's flags, never the run's folder."""

    words: Sequence[str]
    built_in: str | None  # the name of its task, unless that is a file or a folder

    def suits(self, task: str) -> bool:
        """Whether this command line could belong to a run of that task."""
        return task == self.built_in if self.built_in else task != "poet"


class Launcher:
    def __init__(self, watcher: Watcher, command_line: CommandLine) -> None:
        self._watcher, self.command_line = watcher, command_line
        self._process: subprocess.Popen[str] | None = None
        self._first = ""  # the name of the command that it was started for
        self._holds = False
        self.error = ""  # why the last one failed

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def is_waking(self) -> bool:
        """Whether the run has yet to take the command that it was started for."""
        return self.running and self._first in self._watcher.inbox.waiting()

    @property
    def holds(self) -> bool:
        """Whether the run is paused because it was started so, and not because a person said so."""
        return self.running and self._holds

    def post(self, command: Command) -> str:
        """Give a command to the run that it has started."""
        self._holds &= not command.paces
        return self._watcher.inbox.post(command)

    def start(self, command: Command) -> str:
        """Start the run with a command, and return the command's name. Unless told to go on, it pauses."""
        name, paused = self._watcher.inbox.post(command), command.kind not in _GOING_ON
        # With -P, no module is taken from the working folder, which may be the run's.
        command_line = [
            sys.executable,
            "-P",
            "-m",
            "ulmus.ui.stop_with_parent",
            str(self._watcher.folder) * paused,
        ]
        self.error, self._first, self._holds = "", name, paused
        self._process = subprocess.Popen(
            [*command_line, *self.command_line.words, f"--out={self._watcher.folder}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,
        )
        threading.Thread(target=self._follow, args=(self._process,), daemon=True).start()
        return name

    def stop(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()
            try:
                self._process.wait(_PATIENCE)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _follow(self, process: subprocess.Popen[str]) -> None:
        last = ""
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
            last = line.strip() or last
        if process.wait():
            self.error = last.removeprefix("Error: ") if process.returncode > 0 else "Its process was killed."
