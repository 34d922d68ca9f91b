"""One run that the page serves: it reports the run's state, and delivers commands to it."""

import threading
from collections.abc import Sequence
from pathlib import Path

from ulmus.core.commands import Command
from ulmus.core.errors import UlmusError, UsageError
from ulmus.run.database import NotStarted
from ulmus.run.folder import latest_warning
from ulmus.run.inbox import Pause
from ulmus.ui import answers
from ulmus.ui.launcher import CommandLine, Launcher
from ulmus.ui.watcher import Watcher


class ServedRun:
    def __init__(self, folder: Path, command_line: CommandLine | None) -> None:
        self.watcher = Watcher(folder)
        self.launcher = Launcher(self.watcher, command_line) if command_line else None
        self._lock = threading.Lock()

    def status(self) -> answers.Json:
        launcher, live = self.launcher, self.watcher.live  # first, or a run that just ended would seem dead
        is_coming = bool(launcher and launcher.running)
        if launcher and live and not is_coming:  # it has been started by hand since
            launcher.error = ""
        known = {
            "folder": str(self.watcher.folder),
            "live": live,
            "only_for_commands": bool(launcher and launcher.holds),
            "warning": latest_warning(self.watcher.folder) if live else None,
            "error": launcher.error if launcher and not live else "",
        }
        try:
            run = answers.overview(self.watcher)
        except NotStarted:
            return known | {"state": "starting" if live else "empty"}
        except UlmusError as error:
            return known | {"state": "unreadable", "error": str(error)}
        if live:
            state: str = _pace(self.watcher.inbox.pause, run["commands"]) if run["count"] else "starting"
        elif run["finished"]:
            state = "finished"
        else:
            state = "stopped" if run["ended_by"] else "interrupted" if run["count"] else "empty"
        is_waking = launcher and launcher.is_waking
        steerable = live or bool(launcher and launcher.command_line.suits(run["task"]))
        return run | known | {"state": "starting" if is_waking else state, "steerable": steerable}

    def send(self, command: Command) -> str:
        """Deliver a command, starting the run if need be, and return the command's name."""
        self.watcher.check(command)
        with self._lock:
            if self.launcher and self.launcher.running:
                return self.launcher.post(command)
            if self.watcher.live:
                return self.watcher.inbox.post(command)
            if not self.launcher:
                raise UsageError(
                    "The run is not live, and its task is not loaded. Start it again with its own command, "
                    "or give `ulmus ui` its task with --task."
                )
            return self.launcher.start(command)


def _pace(pause: Pause, commands: Sequence[answers.Json]) -> str:
    """Say whether a live run will be running, pausing or paused once it has taken the waiting commands."""
    kinds = [command["kind"] for command in commands if command.get("waiting") and command["paces"]]
    if kinds:
        return (pause or "pausing") if kinds[-1] == "pause" else "running"
    return pause or "running"
