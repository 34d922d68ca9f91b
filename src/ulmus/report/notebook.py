"""Displaying results, archives and individuals in a notebook."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from ulmus.core import records
from ulmus.core.task import Artist

ArtistOf = Callable[[], Artist | None]  # called late, since an artist loads Matplotlib

_ROWS = 12


def render(macro: str, **values: Any) -> str:
    from ulmus.report.drawing import excerpt, has_picture, thumbnail, uri
    from ulmus.report.markup import png, svg, templates

    environment = templates()
    environment.filters |= {
        "excerpt": lambda one, artist: excerpt(artist, one) if has_picture(artist, one) else one.genome[:400],
        "has_picture": lambda one, artist: has_picture(artist, one),
        "png": png,
        "svg": svg,
        "thumbnail": lambda one, artist: uri("image/png", thumbnail(artist, one)),
    }
    return str(getattr(environment.get_template("notebook.html.jinja").module, macro)(**values))


class Individual(records.Individual):
    """An individual that can display its picture. It equals a plain one, and is copied as a plain one."""

    __slots__ = ("_artist",)
    _artist: ArtistOf

    @classmethod
    def of(cls, plain: records.Individual, artist: ArtistOf) -> Self:
        shown = cls(**vars(plain))
        object.__setattr__(shown, "_artist", artist)
        return shown

    def _repr_html_(self) -> str:
        return render("individual", one=self, artist=self._artist() if hasattr(self, "_artist") else None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, records.Individual):
            return NotImplemented
        return _plain(vars(self)) == _plain(vars(other))

    def __reduce__(self) -> tuple[Any, ...]:
        return _plain, (vars(self),)


def _plain(fields: dict[str, Any]) -> records.Individual:
    return records.Individual(**fields)


class Elites(tuple[records.Individual, ...]):
    _artist: ArtistOf

    @classmethod
    def of(cls, elites: Iterable[records.Individual], artist: ArtistOf) -> Self:
        shown = cls(Individual.of(elite, artist) for elite in elites)
        shown._artist = artist
        return shown

    def _repr_html_(self) -> str:
        return render("elites", some=self[:_ROWS], count=len(self), artist=self._artist())

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)
