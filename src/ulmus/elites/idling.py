"""Noticing that the window keeps workers idle: children commit in order, so a slow one holds up the rest."""

import time
from collections.abc import Callable

_LONG_ENOUGH = 20.0  # seconds
_TOO_MUCH = 0.25
_AMPLE = 32  # jobs in the window for each worker, which a long tail of times needs (docs/cluster.md)


class Idling:
    """Measures how long the workers are idle, and warns once if a wider window would help."""

    def __init__(self, window: int, warn: Callable[[str], None]) -> None:
        self._window, self._warn = window, warn
        self._at, self._share = time.monotonic(), 0.0
        self._idle = self._watched = 0.0  # seconds
        self._has_warned = False

    def note(self, load: int | None, workers: int) -> None:
        """Record the load from now on. `load` is None unless only the window holds new jobs back."""
        elapsed, self._at = (now := time.monotonic()) - self._at, now
        self._idle += elapsed * self._share
        self._watched += elapsed
        self._share = max(0.0, 1 - load / workers) if load and workers else 0.0
        if self._has_warned or not 1 < self._window < _AMPLE * workers:
            return
        if workers > self._window:
            self._say(f"can keep only {self._window} of the {workers} workers busy", workers)
        elif self._watched > _LONG_ENOUGH and (share := self._idle / self._watched) > _TOO_MUCH:
            self._say(f"has left the {workers} workers idle {share:.0%} of the time", workers)

    def _say(self, problem: str, workers: int) -> None:
        self._has_warned = True
        self._warn(
            f"The window of {self._window} jobs {problem}. A new run with --window {_AMPLE * workers} would "
            "be faster, and would choose parents from an older map."
        )
