"""What a person's orders mean in a run of MAP-Elites."""

from collections.abc import Sequence
from typing import Protocol

from ulmus.core.commands import Command, LoggedCommand
from ulmus.core.errors import Announce, UsageError
from ulmus.core.records import Individual
from ulmus.elites.header import Header
from ulmus.elites.settings import Settings
from ulmus.operators.obeying import check_model
from ulmus.run.command_queue import CommandQueue
from ulmus.run.log import Log
from ulmus.run.settings import validate


class Sitting(Protocol):
    log: Log
    header: Header
    first: int  # the id of the first child

    def record(self, **facts: object) -> None: ...


class Horizon:
    """How far the run is to go, which orders change. A run that is `driven` has no pace of its own."""

    def __init__(self, run: Sitting, script: Sequence[LoggedCommand] | None, *, driven: bool) -> None:
        self._run, self._log, self._driven = run, run.log, driven
        self.commands = CommandQueue(run.log, self, script)

    def parents(self, command: Command) -> tuple[Individual, ...]:
        if command.paces and self._driven:
            raise UsageError(
                f"A Search goes at the pace of the program that calls it, and cannot {command.kind}."
            )
        check_model(command, has_model=self._run.header.has_model)
        return command.named(self._log.find)

    def place(self, command: Command, now: int) -> int:
        """An ordered child takes the next job. A stance spares the children that the model has written."""
        header, now = self._run.header, max(now, len(self._log))
        budget = header.settings.budget
        at = self.commands.steering.vacant(now) if command.breeds else max(now, self._log.unasked())
        wanted = max(budget, at + 1 - self._run.first) if command.breeds else budget + command.more
        if wanted != budget and header.settings.limit is not None:
            validate(Settings, {"budget": wanted})
            self._run.record(
                settings=header.settings.model_copy(update={"budget": wanted}),
                raised_from=budget if header.raised_from is None else header.raised_from,
            )
        return at

    @property
    def held(self) -> bool:
        """Whether the run makes no children but those that a person orders."""
        return self.commands.paused or self._run.header.ended_by == "target"

    def stop(self) -> int:
        """The id before which the next steps end."""
        end = self._run.first + self._run.header.settings.budget
        return min(end, self.commands.steering.vacant(len(self._log))) if self.held else end

    def has_work(self) -> bool:
        return len(self._log) < self.stop()

    def wait(self, announce: Announce) -> float:
        return self.commands.wait(len(self._log), self.has_work, announce)
