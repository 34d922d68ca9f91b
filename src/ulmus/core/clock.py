"""The time that one evaluation has left."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Self

GRACE = 3.0  # seconds. A candidate dies at its deadline; its scorer is given up on this much later


class Clock:
    """It runs from `start`, so that setting up is not the candidate's time. Nor is waiting for a model."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, math.inf

    def start(self) -> Self:
        self._deadline = time.monotonic() + self._seconds
        return self

    def stop(self) -> None:
        """Until the next start."""
        self._deadline = math.inf

    def left(self) -> float:
        return self._deadline - time.monotonic()

    def is_overdue(self) -> bool:
        return self.left() < -GRACE

    def spend(self, seconds: float) -> None:
        """Time that was taken elsewhere, while it was paused."""
        self._deadline -= seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        left, self._deadline = self.left(), math.inf
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left
