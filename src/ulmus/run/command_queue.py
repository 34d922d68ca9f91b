"""Takes a person's commands from a live run's inbox, logs them, and holds the run while it is paused."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

from ulmus.core.commands import Command, LoggedCommand, Steering
from ulmus.core.errors import Announce, UsageError
from ulmus.core.records import Individual
from ulmus.run.inbox import Inbox
from ulmus.run.log import Log

_POLL = 0.1  # seconds


class CommandRules(Protocol):
    """What a command means to one algorithm."""

    def position(self) -> int:
        """The first id, or iteration, that is not in the log."""

    def parents(self, command: Command) -> tuple[Individual, ...]:
        """The individuals that the command names. Raises `UsageError` if the run cannot obey it."""

    def place(self, command: Command, now: int) -> int:
        """The id or iteration from which the command holds. Extends the run if the command needs that."""


class CommandQueue:
    """A run's commands. In a replay they are the `replayed` ones, and no others are taken."""

    # The folder of a run that `ulmus ui` has started in this process, only to carry out commands.
    starts_paused: ClassVar[Path | None] = None

    def __init__(self, log: Log, rules: CommandRules, replayed: Sequence[LoggedCommand] | None) -> None:
        self._log, self._rules, self._is_replay = log, rules, replayed is not None
        self._inbox = Inbox(log.location)
        self.paused = log.folder.resolve() == self.starts_paused
        self._inbox.pause = "pausing" if self.paused else ""
        log.together(*(partial(log.add_command, logged) for logged in replayed or ()))
        self.steering = Steering(earlier := log.logged_commands())
        self._taken = {logged.name for logged in earlier}

    def listen(self, now: int | None = None) -> None:
        """Take the commands that wait. Give `now` if work has started past the end of the log."""
        for name, command in self._inbox.waiting().items():
            if name not in self._taken:
                self._log.together(partial(self._take, name, command, now or self._rules.position()))
            self._inbox.remove(name)

    def wait(self, has_work: Callable[[], bool], announce: Announce) -> float:
        """Take commands for as long as the run is paused and has no work. Gives the seconds waited."""
        began = time.monotonic()
        self.listen()
        if self.paused and not has_work():
            self._inbox.pause = "paused"
            announce("Paused. Resume it in `ulmus ui`, or stop it with Ctrl-C")
        while self.paused and not has_work():
            time.sleep(_POLL)
            self.listen()
        return time.monotonic() - began

    def _take(self, name: str, command: Command, now: int) -> None:
        try:
            if self._is_replay:
                raise UsageError("A replay takes no commands.")
            parents = self._rules.parents(command)
            logged = LoggedCommand(name, command, self._rules.place(command, now), parents)
        except UsageError as error:
            logged = LoggedCommand(name, command, now, refusal=str(error))
        self._log.add_command(logged)
        self._taken.add(name)
        self.steering.add(logged)
        if command.paces and not logged.refusal and self.paused != (command.kind == "pause"):
            self.paused = not self.paused
            self._inbox.pause = "pausing" if self.paused else ""
