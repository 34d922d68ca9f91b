"""Pictures for the page, drawn one at a time, since Matplotlib's settings are global."""

import functools
import threading
from collections.abc import Callable

from ulmus.api.elites.reading import UNDRAWABLE
from ulmus.api.watch.watcher import Watcher
from ulmus.report.drawing import thumbnail
from ulmus.ui.answers import found

_TURN = threading.Lock()


@functools.lru_cache(4096)
def small(watcher: Watcher, epoch: str, id: int) -> bytes | None:
    with watcher.opened() as (scene, log):
        artist, one = scene.artist(log), found(scene, log, id)
    return _drawn(functools.partial(thumbnail, artist, one)) if artist and one.ok else None


def large(watcher: Watcher, id: int | None) -> bytes | None:
    with watcher.opened() as (scene, log):
        draw = scene.portrait(log, id)
    return _drawn(lambda: draw().encode(errors="replace")) if draw else None


def _drawn(draw: Callable[[], bytes]) -> bytes | None:
    with _TURN:
        try:
            return draw()
        except UNDRAWABLE:  # a subclass of a domain kept other data
            return None
