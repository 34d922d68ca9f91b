"""The writer's side of steering: it numbers each order from the inbox and logs it, and it can be paused."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from ulmus.core.commands import Command, LoggedCommand, Steering
from ulmus.core.errors import Announce, UsageError
from ulmus.core.records import Individual
from ulmus.run.inbox import Inbox
from ulmus.run.log import Log

_NAP = 0.1  # seconds


class Steered(Protocol):
    """What differs between algorithms."""

    def parents(self, command: Command) -> tuple[Individual, ...]:
        """Raises `UsageError` if the run cannot obey."""

    def place(self, command: Command, now: int) -> int:
        """Where it takes effect. The run is made longer if the order asks for that, or needs it."""


class CommandQueue:
    """`script` holds the rulings of a run that is being replayed."""

    def __init__(self, log: Log, run: Steered, script: Sequence[LoggedCommand] | None = None) -> None:
        self._log, self._run, self._replaying = log, run, script is not None
        self._inbox = Inbox(log.location)
        self._inbox.pause = ""
        log.together(*(partial(log.add_command, logged_command) for logged_command in script or ()))
        self.steering = Steering(logged_commands := log.logged_commands())
        self._taken = {logged_command.name for logged_command in logged_commands}
        self.paused = False

    def listen(self, now: int) -> None:
        """`now` is the first id, or iteration, that nothing has been started for."""
        for name, command in self._inbox.waiting().items():
            if name not in self._taken:
                self._log.together(partial(self._take, name, command, now))
            self._inbox.remove(name)

    def wait(self, now: int, has_work: Callable[[], bool], announce: Announce) -> float:
        """Listen, for as long as the run is paused and has no ordered child to make. Gives the seconds."""
        began = time.monotonic()
        self.listen(now)
        if self.paused and not has_work():
            self._inbox.pause = "paused"
            announce("Paused. Resume it in `ulmus ui`, or stop it with Ctrl-C")
        while self.paused and not has_work():
            time.sleep(_NAP)
            self.listen(now)
        return time.monotonic() - began

    def _take(self, name: str, command: Command, now: int) -> None:
        try:
            if self._replaying:
                raise UsageError("A replay takes no orders.")
            parents = self._run.parents(command)
            logged_command = LoggedCommand(name, command, self._run.place(command, now), parents)
        except UsageError as error:
            logged_command = LoggedCommand(name, command, now, refusal=str(error))
        self._log.add_command(logged_command)
        self._taken.add(name)
        self.steering.add(logged_command)
        if command.paces and not logged_command.refusal and self.paused != (command.kind == "pause"):
            self.paused = not self.paused
            self._inbox.pause = "pausing" if self.paused else ""
