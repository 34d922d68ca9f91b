"""What a person's commands mean in a run of MAP-Elites."""

from collections.abc import Sequence

from ulmus.core.commands import Command, LoggedCommand
from ulmus.core.errors import UsageError
from ulmus.core.records import Individual
from ulmus.elites.header import Header
from ulmus.operators.for_commands import check_model
from ulmus.run.command_queue import CommandQueue
from ulmus.run.session import Session


class ElitesCommands:
    """The `CommandRules` of MAP-Elites. `first` is the first child's id; a `Search` is `driven`."""

    def __init__(
        self, session: Session[Header], first: int, replayed: Sequence[LoggedCommand] | None, *, driven: bool
    ) -> None:
        self._session, self._log, self._first, self._driven = session, session.log, first, driven
        self.queue = CommandQueue(session.log, self, replayed)

    def position(self) -> int:
        return len(self._log)

    def parents(self, command: Command) -> tuple[Individual, ...]:
        if command.paces and self._driven:
            raise UsageError(
                f"A Search goes at the pace of the program that calls it, and cannot {command.kind}."
            )
        header = self._session.header
        check_model(command, has_model=header.has_model, can_cross=header.can_cross)
        return command.named(self._log.find)

    def place(self, command: Command, now: int) -> int:
        """Give a commanded child the next job. A favour or a ban starts after the last logged reply."""
        settings, now = self._session.header.settings, max(now, len(self._log))
        at = self.queue.steering.vacant(now) if command.breeds else max(now, self._log.unasked())
        if settings.limit is not None:
            self._session.extend_to(
                at + 1 - self._first if command.breeds else settings.budget + command.more
            )
        return at

    @property
    def only_commanded(self) -> bool:
        """Whether the run makes no children but those that a person commands."""
        return self.queue.paused or self._session.header.ended_by == "target"

    def stop(self) -> int:
        """The id before which the next steps end."""
        end = self._first + self._session.header.length
        return min(end, self.queue.steering.vacant(len(self._log))) if self.only_commanded else end

    def has_work(self) -> bool:
        return len(self._log) < self.stop()
