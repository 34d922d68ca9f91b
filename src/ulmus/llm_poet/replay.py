"""Making a POET run again from its log: the children are read, and the training is done anew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Birth, Lineages
from ulmus.llm_poet.settings import read_header, settle


class Original:
    def __init__(self, folder: Path) -> None:
        with PoetLog(folder) as log:
            header = read_header(log)
            if not header or not (rounds := log.rounds()):
                raise UsageError(f"The run in {folder} has nothing to replay yet.")
            self.logged_commands = log.logged_commands()
        self._folder, self._settings, self._state = folder, header.settings, Lineages(rounds)

    def settings(self, given: Mapping[str, Any], out: object) -> dict[str, Any]:
        if out is None:
            raise UsageError("A replay needs a folder of its own. Give --out.")
        iterations = settle(given, self._settings, self._folder).iterations
        return dict(self._settings) | {"iterations": min(iterations, self._state.iteration)}

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        """As they were before they were judged."""
        logged = self._state.environments[births[0].id :][: len(births)]
        if [one.parents[:1] for one in logged] != [(birth.parent.id,) for birth in births]:
            raise UlmusError(
                f"The replay has parted from the run in {self._folder}. Training repeats only on one type of "
                "processor, and with the same versions."
            )
        made = {one.id for one in logged if one.genome and one.status != Status.UNPARSED}
        return [replace(one, status=Status.OK, feedback="") if one.id in made else one for one in logged]
