"""What a person's commands mean in a POET run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulmus.core.commands import PERSON, Command, LoggedCommand
from ulmus.core.errors import UsageError
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.children import Legalise, finished
from ulmus.llm_poet.pairs import Birth, Generator, PoetState
from ulmus.llm_poet.settings import ASKING, PoetHeader, PoetSettings
from ulmus.llm_poet.terrains.prompts import checked
from ulmus.llm_poet.terrains.terrain import START, Terrain
from ulmus.run.command_queue import CommandQueue
from ulmus.run.session import Session


def parents_of(command: Command, settings: PoetSettings, state: PoetState) -> tuple[Individual, ...]:
    """The environments that a command names. Raises `UsageError` if the run cannot obey it."""
    if command.kind == "cross" and not settings.on_terrains:
        raise UsageError("Only terrains can be crossed. Edit one of the two by hand.")
    if command.instruction and (command.kind != "mutate" or not settings.follows_words):
        raise UsageError("Words reach only a generator that asks a model, in a mutation. Leave them out.")
    if command.instruction and settings.on_terrains and settings.generator in ASKING:
        checked(command.instruction, "A caption")
    if strangers := [id for id in command.parents if id not in state.pairs]:
        raise UsageError(f"The run has admitted no environment {strangers[0]}, so that cannot be a parent.")
    return tuple(state.environments[id] for id in command.parents)


class PoetCommands:
    def __init__(
        self, session: Session[PoetHeader], state: PoetState, replayed: Sequence[LoggedCommand] | None
    ) -> None:
        self._session, self._state = session, state
        self.queue = CommandQueue(session.log, self, replayed)

    def position(self) -> int:
        return self._state.iteration

    def parents(self, command: Command) -> tuple[Individual, ...]:
        return parents_of(command, self._session.header.settings, self._state)

    def place(self, command: Command, now: int) -> int:
        """Place a command at the start of the next round, and extend the run if that is needed."""
        self._session.extend_to(max(self._session.header.length, now + command.breeds) + command.more)
        return now

    def stop(self) -> int:
        """The iteration to stop at. While the run is paused, only commanded births get one."""
        now, end = self._state.iteration, self._session.header.length
        return min(end, now + (now in self.queue.steering.commanded)) if self.queue.paused else end


@dataclass(frozen=True)
class CommandedGenerator:
    """A generator that also makes a person's children, which are born one at a time."""

    generator: Generator
    legalise: Legalise

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        if not (logged_command := births[0].logged_command):
            return self.generator.children(births)
        command = logged_command.command
        child = (
            self.generator.children(births)[0]
            if command.kind == "mutate"
            else self._drawn(births[0], logged_command)
        )
        return [replace(child, operator=PERSON, parents=command.parents, instruction=command.instruction)]

    def _drawn(self, birth: Birth, logged_command: LoggedCommand) -> Individual:
        """Make an edited or crossed child. It keeps its parent's caption and network for the generator."""
        genome = (
            _spliced(birth, logged_command.parents[1])
            if logged_command.command.kind == "cross"
            else logged_command.command.genome
        )
        child = finished(Individual(id=birth.id, genome="", status=Status.OK), lambda: genome, self.legalise)
        return replace(child, data=child.data and (birth.parent.data or {}) | child.data)


def _spliced(birth: Birth, mate: Individual) -> str:
    """Join the start of one terrain to the end of the other, near the middle."""
    left, right = Terrain(birth.parent.genome).cells, Terrain(mate.genome).cells
    cut = START + round((len(left) - START) * birth.rng.uniform(1 / 3, 2 / 3))
    return Terrain.of(np.concatenate([left[:cut], right[cut:]])).text
