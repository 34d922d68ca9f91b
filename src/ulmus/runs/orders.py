"""The writer's side of steering: it numbers each order from the inbox and logs it, and it can be paused."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from ulmus.core.errors import Tell, UsageError
from ulmus.core.orders import Order, Ruling, Steering
from ulmus.core.records import Individual
from ulmus.runs.inbox import Inbox
from ulmus.runs.log import Log

_NAP = 0.1  # seconds


class Steered(Protocol):
    """What differs between algorithms."""

    def parents(self, order: Order) -> tuple[Individual, ...]:
        """Raises `UsageError` if the run cannot obey."""

    def place(self, order: Order, now: int) -> int:
        """Where it takes effect. The run is made longer if the order asks for that, or needs it."""


class OrderQueue:
    """`script` holds the rulings of a run that is being replayed."""

    def __init__(self, log: Log, run: Steered, script: Sequence[Ruling] | None = None) -> None:
        self._log, self._run, self._replaying = log, run, script is not None
        self._inbox = Inbox(log.location)
        self._inbox.pause = ""
        log.together(*(partial(log.add_ruling, ruling) for ruling in script or ()))
        self.steering = Steering(rulings := log.rulings())
        self._taken = {ruling.name for ruling in rulings}
        self.paused = False

    def listen(self, now: int) -> None:
        """`now` is the first id, or iteration, that nothing has been started for."""
        for name, order in self._inbox.waiting().items():
            if name not in self._taken:
                self._log.together(partial(self._take, name, order, now))
            self._inbox.remove(name)

    def wait(self, now: int, has_work: Callable[[], bool], tell: Tell) -> float:
        """Listen, for as long as the run is paused and has no ordered child to make. Gives the seconds."""
        began = time.monotonic()
        self.listen(now)
        if self.paused and not has_work():
            self._inbox.pause = "paused"
            tell("Paused. Resume it in `ulmus ui`, or stop it with Ctrl-C")
        while self.paused and not has_work():
            time.sleep(_NAP)
            self.listen(now)
        return time.monotonic() - began

    def _take(self, name: str, order: Order, now: int) -> None:
        try:
            if self._replaying:
                raise UsageError("A replay takes no orders.")
            parents = self._run.parents(order)
            ruling = Ruling(name, order, self._run.place(order, now), parents)
        except UsageError as error:
            ruling = Ruling(name, order, now, refusal=str(error))
        self._log.add_ruling(ruling)
        self._taken.add(name)
        self.steering.add(ruling)
        if order.paces and not ruling.refusal and self.paused != (order.kind == "pause"):
            self.paused = not self.paused
            self._inbox.pause = "pausing" if self.paused else ""
