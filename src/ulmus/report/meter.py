"""Showing progress: a live display on a terminal, a bar in a notebook, or else a line now and then."""

import sys
import time
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from ulmus.core.errors import printable
from ulmus.core.secrets import masked
from ulmus.report.bar import notebook_bar

if TYPE_CHECKING:
    from rich.console import Group
    from rich.live import Live

Reading = Callable[[], tuple[float, str]]  # the share of the work that is done, and words for it

_PLAIN_EVERY = 10.0  # seconds
_RATE_OVER = 120  # seconds; batches come in bursts, and grow


def warn(message: str) -> None:
    print(f"Warning: {printable(masked(message))}", file=sys.stderr, flush=True)


class Meter:
    def __init__(self, *, shown: bool = True) -> None:
        self._shown = shown
        self._bar = notebook_bar() if shown else None
        self._on_a_terminal = shown and sys.stderr.isatty()
        self._live: Live | None = None
        self._activity, self._counted = "", ""
        self._reading: Reading | None = None
        self._marks: deque[tuple[float, float]] = deque(maxlen=_RATE_OVER)  # times, with the share done
        self._printed_at, self._is_printed = time.monotonic(), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def keep(self, line: str) -> None:
        """A line that stays."""
        self._printed_at = time.monotonic()
        if self._shown:
            print(printable(masked(line)), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.keep(f"Warning: {message}")

    def announce(self, activity: str, *, now: bool = False) -> None:
        """What is being done. Plain output has it only `now`, or after a silence."""
        self._activity = activity = masked(activity)
        self._marks.clear()
        if self._reading:
            self._marks.append((time.monotonic(), self._reading()[0]))
        if self._bar and self._reading:
            self._bar.show(self._reading()[0], activity, now=True)
        elif not self._goes_live() and (now or self._has_been_silent()):
            self.keep(activity)

    def follow(self, reading: Reading) -> None:
        """From here on, that says how far the work is."""
        self._reading, self._activity = reading, ""
        self._marks.clear()
        self._marks.append((time.monotonic(), reading()[0]))

    def advance(self) -> None:
        """The work that is followed has gone on."""
        assert self._reading
        self._is_printed = False
        if not self._marks or time.monotonic() - self._marks[-1][0] >= 1:
            self._marks.append((time.monotonic(), self._reading()[0]))
        if self._bar:
            self._bar.show(*self._line())
        elif not self._goes_live() and self._has_been_silent():
            self.conclude()

    def conclude(self) -> None:
        """Leave the latest line behind."""
        if self._bar:
            self._bar.show(*self._line(), now=True)
        elif not self._is_printed:
            self.keep(self._line()[1])
        self._is_printed = True

    def count(self, what: str, done: int, total: int, remark: str = "") -> None:
        """For work that comes in equal steps."""

        def reading() -> tuple[float, str]:
            return done / max(1, total), f"{what} {done}/{total}  {remark}"

        if what != self._counted:
            self.follow(reading)
        self._reading, self._counted = reading, what
        self.advance()
        if self._bar and done >= total:
            self.conclude()

    def _has_been_silent(self) -> bool:
        return time.monotonic() - self._printed_at >= _PLAIN_EVERY

    def _line(self) -> tuple[float, str]:
        assert self._reading
        (done, words), marks = self._reading(), self._marks.copy()
        if not marks or done <= marks[0][1]:
            return done, f"{words}left -"
        seconds = (time.monotonic() - marks[0][0]) / (done - marks[0][1]) * (1 - done)
        return done, f"{words}left {timedelta(seconds=round(seconds))}"

    def _goes_live(self) -> bool:
        """Whether there is a live display. It starts when there is first something to show."""
        if self._on_a_terminal and not self._live:
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            console, self._spinner = Console(stderr=True, force_jupyter=False), Spinner("dots")
            self._on_a_terminal = console.is_interactive
            if self._on_a_terminal:
                self._live = Live(console=console, get_renderable=self._render, transient=True)
                self._live.start(refresh=True)
        return self._on_a_terminal

    def _render(self) -> "Group":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        self._spinner.text = Text(printable(self._activity))
        if not self._reading:
            return Group(self._spinner)
        done, line = self._line()
        bar = ProgressBar(total=1, completed=done, width=60)
        return Group(*[self._spinner] * bool(self._activity), bar, Text(), Text(printable(line)))
