"""What a person's orders mean in a POET run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ulmus.api.poet.own import as_terrain
from ulmus.api.poet.settings import OWN, PoetHeader, PoetSettings
from ulmus.api.settings import validate
from ulmus.core.errors import CandidateError, Tell, UsageError
from ulmus.core.orders import PERSON, Order, Ruling
from ulmus.core.pairing import Birth, Generator, Lineages
from ulmus.core.records import Individual, Status
from ulmus.domains.terrains.prompts import checked
from ulmus.domains.terrains.terrain import START, Terrain
from ulmus.runs.orders import OrderQueue
from ulmus.runs.poet_log import PoetLog


def parents_of(order: Order, settings: PoetSettings, state: Lineages) -> tuple[Individual, ...]:
    """Raises `UsageError` if the run cannot obey."""
    if order.kind == "cross" and settings.learner == OWN:
        raise UsageError("Only terrains can be crossed. Edit one of the two by hand.")
    if order.instruction and (order.kind != "mutate" or settings.generator != "llm"):
        raise UsageError("Words reach only the generator llm, as a child's caption. Leave them out.")
    if order.instruction:
        checked(order.instruction, "A caption")
    if strangers := [id for id in order.parents if id not in state.pairs]:
        raise UsageError(f"The run has admitted no environment {strangers[0]}, so that cannot be a parent.")
    return tuple(state.environments[id] for id in order.parents)


class Horizon:
    """How far the run is to go, which orders change."""

    def __init__(
        self, log: PoetLog, header: PoetHeader, state: Lineages, script: Sequence[Ruling] | None
    ) -> None:
        self._log, self.header, self._state = log, header, state
        self.orders = OrderQueue(log, self, script)

    def parents(self, order: Order) -> tuple[Individual, ...]:
        return parents_of(order, self.header.settings, self._state)

    def place(self, order: Order, now: int) -> int:
        """An ordered child is born at the start of the next round."""
        settings, given = self.header.settings, self.header.raised_from
        wanted = max(settings.iterations, now + order.breeds) + order.more
        if wanted != settings.iterations:
            raised = validate(PoetSettings, dict(settings) | {"iterations": wanted})
            given = settings.iterations if given is None else given
            self.header = self.header.model_copy(update={"settings": raised, "raised_from": given})
            self._log.add_header(self.header.model_dump_json())
        return now

    def last(self) -> int:
        """The iteration to stop at. While the run is paused, ordered births get one."""
        now, end = self._state.iteration, self.header.settings.iterations
        return min(end, now + (now in self.orders.steering.births)) if self.orders.paused else end

    def wait(self, tell: Tell) -> float:
        now = self._state.iteration
        return self.orders.wait(now, lambda: now < self.last(), tell)


@dataclass(frozen=True)
class Obedient:
    """A generator that also makes a person's children, which are born one at a time."""

    generator: Generator
    width: int | None  # if its children are terrains

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        if not (ruling := births[0].ruling):
            return self.generator.children(births)
        order = ruling.order
        child = (
            self.generator.children(births)[0] if order.kind == "mutate" else self._drawn(births[0], ruling)
        )
        return [replace(child, operator=PERSON, parents=order.parents, instruction=order.instruction)]

    def _drawn(self, birth: Birth, ruling: Ruling) -> Individual:
        """It keeps its parent's caption and network, which the generator needs for its children."""
        genome = _spliced(birth, ruling.parents[1]) if ruling.order.kind == "cross" else ruling.order.genome
        child = Individual(id=birth.id, genome=genome, status=Status.OK)
        try:
            child = as_terrain(child, self.width) if self.width else child
        except CandidateError as error:
            return replace(child, status=Status.UNPARSED, feedback=str(error))
        return replace(child, data=child.data and (birth.parent.data or {}) | child.data)


def _spliced(birth: Birth, mate: Individual) -> str:
    """The start of one and the end of the other, joined near the middle."""
    left, right = Terrain(birth.parent.genome).cells, Terrain(mate.genome).cells
    cut = START + round((len(left) - START) * birth.rng.uniform(1 / 3, 2 / 3))
    return Terrain.of(np.concatenate([left[:cut], right[cut:]])).text
