"""How hard one model's service is pressed. All the threads that ask it pass through here."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from ulmus.core.errors import Stopped

_LOOK = 0.25  # seconds between looks at whether the run is closing
_REGAIN = 0.25  # requests in flight, for each answer


class Gate:
    """The limit on requests in flight halves at an overload, and creeps back as the service answers."""

    def __init__(self, most: int) -> None:
        self.answered_at: float | None = None
        self.well_at = 0.0  # when the latest of the answered requests was sent
        self._most = most
        self._limit = float(most)
        self._inside = self._entries = 0
        self._shut_until = self._halved_at = 0.0
        self._change = threading.Condition()

    @contextlib.contextmanager
    def entered(self, cancel: threading.Event) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether no other request has been in flight since this one entered."""
        with self._change:
            while not cancel.is_set():
                shut = self._shut_until - time.monotonic()
                if shut <= 0 and self._inside < int(self._limit):
                    break
                self._change.wait(min(shut, _LOOK) if shut > 0 else _LOOK)
            else:
                raise Stopped
            self._inside += 1
            self._entries += 1
            is_first, entry = self._inside == 1, self._entries
        try:
            yield lambda: is_first and self._entries == entry
        finally:
            with self._change:
                self._inside -= 1
                self._change.notify(2)  # the limit may have grown too

    def answered(self, sent_at: float) -> None:
        with self._change:
            self.answered_at, self.well_at = time.monotonic(), max(self.well_at, sent_at)
            self._limit = min(self._most, self._limit + _REGAIN)

    def overflowed(self, pause: float) -> None:
        """Start again from one request. A full cache fails all that are under way, so halving is too slow."""
        with self._change:
            self._limit = 1.0
            self._shut_until = max(self._shut_until, time.monotonic() + pause)

    def overloaded(self, sent_at: float, pause: float) -> None:
        """Nobody sends for `pause` seconds. Requests that were sent together are one piece of news."""
        with self._change:
            if sent_at > self._halved_at:
                self._halved_at = time.monotonic()
                self._limit = max(1.0, min(self._limit, self._inside + 1) / 2)
            self._shut_until = max(self._shut_until, time.monotonic() + pause)
