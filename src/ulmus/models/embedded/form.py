"""Following a reply through a form, a character at a time."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Self

import regex

from ulmus.core.model import Slot

# Which part, and what has been written of it. There can be several, since a slot may or may not be over.
_Place = tuple[int, str]
_Part = str | regex.Pattern[str]


class Cursor:
    """An unchanging position in a form. It is false if the text so far cannot be made to fit."""

    def __init__(self, parts: Sequence[_Part], places: Iterable[_Place]) -> None:
        self._parts = parts
        self._places: list[_Place] = []
        for index, written in places:
            while index < len(parts) and self._is_whole(index, written):
                if not isinstance(parts[index], str):
                    self._places.append((index, written))
                index, written = index + 1, ""
            self._places.append((index, written))

    @classmethod
    def start(cls, form: Sequence[str | Slot]) -> Self:
        parts: list[_Part] = []
        for is_text, run in itertools.groupby(form, lambda part: isinstance(part, str)):
            members = [part if isinstance(part, str) else part.pattern for part in run]
            parts += ["".join(members)] if is_text else map(regex.compile, members)
        return cls(parts, [(0, "")])

    def __bool__(self) -> bool:
        return bool(self._places)

    @property
    def complete(self) -> bool:
        return (len(self._parts), "") in self._places

    @property
    def must_end(self) -> bool:
        return self._places == [(len(self._parts), "")]

    def ahead(self) -> tuple[str, bool, bool]:
        """The fixed text that can come next, whether it has to, and whether a slot follows it."""
        for index, written in self._places:
            if index < len(self._parts) and isinstance(part := self._parts[index], str):
                return part[len(written) :], len(self._places) == 1, index + 1 < len(self._parts)
        return "", False, False

    def past_the_slot(self) -> "Cursor":
        """As far into the fixed text after the slot at hand as can be. False if that slot cannot end here."""
        in_text = [
            (index, written)
            for index, written in self._places
            if index == len(self._parts) or isinstance(self._parts[index], str)
        ]
        return Cursor(self._parts, sorted(in_text)[-1:] if len(in_text) < len(self._places) else [])

    def after(self, text: str) -> "Cursor":
        cursor = self
        for character in text:
            moved = [(index, written + character) for index, written in dict.fromkeys(cursor._places)]
            cursor = Cursor(self._parts, [place for place in moved if self._can_start(*place)])
            if not cursor:
                break
        return cursor

    def _is_whole(self, index: int, written: str) -> bool:
        part = self._parts[index]
        return part == written if isinstance(part, str) else bool(part.fullmatch(written))

    def _can_start(self, index: int, written: str) -> bool:
        if index == len(self._parts):
            return False
        part = self._parts[index]
        return (
            part.startswith(written) if isinstance(part, str) else bool(part.fullmatch(written, partial=True))
        )
