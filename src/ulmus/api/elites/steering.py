"""What a person's orders mean in a run of MAP-Elites."""

from collections.abc import Sequence
from typing import Protocol

from ulmus.api.elites.header import Header
from ulmus.api.settings import Settings, validate
from ulmus.core.errors import Tell, UsageError
from ulmus.core.orders import Order, Ruling
from ulmus.core.records import Individual
from ulmus.operators.obeying import check_model
from ulmus.runs.log import Log
from ulmus.runs.orders import OrderQueue


class Sitting(Protocol):
    log: Log
    header: Header
    first: int  # the id of the first child

    def record(self, **facts: object) -> None: ...


class Horizon:
    """How far the run is to go, which orders change. A run that is `driven` has no pace of its own."""

    def __init__(self, run: Sitting, script: Sequence[Ruling] | None, *, driven: bool) -> None:
        self._run, self._log, self._driven = run, run.log, driven
        self.orders = OrderQueue(run.log, self, script)

    def parents(self, order: Order) -> tuple[Individual, ...]:
        if order.paces and self._driven:
            raise UsageError(
                f"A Search goes at the pace of the program that calls it, and cannot {order.kind}."
            )
        check_model(order, has_model=self._run.header.has_model)
        return order.named(self._log.find)

    def place(self, order: Order, now: int) -> int:
        """An ordered child takes the next job. A stance spares the children that the model has written."""
        header, now = self._run.header, max(now, len(self._log))
        budget = header.settings.budget
        at = self.orders.steering.vacant(now) if order.breeds else max(now, self._log.unasked())
        wanted = max(budget, at + 1 - self._run.first) if order.breeds else budget + order.more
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
        return self.orders.paused or self._run.header.ended_by == "target"

    def stop(self) -> int:
        """The id before which the next steps end."""
        end = self._run.first + self._run.header.settings.budget
        return min(end, self.orders.steering.vacant(len(self._log))) if self.held else end

    def has_work(self) -> bool:
        return len(self._log) < self.stop()

    def wait(self, tell: Tell) -> float:
        return self.orders.wait(len(self._log), self.has_work, tell)
