"""What the meter shows of a run of MAP-Elites: its totals, and why its children fail."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Self

from ulmus.core.records import Individual, Progress, of_budget
from ulmus.report.meter import Meter

_BARREN = 20


class Outlook(NamedTuple):
    budget: int | None
    used: float = 0.0  # the share of the tightest cap
    dollars: float = 0.0


class Display:
    def __init__(self, progress: Progress, outlook: Callable[[], Outlook], *, shown: bool = True) -> None:
        self._progress, self._outlook, self._meter = progress, outlook, Meter(shown=shown)
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._barren, self._is_unverified = 0, False

    def __enter__(self) -> Self:
        self._meter.follow(self._reading)
        if self._progress.evaluated:
            self.announce(f"Resuming after child {self._progress.evaluated:,}")
        return self

    def __exit__(self, *exception: object) -> None:
        self._meter.close()
        self._meter.conclude()
        for status, count in self._failures.most_common():
            self._meter.keep(f"  {count} {status}, such as: {self._examples[status]!a:.160}")

    def announce(self, activity: str) -> None:
        self._meter.announce(activity, now=True)

    def update(self, progress: Progress, child: Individual) -> None:
        if not child.ok:
            self._failures[child.status] += 1
            self._examples[child.status] = child.feedback
        self._barren = 0 if child.ok else self._barren + 1
        if self._barren == _BARREN:
            self._meter.warn(
                f"{_BARREN} children in a row have failed. The last ({child.status}): {child.feedback!a:.200}"
            )
        self._progress = progress
        self._is_unverified |= bool(child.unverified)
        self._meter.advance()

    def _reading(self) -> tuple[float, str]:
        progress, (budget, used, dollars) = self._progress, self._outlook()
        best = "-" if progress.best is None else f"{progress.best:.5g}"
        best += " (unverified)" * self._is_unverified
        words = (
            f"evaluated {progress.evaluated}{of_budget(budget, '/')}  valid {progress.valid}  "
            f"niches {progress.niches}  QD score {progress.qd_score:.5g}  best {best}  "
            f"{f'spent ${dollars:.2f}  ' if dollars else ''}"
        )
        return min(1.0, max(progress.evaluated / budget if budget else 0, used)), words
