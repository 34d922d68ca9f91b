"""An open POET run: its learner, its generator, and the rounds that it makes."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ulmus.core.errors import Announce, CandidateError, Spent, UsageError
from ulmus.core.machine import cores
from ulmus.core.records import Individual, Progress, Status
from ulmus.llm_poet import reading
from ulmus.llm_poet.algorithm import Poet
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.operator_generator import OperatorGenerator
from ulmus.llm_poet.own import OwnLearner, OwnParts, as_terrain
from ulmus.llm_poet.pairs import Generator, PoetState
from ulmus.llm_poet.replay import LoggedEnvironments
from ulmus.llm_poet.settings import PoetHeader, PoetSettings
from ulmus.llm_poet.steering import CommandedGenerator, PoetCommands
from ulmus.llm_poet.terrains.generators import CodeGenerator, CppnGenerator, LlmGenerator, level_ground
from ulmus.llm_poet.trainer import Trainer
from ulmus.llm_poet.workers import open_workers
from ulmus.llm_poet.writers import load_caption_writer, load_writer
from ulmus.report.meter import Meter
from ulmus.report.progress import Display
from ulmus.run.lifecycle import Watch
from ulmus.run.pictures import PictureWriter
from ulmus.run.replay import Original
from ulmus.run.session import Session
from ulmus.run.settings import OWN
from ulmus.tasks.fingerprint import fingerprint


class Coevolution:
    """An open POET run as an `Algorithm` of the lifecycle. Its workers are closed with `resources`."""

    def __init__(
        self,
        session: Session[PoetHeader],
        log: PoetLog,
        state: PoetState,
        parts: OwnParts,
        original: Original[PoetHeader, PoetLog] | None,
        resources: contextlib.ExitStack,
    ) -> None:
        self.session, self._log, self._state, self._parts = session, log, state, parts
        self._original, self._resources = original, resources
        self._steering = PoetCommands(session, state, original.log.logged_commands() if original else None)
        self.commands = self._steering.queue
        self.done, self.next_id = state.iteration, len(state.environments)
        self._scores = ""
        self._loop: Poet | None = None
        self._seeds = _seeds(parts.seeds, session.header.settings)
        shown = partial(reading.admitted, state)
        self._pictures = PictureWriter(log, session.pool.warn, parts.draw, fingerprint(parts.draw), shown)
        self._pictures.start(self._seeds[0])
        self._pictures.finish()
        if self.done:
            self.commands.listen()

    def is_complete(self) -> bool:
        return not self.has_work()

    def has_work(self) -> bool:
        return self.done < self._steering.stop()

    def work(self, watch: Watch, display: Display) -> str | None:
        """Make rounds. One that a cap cuts short is made again by the next session, from its results."""
        session, state = self.session, self._state
        self._loop = self._loop or self._start(display.meter)
        self.commands.listen()
        while self.has_work():
            if session.is_late():
                return "budget_time"
            try:
                one = self._loop.round(self._seeds, self._steering.stop())
            except Spent:
                return session.spending.cap_reached
            spend = session.spend()
            self._log.add_round(
                replace(one, seconds=spend.seconds, tokens=spend.tokens, dollars=spend.dollars)
            )
            self.done, self.next_id = state.iteration, len(state.environments)
            self._scores = " ".join(f"{pair.best:.3g}" for pair in state.living[-10:])
            children = [reading.scored(state, child.id) for child in one.births if child.parents]
            for child in (child for child in children if child.ok):
                caption = f": {child.data['caption']}" if "caption" in child.data else ""
                display.meter.keep(
                    f"iteration {one.iteration}: admitted {child.id}, a child of {child.parents[0]}{caption}"
                )
            self._pictures.finish()
            watch(children, reading.progress_of(state))
            self.commands.listen()
        return None

    def conclude(self, announce: Announce) -> str:
        settings, environments = self.session.header.settings, self._state.environments[: self.next_id]
        if self.done < settings.reproduce_every or any(one.ok and one.parents for one in environments):
            return ""
        if (last := environments[-1]).parents:
            return (
                f"No child was admitted. The last one: {last.feedback}. Check `criterion` and the generator."
            )
        return f"No pair had children, since none scored {settings.ready}. Lower `ready`, or run longer."

    def describe(self, progress: Progress | None) -> tuple[float, str]:
        length = self.session.header.length
        return self.done / length, f"iteration {self.done}/{length}  best scores {self._scores or '-'}  "

    def _start(self, meter: Meter) -> Poet:
        """Load the learner and the models. The header is saved only once they work."""
        session, settings, own = self.session, self.session.header.settings, self._parts.learner
        learner = reading.walking(settings) if own is None else OwnLearner(own)
        generator = self._generator(meter)
        if own is not None and session.header.settings.model:
            learner = OwnLearner(own, self._seeds[0].genome)
        workers = self._resources.enter_context(
            open_workers(learner, settings, session.pool.cluster, min(cores(), settings.population))
        )
        self._log.create_tables()
        session.save()
        return Poet(settings, generator, Trainer(self._log, workers), self._state, self.commands.steering)

    def _generator(self, meter: Meter) -> Generator:
        if self._original:
            return LoggedEnvironments(self._original.log)
        settings = self.session.header.settings
        generator = (
            OperatorGenerator.of(self._parts.generator, self._seeds, self._state, self.session, meter)
            if self._parts.generator
            else _built_in_generator(self.session, meter)
        )
        return CommandedGenerator(generator, None if settings.learner == OWN else settings.width)


def _seeds(given: Sequence[str] | None, settings: PoetSettings) -> list[Individual]:
    seeds = [
        Individual(id=id, genome=one, status=Status.OK) for id, one in enumerate(dict.fromkeys(given or ()))
    ]
    if len(seeds) > settings.population:
        raise UsageError(
            f"There are {len(seeds)} seeds, and room for {settings.population}. Raise `population`."
        )
    if settings.learner == OWN:
        return seeds
    try:
        return [as_terrain(seed, settings.width) for seed in seeds] or [level_ground(settings.width)]
    except CandidateError as error:
        raise UsageError(f"A seed cannot be used: {error}.") from None


def _built_in_generator(session: Session[PoetHeader], meter: Meter) -> Generator:
    settings = session.header.settings
    if settings.generator != "llm":
        return (CppnGenerator if settings.generator == "cppn" else CodeGenerator)(settings.width)
    terrain_writer = load_writer(next(iter(settings.model), None), session, meter)
    return LlmGenerator(settings.width, terrain_writer, load_caption_writer(terrain_writer, session, meter))
