"""A progress bar for notebooks. It is plain HTML, so it needs no widgets and is saved with the notebook."""

import html
import sys
import time
from typing import Any

from ulmus.core.errors import printable

_EVERY = 0.25  # seconds


class Bar:
    def __init__(self, ipython: Any) -> None:
        self._handle, self._shown_at = ipython.display.DisplayHandle(), 0.0

    def show(self, done: float, line: str, *, now: bool = False) -> None:
        if now or time.monotonic() - self._shown_at >= _EVERY:
            bar = f'<progress value="{done:.4f}" style="width:14em;margin-right:1em"></progress>'
            forms = {"text/html": f"{bar}{html.escape(printable(line))}", "text/plain": printable(line)}
            (self._handle.update if self._shown_at else self._handle.display)(forms, raw=True)
            self._shown_at = time.monotonic()


def notebook_bar() -> Bar | None:
    """A bar, if this is a notebook. IPython in a terminal has no kernel, and shows no HTML."""
    ipython = sys.modules.get("IPython")
    return Bar(ipython) if ipython and hasattr(ipython.get_ipython(), "kernel") else None
