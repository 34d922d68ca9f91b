"""Progress: one line that is rewritten on a terminal, a bar in a notebook, or else a line now and then."""

import shutil
import sys
import time
from datetime import timedelta
from typing import Self

from ulmus.core.errors import printable
from ulmus.report.bar import notebook_bar

_PLAIN_EVERY = 10.0  # seconds


class Meter:
    def __init__(self, *, shown: bool = True) -> None:
        self._shown, self._live = shown, shown and sys.stderr.isatty()
        self._bar = notebook_bar() if shown else None
        self._printed_at = time.monotonic()
        self._starts: dict[str, tuple[float, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._rewrite("")

    def keep(self, line: str) -> None:
        self._rewrite("")
        self._printed_at = time.monotonic()
        if self._shown:
            print(printable(line), file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.keep(f"Warning: {message}")

    def tell(self, line: str) -> None:
        if not self._live and time.monotonic() - self._printed_at >= _PLAIN_EVERY:
            self.keep(line)
        self._rewrite(line)

    def count(self, what: str, done: int, total: int, remark: str = "") -> None:
        began, first = self._starts.setdefault(what, (time.monotonic(), done))
        seconds = (time.monotonic() - began) / max(1, done - first) * (total - done)
        left = timedelta(seconds=round(seconds)) if done > first else "-"
        line = f"{what} {done}/{total}  {remark}left {left}"
        if self._bar:
            self._bar.show(done / max(1, total), line, now=done >= total)
        else:
            self.tell(line)

    def _rewrite(self, line: str) -> None:
        if self._live:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{printable(line)[:width]}\x1b[K", end="", file=sys.stderr, flush=True)
