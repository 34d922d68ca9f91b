"""Running the user's archive: offering it individuals, checking its answers, and emptying it to resume.

The run fills the very object that the user gave, so that they can look at it, and so can their other parts.
A run has to go back to earlier states of it, which it does by emptying the object and adding again.
"""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ulmus.archives.archive import Archive
from ulmus.archives.decided import DecidedMap
from ulmus.archives.partitions import Partition
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.records import Individual
from ulmus.core.scripts import call_part
from ulmus.run.log import Log
from ulmus.tasks.fingerprint import present_state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ATTRIBUTE = "_ulmus"  # of the user's object, which holds its `OwnArchive`


class OwnArchive:
    """The user's archive, with a copy of the state that it had when Ulmus first saw it."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self.name = archive, type(archive).__name__
        # These keep their identity when the archive is emptied, since the user may hold them too.
        self._kept = [archive, *filter(_is_refillable, vars(archive).values())]
        try:
            self._copies = copy.deepcopy(self._kept)
        except Exception as error:
            raise UsageError(
                f"The archive {self.name} cannot be copied ({error}), and so could not be emptied to resume "
                "a run. Keep open files, locks and connections out of its attributes."
            ) from None
        vars(archive)[_ATTRIBUTE] = self
        self._first_state = present_state(archive)
        self.turn = 0  # how many times it has been emptied
        self.offered = 0  # the id after the last one that it was offered since
        self.note_attributes()

    @classmethod
    def of(cls, archive: object) -> "OwnArchive":
        """Take charge of the user's object. If an earlier run has filled it, it is emptied."""
        if not isinstance(archive, Archive):
            given = f"the class {archive.__name__}" if isinstance(archive, type) else type(archive).__name__
            raise UsageError(
                f"`archive` is a name, or an object of a subclass of ulmus.Archive, and not {given}."
            )
        if not _is_refillable(archive):
            raise UsageError(
                f"The archive {type(archive).__name__} has slots or a built-in base class, and so could not "
                "be emptied to resume a run. Keep its state in ordinary attributes."
            )
        own: OwnArchive | None = vars(archive).get(_ATTRIBUTE)
        if own is None:
            return cls(archive)
        now = vars(archive)
        if changed := [name for name in now if now[name] is not own._attributes.get(name, own._attributes)]:
            raise UsageError(
                f"{own.name}.{changed[0]} has been set since a run used this archive. Make a new archive."
            )
        if own.archive is not archive:
            raise UsageError(f"This {own.name} is a copy of one that a run has used. Make a new archive.")
        own.empty()
        return own

    def empty(self) -> int:
        """Put back the first state, and begin a new turn."""
        pairs = [
            (kept, copied)
            for kept, copied in zip(self._kept, self._copies, strict=True)
            if kept is not copied
        ]
        known: dict[int, Any] = {id(copied): kept for kept, copied in pairs}
        firsts = copy.deepcopy([_contents(copied).copy() for _, copied in pairs], known)
        for (kept, _), first in zip(pairs, firsts, strict=True):
            now = _contents(kept)
            now.clear()
            now.extend(first) if isinstance(now, list) else now.update(first)
        vars(self.archive)[_ATTRIBUTE] = self
        self.turn, self.offered = self.turn + 1, 0
        self.note_attributes()
        if present_state(self.archive) != self._first_state:
            raise UsageError(
                f"The archive {self.name} cannot be emptied, since a global, a class attribute or a function "
                "that it uses has changed. Keep its state in attributes that __init__ sets, and make a new "
                "archive after any change to its code."
            )
        return self.turn

    def note_attributes(self) -> None:
        """Remember them as a run leaves them, so that emptying never undoes a change of the user's."""
        self._attributes = dict(vars(self.archive))

    @property
    def samples(self) -> bool:
        return type(self.archive).sample is not Archive.sample

    @property
    def draws(self) -> bool:
        return type(self.archive).draw is not Archive.draw

    def draw(self, axes: "Axes") -> None:
        """Draw a copy of the archive. The clock decides when this is called, so it must change nothing."""
        copy.deepcopy(self.archive, {id(self): self}).draw(axes)


class LiveMap(DecidedMap):
    """The map that the user's archive decides. It starts by emptying that, and holds it to the log."""

    def __init__(self, partition: Partition, *, own: OwnArchive, log: Log, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._own, self._log, self._logged = own, log, len(log)
        self._turn = own.empty()

    def add(self, individual: Individual) -> list[Individual]:
        if self._own.turn != self._turn:
            raise UsageError(f"Another run has taken over this {self._own.name}. Give each run its own.")
        self._own.offered = individual.id + 1
        if not individual.ok or individual.id in self._by_id:
            return [individual]
        return self.follow(individual, self._ask(individual))

    def snapshot(self) -> Any:
        return {**super().snapshot(), "offered": self._own.offered}

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        """A snapshot does not hold the state of the user's object, so every individual is added again."""
        for one in self._log.individuals(snapshot["offered"]):
            self.add(one)

    def _ask(self, newcomer: Individual) -> set[int]:
        name = f"The archive's {self._own.name}.add()"
        try:
            dropped = call_part(name, self._own.archive.add, newcomer)
        finally:
            self._own.note_attributes()
        if not isinstance(dropped, list | tuple) or not all(isinstance(one, Individual) for one in dropped):
            raise UlmusError(
                f"{name} returned {dropped!r:.80}. It has to return a list of the individuals that it drops: "
                "[] if the newcomer simply enters, [rival] if it displaces one, or [individual] to refuse it."
            )
        ids = {one.id for one in dropped}
        if newcomer.id < self._logged and ids != (logged := self._log.dropped(newcomer.id)):
            raise UsageError(
                f"The archive decides otherwise than it did in {self._log.folder}: offered individual "
                f"{newcomer.id}, it drops {sorted(ids)!s:.80}, and the log says {sorted(logged)!s:.80}. "
                "Give a new archive with the same parameters, and one that uses neither the clock nor "
                "unseeded random numbers. Or start a new run with another --out."
            )
        if strangers := [id for id in ids if id != newcomer.id and id not in self._by_id]:
            raise UlmusError(
                f"{name} dropped individual {strangers[0]}, which was not in the archive. "
                "Return each individual once at most: when it is refused, or when it leaves."
            )
        return ids


def _is_refillable(value: object) -> bool:
    """Whether all of its state is in `_contents`."""
    kind = type(value)
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    is_plain = kind.__new__ is object.__new__ and hasattr(value, "__dict__") and not has_slots
    return is_plain or kind in (list, dict, set)


def _contents(value: Any) -> Any:
    return value if type(value) in (list, dict, set) else vars(value)
