"""Pictures that the user's code draws. They are kept in the log, since reading a run executes nothing."""

import io
import random
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ulmus.core.errors import Announce, UlmusError, Warn, printable
from ulmus.core.records import Individual
from ulmus.core.scripts import call_part
from ulmus.core.task import Draw
from ulmus.report.drawing import MAX_PNG_BYTES, LoggedArtist, decoded
from ulmus.run.log import Log

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ARCHIVE = "The archive"  # the name of its picture in the log
SHARE = 0.05  # of a live run's time, that drawing may take
_SHORTEST, _LONGEST = 0.1, 0.5  # seconds of drawing in one turn, during which the run waits


class PictureWriter:
    """Draws the pictures that a run's log lacks, on the thread that calls it.

    Call `start` once the seeds are in, `keep_up` as often as is convenient, and `finish` at the end.

    Args:
        draw: The user's function for an individual, if there is one.
        version: Its fingerprint. The pictures of any other version are made again.
        shown: Gives the individuals that should have a picture now, the most wanted first. They should be
            read from the log, so that `draw` cannot change the search's own.
        draw_archive: Draws the user's archive on an axes, anew at every turn.
    """

    def __init__(
        self,
        log: Log,
        warn: Warn,
        draw: Draw | None = None,
        version: str = "",
        shown: Callable[[], Iterable[Individual]] = tuple,
        draw_archive: Callable[["Axes"], object] | None = None,
    ) -> None:
        self._log, self._warn, self._draw, self._version, self._shown = log, warn, draw, version, shown
        self._archive = draw_archive
        self._next_turn = time.monotonic() + _SHORTEST / SHARE
        self._has_started = False
        self._drawn_for = -1  # how many individuals the log had when nothing was left to draw
        self._failed: set[int | str] = set()

    def start(self, seed: Individual) -> None:
        """Draw a seed, and raise if that fails. No scorer should be running. A second call does nothing."""
        if not self._draw or self._has_started:
            return
        self._has_started = True
        figures, python_state, numpy_state = _pyplot_figures(), random.getstate(), np.random.get_state()
        try:
            png = _png(partial(self._draw, seed), small=True)
        except UlmusError as error:
            raise UlmusError(f"Seed {seed.id} cannot be drawn: {error}. Mend it, and run again.") from None
        finally:
            for number in (leaked := _pyplot_figures() - figures):
                sys.modules["matplotlib.pyplot"].close(number)
        if leaked:
            raise UlmusError(
                "draw() opened a figure of pyplot's. Draw on the axes that it is given, as in axes.plot(...) "
                "or axes.figure.colorbar(...), and run again."
            )
        if random.getstate() != python_state or not all(
            map(np.array_equal, np.random.get_state(), numpy_state)
        ):
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            self._next_turn = np.inf  # a live turn would take a scorer's random numbers
        self._log.together(
            partial(self._log.forget_pictures, self._version),
            partial(self._log.add_picture, seed.id, self._version, png),
        )

    def keep_up(self) -> None:
        """Draw for a moment, if that keeps drawing within its share of the time."""
        if not (self._draw or self._archive) or (began := time.monotonic()) < self._next_turn:
            return
        self._log.flush()
        if (count := len(self._log)) != self._drawn_for:
            missing = self._missing()
            self._draw_archive()
            now, earned = time.monotonic(), _SHORTEST + SHARE * (began - self._next_turn)
            deadline = now + max(min(earned, _LONGEST), now - began)  # or a large archive is only ever listed
            for individual in missing:
                self._draw_individual(individual)
                if time.monotonic() > deadline:
                    break
            else:
                self._drawn_for = count
        self._next_turn = began + max(_SHORTEST, time.monotonic() - began) / SHARE

    def finish(self, announce: Announce = lambda activity: None) -> None:
        """Draw all that is missing."""
        if missing := self._missing():
            announce(f"Drawing {len(missing):,} picture{'s' * (len(missing) > 1)}")
        for individual in missing:
            self._draw_individual(individual)
        self._draw_archive()

    def _missing(self) -> list[Individual]:
        if not self._draw:
            return []
        self._log.flush()
        wanted = {one.id: one for one in self._shown() if one.ok and one.id not in self._failed}
        return [one for id, one in wanted.items() if self._log.picture_version(id) != self._version]

    def _draw_individual(self, individual: Individual) -> None:
        assert self._draw is not None
        self._add(individual.id, self._version, partial(self._draw, individual))

    def _draw_archive(self) -> None:
        if self._archive:
            self._add(ARCHIVE, str(time.time_ns()), self._archive)

    def _add(self, name: int | str, version: str, draw: Callable[["Axes"], object]) -> None:
        try:
            png = _png(draw, small=isinstance(name, int))
        except UlmusError as error:
            if not self._failed:
                what = f"Individual {name}" if isinstance(name, int) else name
                self._warn(f"{what} has no picture: {error}. Other failures to draw are not reported.")
            self._failed.add(name)
        else:
            self._log.add_picture(name, version, png)


def logged_artist(log: Log) -> LoggedArtist | None:
    """The artist that shows the log's pictures of individuals, if it has any. It outlasts the open log."""
    return LoggedArtist(partial(_read, log.folder)) if log.pictures_version() else None


def archive_picture(log: Log) -> bytes | None:
    """The PNG that the user's archive drew of itself, if there is a sound one."""
    png = log.picture(ARCHIVE, MAX_PNG_BYTES)
    return png if png and decoded(png) else None


def _read(folder: Path, id: int) -> bytes | None:
    with Log(folder) as log:
        return log.picture(id, MAX_PNG_BYTES)


def _png(draw: Callable[["Axes"], object], *, small: bool) -> bytes:
    """Matplotlib's settings are left alone, since a scorer on another thread may depend on them."""
    from matplotlib.figure import Figure

    figure = Figure((3, 3) if small else (6.4, 4.8), dpi=160, layout="constrained")
    axes = figure.add_subplot()
    axes.axis(not small)
    call_part("draw()", draw, axes)
    try:
        figure.savefig(file := io.BytesIO(), format="png", dpi="figure", transparent=small)
    except Exception as error:
        raise UlmusError(f"Matplotlib cannot render what draw() made: {printable(str(error)):.300}") from None
    if not decoded(file.getvalue()):
        raise UlmusError("draw() made a picture of more than 2 MB or 4 million pixels")
    return file.getvalue()


def _pyplot_figures() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()
