"""Calling the user's rule of selection, and checking that a resumed run could repeat its choices."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.core.scripts import call_part
from ulmus.tasks.fingerprint import present_state


class OwnRule:
    """A rule that calls the user's function, and refuses what it cannot use.

    Args:
        name: What errors call the function.
        takes_elites: False for an archive's `sample`, which is given only the random generator.
    """

    def __init__(self, name: str, function: Callable[..., object], *, takes_elites: bool = True) -> None:
        self._name, self._function, self._takes_elites = name, function, takes_elites
        self._calls = 0

    def __call__(self, elites: Sequence[Individual], rng: Random) -> list[Individual]:
        self._calls += 1
        is_examined = self._calls.bit_count() == 1  # ever more rarely, since this reads all its state
        state = is_examined and present_state(self._function)
        (twin := Random(0)).setstate(rng.getstate())
        parents, again = self._draw(elites, rng), self._draw(elites, twin)
        if [one.id for one in parents] != [one.id for one in again]:
            raise self._unrepeatable("chose different parents from the same elites and the same rng")
        if is_examined and state != present_state(self._function):
            raise self._unrepeatable("changed a variable or an attribute that outlives the call")
        return parents

    def _draw(self, elites: Sequence[Individual], rng: Random) -> list[Individual]:
        drawn = call_part(self._name, self._function, *((elites, rng) if self._takes_elites else (rng,)))
        parents: list[Any] = list(drawn) if isinstance(drawn, list | tuple) else [drawn]
        if not parents or not all(isinstance(one, Individual) for one in parents):
            raise UlmusError(
                f"{self._name} returned {drawn!r:.80}. It has to return one of the elites, or a list of them."
            )
        if strangers := [one.id for one in parents if one not in elites]:
            raise UlmusError(
                f"{self._name} returned individual {strangers[0]}, which is not in the archive. "
                "It may choose only among those that have entered, and have not been dropped since."
            )
        return parents

    def _unrepeatable(self, fault: str) -> UlmusError:
        return UlmusError(
            f"{self._name} {fault}, so a resumed run would differ from an unbroken one. Take all randomness "
            "from `rng`, and keep any state in a `ulmus.Archive` that changes it only in `add`."
        )
