"""The inbox: files in a run's folder, by which other processes send commands to the live run."""

import contextlib
import os
import re
import secrets
import time
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from ulmus.core.commands import Command
from ulmus.core.errors import UlmusError, UsageError

Pause = Literal["", "pausing", "paused"]

MAX_COMMAND = 8_000_000  # bytes
_MAX_WAITING = 100
_NAME = re.compile(r"\d{20}-[0-9a-f]{8}\.order")
_PAUSES: tuple[Pause, ...] = "paused", "pausing"


class Inbox:
    """Posts and reads commands. The folder may be untrusted, so links and other files are left alone."""

    def __init__(self, run: os.PathLike[str]) -> None:
        self._run = run

    @property
    def _folder(self) -> Path:
        return Path(self._run, "inbox")

    def post(self, command: Command) -> str:
        """Write a command to the disk, whole, and give its name."""
        if self._folder.is_symlink():
            raise UsageError(f"{self._folder} is a link, which may lead anywhere. Remove it.")
        if len(names := self._names()) >= _MAX_WAITING:
            raise UsageError(f"{_MAX_WAITING} commands are waiting already. Let the run take them first.")
        moment = max([time.time_ns(), *(int(name[:20]) + 1 for name in names)])
        name = f"{moment:020d}-{secrets.token_hex(4)}.order"
        try:
            self._folder.mkdir(exist_ok=True)
            with (draft := self._folder / f".{name}").open("xb") as file:
                file.write(command.model_dump_json().encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._folder / name)
        except OSError as error:
            raise UlmusError(f"Cannot write in {self._folder}: {error.strerror}.") from None
        return name

    def waiting(self) -> dict[str, Command]:
        """The commands that have not been taken yet, by name, the oldest first."""
        commands = {}
        for name in self._names()[:_MAX_WAITING]:
            with contextlib.suppress(OSError, ValidationError), (self._folder / name).open("rb") as file:
                commands[name] = Command.model_validate_json(file.read(MAX_COMMAND))
        return commands

    def remove(self, name: str) -> None:
        if name in self._names():
            (self._folder / name).unlink(missing_ok=True)

    @property
    def pause(self) -> Pause:
        """Whether the run last said that it is pausing or paused. Means nothing unless the run is live."""
        return next((state for state in _PAUSES if os.path.lexists(self._mark(state))), "")

    @pause.setter
    def pause(self, now: Pause) -> None:
        if self._folder.is_dir() and not self._folder.is_symlink():
            if now and not os.path.lexists(self._mark(now)):
                self._mark(now).open("x").close()
            for state in set(_PAUSES) - {now}:
                self._mark(state).unlink(missing_ok=True)

    def _mark(self, state: str) -> Path:
        return self._folder / f".{state}"

    def _names(self) -> list[str]:
        if not os.path.isdir(folder := os.path.join(self._run, "inbox")) or os.path.islink(folder):
            return []
        with os.scandir(folder) as entries:
            files = [one.name for one in entries if one.is_file(follow_symlinks=False)]
        return sorted(filter(_NAME.fullmatch, files))
