"""Making a POET run again from its log: the children are read, and the training is done anew."""

from collections.abc import Sequence
from dataclasses import replace

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.children import was_legal
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Birth, PoetState


class LoggedEnvironments:
    """A generator that gives the children of the run that is replayed."""

    def __init__(self, original: PoetLog) -> None:
        self._folder, self._state = original.folder, PoetState(original.rounds())

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        """Give the logged children as they were made, before they were admitted or rejected."""
        logged = self._state.environments[births[0].id :][: len(births)]
        if [one.parents[:1] for one in logged] != [(birth.parent.id,) for birth in births]:
            raise UlmusError(
                f"The replay has parted from the run in {self._folder}. Training repeats only on one type of "
                "processor, and with the same versions."
            )
        return [replace(one, status=Status.OK, feedback="") if was_legal(one) else one for one in logged]
