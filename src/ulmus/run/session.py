"""A session: one start of a run, new or resumed, until it stops."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from ulmus.core.records import Spend
from ulmus.report.meter import warn
from ulmus.run.approvals import Approvals
from ulmus.run.calling import Caller
from ulmus.run.cluster_jobs import cluster_of
from ulmus.run.folder import with_watchers
from ulmus.run.header import RunHeader
from ulmus.run.log import Log
from ulmus.run.model_pool import ModelPool
from ulmus.run.spending import Spending

H = TypeVar("H", bound=RunHeader)


class Session(Generic[H]):
    """What any algorithm works with: the log, the header, the models, the spend and the run's clock.

    `seconds` is the run's age at its last logged step.
    """

    def __init__(self, log: Log, header: H, pool: ModelPool, seconds: float) -> None:
        self.log, self.header, self.pool = log, header, pool
        self._began = time.monotonic() - max(header.seconds, seconds)
        self.restore_spending()

    def restore_spending(self) -> None:
        """Read the run's spend from its log. No request may be in flight."""
        settings = self.header.settings
        self.spending = Spending(
            self.log,
            tokens=settings.budget_tokens,
            dollars=settings.budget_dollars,
            calls=settings.budget_calls,
        )
        self.caller = Caller(self.log, self.spending, self.pool.warn)

    def update(self, **facts: object) -> None:
        """Change the header, without saving it yet."""
        self.header = self.header.model_copy(update=facts)

    def save(self, **facts: object) -> None:
        """Change the header, and log it unless the log has the same one."""
        self.update(**facts)
        if (body := self.header.model_dump_json()) != self.log.header():
            self.log.add_header(body)

    def extend_to(self, length: int) -> None:
        """Make the run longer, at a person's command."""
        if length > self.header.length:
            self.header = self.header.extended_to(length)
            self.save()

    def age(self) -> float:
        """The seconds that the run has worked, over all its sessions."""
        return time.monotonic() - self._began

    def discount(self, seconds: float) -> None:
        """Leave the time of a pause out of the run's age."""
        self._began += seconds

    def is_late(self, overtime: float = 0.0) -> bool:
        """Whether the cap on time has passed, by more than `overtime` seconds."""
        cap = self.header.settings.budget_time
        return cap is not None and self.age() > cap + overtime

    def spend(self) -> Spend:
        return Spend(self.age(), round(self.spending.spent.tokens), self.spending.spent.dollars)

    def end(self, setting: str) -> None:
        """Record the cap or the target that stopped the run short of its length."""
        self.save(ended_by=setting, seconds=self.age())


@contextlib.contextmanager
def open_session(
    log: Log, header: H, seconds: float, approvals: Approvals, **of_models: Any
) -> Iterator[Session[H]]:
    """Start a session on a claimed log, with its cluster if it has one. `of_models` go to `ModelPool`."""
    settings, warn_all = header.settings, with_watchers(warn, log.location)
    with cluster_of(settings, warn_all, settings.patience) or contextlib.nullcontext() as cluster:
        yield Session(log, header, ModelPool(warn_all, cluster, approvals, **of_models), seconds)
