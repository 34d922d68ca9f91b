"""Pictures for the page, drawn one at a time, since Matplotlib's settings are global."""

import functools
import threading
from collections.abc import Callable

from ulmus.elites.reading import UNDRAWABLE
from ulmus.report.drawing import thumbnail
from ulmus.ui.answers import found
from ulmus.ui.watcher import Watcher

_TURN = threading.Lock()


@functools.lru_cache(4096)
def small(watcher: Watcher, epoch: str, id: int) -> bytes | None:
    with watcher.opened() as (run_view, log):
        artist, one = run_view.artist(log), found(run_view, log, id)
    return _drawn(functools.partial(thumbnail, artist, one)) if artist and one.ok else None


def large(watcher: Watcher, id: int | None) -> bytes | None:
    with watcher.opened() as (run_view, log):
        draw = run_view.portrait(log, id)
    return _drawn(lambda: draw().encode(errors="replace")) if draw else None


def _drawn(draw: Callable[[], bytes]) -> bytes | None:
    with _TURN:
        try:
            return draw()
        except UNDRAWABLE:  # a subclass of a domain kept other data
            return None
