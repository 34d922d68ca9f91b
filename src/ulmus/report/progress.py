"""The progress of a run as it is shown: its totals while it works, and at the end why its children failed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from ulmus.core.errors import printable
from ulmus.core.records import Individual, Progress
from ulmus.report.meter import Meter

_FAILURES_TO_WARN_OF = 20  # in a row


class Display:
    """`status` gives the share of the run that is done and words for it, from the latest totals if any."""

    def __init__(self, status: Callable[[Progress | None], tuple[float, str]], *, shown: bool = True) -> None:
        self.meter, self._status = Meter(shown=shown), status
        self._progress: Progress | None = None
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._in_a_row = 0

    def __enter__(self) -> Self:
        self.meter.follow(lambda: self._status(self._progress))
        return self

    def __exit__(self, *exception: object) -> None:
        self.meter.close()
        self.meter.conclude()
        for status, count in self._failures.most_common():
            self.meter.keep(f"  {count} {status}, such as: {_in_one_line(self._examples[status]):.160}")

    def announce(self, activity: str) -> None:
        self.meter.announce(activity, now=True)

    def update(self, progress: Progress, children: Sequence[Individual]) -> None:
        for child in children:
            if not child.is_valid:
                self._failures[child.status] += 1
                self._examples[child.status] = child.feedback
            self._in_a_row = 0 if child.is_valid else self._in_a_row + 1
            if self._in_a_row == _FAILURES_TO_WARN_OF:
                last = f"The last ({child.status}): {_in_one_line(child.feedback):.200}"
                self.meter.warn(f"{self._in_a_row} children in a row have failed. {last}")
        self._progress = progress
        self.meter.advance()


def _in_one_line(feedback: str) -> str:
    return printable(" ".join(feedback.split()))
