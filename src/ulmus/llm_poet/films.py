"""Films of agents in a user's environments. The log keeps them, since reading a run executes nothing."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass

from ulmus.core.errors import Warn
from ulmus.llm_poet.local_workers import Workers
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Pair, PoetState, trained
from ulmus.report.drawing import uri

_MAX_BYTES = 20_000_000
_STILL = "a frame"  # the version of a picture that is taken from a film


@dataclass(frozen=True)
class Shot:
    """An episode as an animated WebP, and its middle frame as a PNG. Both are empty if nothing renders."""

    film: bytes = b""
    still: bytes = b""
    problem: str = ""


@dataclass(frozen=True)
class Film:
    """An episode of a pair's best agent."""

    content: bytes
    suffix: str  # .svg or .webp
    score: float | None = None  # if it was played just now, on a machine that may round differently
    is_outdated: bool = False  # the run stopped before it had filmed the agent that is now the best

    @property
    def uri(self) -> str:
        return uri("image/webp" if self.suffix == ".webp" else "image/svg+xml", self.content)


class FilmWriter:
    """Films a pair's best agent when the pair is new, when it retires, and when the run stops."""

    def __init__(self, log: PoetLog, shoot: Callable[..., Shot], warn: Warn) -> None:
        self._log, self._shoot, self._warn = log, shoot, warn
        self._settled: set[int] = set()  # pairs that are retired and filmed, or that cannot be filmed
        self._has_warned = False

    def missing(self, state: PoetState, *, final: bool) -> list[Pair]:
        wanted = []
        for pair in (one for one in state.pairs.values() if one.champion and one.id not in self._settled):
            filmed = self._log.picture_version(_name(pair))
            if filmed != trained(pair.champion).key and (final or not filmed or pair.retired is not None):
                wanted.append(pair)
            elif pair.retired is not None:
                self._settled.add(pair.id)
        return wanted

    def catch_up(self, state: PoetState, workers: Workers, *, final: bool) -> None:
        log = self._log
        jobs = (
            (pair, self._shoot, (log.agent(trained(pair.champion)), state.genome(pair)))
            for pair in self.missing(state, final=final)
        )
        for pair, shot, _ in workers.results(jobs):
            if shot.problem:
                if not self._has_warned:
                    self._warn(f"Environment {pair.id} has no film: it {shot.problem}")
                self._has_warned = True
                self._settled.add(pair.id)
                continue
            log.add_picture(_name(pair), pair.champion.key, shot.film)
            if shot.still and log.picture_version(pair.id) in (None, _STILL):
                log.add_picture(pair.id, _STILL, shot.still)


def logged_film(log: PoetLog, pair: Pair) -> Film | None:
    if not pair.champion or not _size(content := log.picture(_name(pair), _MAX_BYTES) or b""):
        return None
    return Film(content, ".webp", is_outdated=log.picture_version(_name(pair)) != pair.champion.key)


def as_svg(film: Film) -> str:
    if not (size := _size(film.content)):
        return film.content.decode()
    box = 'width="{}" height="{}"'.format(*size)
    image = f'<image {box} href="{film.uri}"/>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {box} viewBox="0 0 {size[0]} {size[1]}">{image}</svg>'


def _size(webp: bytes) -> tuple[int, int] | None:
    """The size of a WebP image, or None if the bytes are none. They may be from someone else's run."""
    from PIL.WebPImagePlugin import WebPImageFile

    with contextlib.suppress(Exception):  # Pillow raises many kinds for damaged files
        return WebPImageFile(io.BytesIO(webp)).size
    return None


def _name(pair: Pair) -> str:
    return f"film {pair.id}"
