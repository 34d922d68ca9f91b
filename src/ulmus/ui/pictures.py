"""Pictures for the page, drawn one at a time, since Matplotlib's settings are global."""

import functools
import threading
from collections.abc import Callable

from ulmus.core.records import Individual
from ulmus.core.task import Artist
from ulmus.elites.reading import UNDRAWABLE
from ulmus.report.drawing import LoggedArtist, has_picture, thumbnail
from ulmus.run.pictures import archive_picture
from ulmus.ui.answers import found
from ulmus.ui.watcher import Watcher

_TURN = threading.Lock()


def small(watcher: Watcher, id: int) -> bytes | None:
    """The PNG for an individual's niche in the map."""
    artist, one = _subject(watcher, id)
    if isinstance(artist, LoggedArtist):  # its pictures come late, and may be replaced
        return artist.thumbnail(one)
    return _drawn_small(watcher, watcher.epoch, id)


def large(watcher: Watcher, id: int | None) -> bytes | None:
    """The SVG of an individual, or with None of the task's goal."""
    with watcher.opened() as (run_view, log):
        draw = run_view.large_picture(log, id)
    return _drawn(lambda: draw().encode(errors="replace")) if draw else None


def of_archive(watcher: Watcher) -> bytes | None:
    """The PNG that the user's archive drew of itself."""
    with watcher.opened() as (_, log):
        return archive_picture(log)


def _subject(watcher: Watcher, id: int) -> tuple[Artist | None, Individual]:
    with watcher.opened() as (run_view, log):
        return run_view.artist(log), found(run_view, log, id)


@functools.lru_cache(4096)
def _drawn_small(watcher: Watcher, epoch: str, id: int) -> bytes | None:
    artist, one = _subject(watcher, id)
    return _drawn(functools.partial(thumbnail, artist, one)) if artist and has_picture(artist, one) else None


def _drawn(draw: Callable[[], bytes]) -> bytes | None:
    with _TURN:
        try:
            return draw()
        except UNDRAWABLE:  # a subclass of a domain kept other data
            return None
