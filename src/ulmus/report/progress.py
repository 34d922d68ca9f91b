"""Progress: a live display on a terminal, a bar in a notebook, and plain lines elsewhere."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from ulmus.core.errors import printable
from ulmus.core.records import Individual, Progress
from ulmus.report.bar import notebook_bar

_PLAIN_EVERY = 10.0  # seconds
_BARREN = 20
_RATE_OVER = 120  # seconds; batches come in bursts, and grow


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr, flush=True)


class Outlook(NamedTuple):
    budget: int
    used: float = 0.0  # the share of the tightest cap
    dollars: float = 0.0


class Display:
    def __init__(self, progress: Progress, outlook: Callable[[], Outlook], *, shown: bool = True) -> None:
        self._progress, self._outlook, self._shown = progress, outlook, shown
        self._bar = notebook_bar() if shown else None
        self._console = Console(stderr=True, force_jupyter=False)
        self._spinner = Spinner("dots")
        self._marks = deque([(time.monotonic(), self._done())], maxlen=_RATE_OVER)
        self._printed_at, self._printed = time.monotonic(), progress
        self._failures: Counter[str] = Counter()
        self._barren = 0
        self._examples: dict[str, str] = {}
        self._live: Live | None = None
        if shown and sys.stderr.isatty() and self._console.is_interactive:
            self._live = Live(
                console=self._console, get_renderable=self._render, refresh_per_second=4, transient=True
            )

    def __enter__(self) -> Self:
        if self._progress.evaluated:
            self.tell(f"Resuming after {self._progress.evaluated} children")
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()
        if self._bar:
            self._bar.show(self._done(), self._line(), now=True)
        elif self._progress != self._printed:
            self._print(self._line())
        for status, count in self._failures.most_common():
            self._print(f"  {count} {status}, such as: {self._examples[status]!a:.160}")

    def tell(self, activity: str) -> None:
        self._marks.clear()
        self._marks.append((time.monotonic(), self._done()))
        if self._live:
            self._spinner.update(text=Text(activity))
        elif self._bar:
            self._bar.show(self._done(), activity, now=True)
        else:
            self._print(activity)

    def update(self, progress: Progress, child: Individual) -> None:
        if not child.ok:
            self._failures[child.status] += 1
            self._examples[child.status] = child.feedback
        self._barren = 0 if child.ok else self._barren + 1
        if self._shown and self._barren == _BARREN:
            warn(
                f"{_BARREN} children in a row have failed. The last ({child.status}): {child.feedback!a:.200}"
            )
        self._progress, now = progress, time.monotonic()
        if now - self._marks[-1][0] >= 1:
            self._marks.append((now, self._done()))
        if self._bar:
            self._bar.show(self._done(), self._line())
        elif not self._live and now - self._printed_at >= _PLAIN_EVERY:
            self._printed_at, self._printed = now, progress
            self._print(self._line())

    def _print(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)

    def _render(self) -> Group:
        bar = ProgressBar(total=1, completed=self._done(), width=60)
        return Group(self._spinner, bar, Text(), Text(self._line()))

    def _line(self) -> str:
        progress = self._progress
        best = "-" if progress.best is None else f"{progress.best:.5g}"
        budget, _, dollars = self._outlook()
        return (
            f"evaluated {progress.evaluated}/{budget}  valid {progress.valid}  "
            f"niches {progress.niches}  QD score {progress.qd_score:.5g}  best {best}  "
            f"{f'spent ${dollars:.2f}  ' if dollars else ''}left {self._time_left()}"
        )

    def _done(self) -> float:
        budget, used, _ = self._outlook()
        return min(1.0, max(self._progress.evaluated / max(1, budget), used))

    def _time_left(self) -> str:
        marks, done = self._marks.copy(), self._done()
        if not marks or done <= marks[0][1]:
            return "-"
        seconds = (time.monotonic() - marks[0][0]) / (done - marks[0][1]) * (1 - done)
        return str(timedelta(seconds=round(seconds)))
