"""An open POET run: its learner, its generator, and the rounds that it makes."""

import contextlib
from dataclasses import replace
from functools import cached_property, partial

from ulmus.core.errors import Announce, Spent
from ulmus.core.machine import cores
from ulmus.core.records import Progress
from ulmus.llm_poet import reading
from ulmus.llm_poet.algorithm import Poet
from ulmus.llm_poet.films import FilmWriter
from ulmus.llm_poet.local_workers import Workers
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.own import OwnParts
from ulmus.llm_poet.pairs import Generator, PoetState
from ulmus.llm_poet.parts import Parts
from ulmus.llm_poet.replay import LoggedEnvironments
from ulmus.llm_poet.settings import PoetHeader
from ulmus.llm_poet.steering import CommandedGenerator, PoetCommands
from ulmus.llm_poet.trainer import Trainer
from ulmus.llm_poet.workers import open_workers
from ulmus.report.meter import Meter
from ulmus.report.progress import Display
from ulmus.run.lifecycle import Watch
from ulmus.run.pictures import PictureWriter
from ulmus.run.replay import Original
from ulmus.run.session import Session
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
        self.session, self._log, self._state, self._parts = session, log, state, Parts(parts, session, state)
        self._original, self._resources = original, resources
        self._steering = PoetCommands(session, state, original.log.logged_commands() if original else None)
        self.commands = self._steering.queue
        self.done, self.next_id = state.iteration, len(state.environments)
        self._scores = ""
        self._loop: Poet | None = None
        self._seeds = self._parts.seeds
        self._films: FilmWriter | None = None
        if parts.admission:
            from ulmus.llm_poet.gym.camera import shoot

            self._films = FilmWriter(log, shoot, session.pool.warn)
        shown = partial(reading.admitted, state)
        self._pictures = PictureWriter(log, session.pool.warn, parts.draw, fingerprint(parts.draw), shown)
        self._pictures.start(self._seeds[0])
        self._pictures.finish()
        if self.done:
            self.commands.listen()

    def is_complete(self) -> bool:
        return not self.has_work() and not (self._films and self._films.missing(self._state, final=True))

    def has_work(self) -> bool:
        return self.done < self._steering.stop()

    def work(self, watch: Watch, display: Display) -> str | None:
        """Make rounds. One that a cap cuts short is made again by the next session, from its results."""
        session, state = self.session, self._state
        if not (self._loop or self.has_work() or self.commands.paused):
            return None  # only films are missing, and they need no model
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
            self._scores = " ".join(f"{pair.score:.3g}" for pair in state.living[-10:])
            children = [reading.scored(state, child.id) for child in one.births if child.parents]
            for child in (child for child in children if child.ok):
                caption = f": {child.data['caption']}" if "caption" in child.data else ""
                display.meter.keep(
                    f"iteration {one.iteration}: admitted {child.id}, a child of {child.parents[0]}{caption}"
                )
            for pair in (pair for pair in one.pairs if pair.failure):
                session.pool.warn(f"Environment {pair.id} is retired, since training failed: {pair.failure}")
            self._pictures.finish()
            self._film(state, final=False)
            watch(children, reading.progress_of(state))
            self.commands.listen()
        return None

    def conclude(self, announce: Announce) -> str:
        if self._films:
            announce("Filming the best agents")
            self._film(PoetState(self._log.rounds()), final=True)  # without a round that a cap cut short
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
        session = self.session
        self._parts.check_learner()  # before a model is fetched or tuned
        generator, settings = self._generator(meter), session.header.settings
        trainer = Trainer(self._log, self._workers, self._parts.learner())
        self._log.create_tables()
        session.save()
        return Poet(settings, generator, trainer, self._state, self.commands.steering)

    @cached_property
    def _workers(self) -> Workers:
        settings, cluster = self.session.header.settings, self.session.pool.cluster
        most = min(cores(), settings.population)
        return self._resources.enter_context(open_workers(self._parts.learner(), settings, cluster, most))

    def _generator(self, meter: Meter) -> Generator:
        if self._original:
            return LoggedEnvironments(self._original.log)
        return CommandedGenerator(self._parts.generator(meter), self._parts.legalise_edit)

    def _film(self, state: PoetState, *, final: bool) -> None:
        if self._films:
            self._films.catch_up(state, self._workers, final=final)
