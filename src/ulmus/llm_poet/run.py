"""`poet`: run POET to its last iteration."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmus.core.errors import Announce, CandidateError, Spent, UsageError
from ulmus.core.machine import cores
from ulmus.core.records import Individual, Progress, Status
from ulmus.llm_poet import reading
from ulmus.llm_poet.algorithm import Poet
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.opening import open_poet
from ulmus.llm_poet.own import Mutation, OwnGenerator, OwnLearner, OwnParts, as_terrain
from ulmus.llm_poet.pairs import Generator, Lineages
from ulmus.llm_poet.replay import LoggedEnvironments
from ulmus.llm_poet.result import PoetResult
from ulmus.llm_poet.settings import PoetHeader, PoetSettings, tidied
from ulmus.llm_poet.steering import Obedient, PoetCommands
from ulmus.llm_poet.terrains.generators import CodeGenerator, CppnGenerator, LlmGenerator, level_ground
from ulmus.llm_poet.trainer import LoggedTrainer
from ulmus.llm_poet.workers import open_workers
from ulmus.llm_poet.writers import untuned, writer
from ulmus.report.meter import Meter
from ulmus.report.progress import Display
from ulmus.run.config import read_config
from ulmus.run.lifecycle import Callback, Watch, run_to_end
from ulmus.run.replay import Original, as_replay_of, open_original
from ulmus.run.result import Result
from ulmus.run.session import Session
from ulmus.run.settings import OWN, PathLike


def poet(
    *,
    generator: str | Mutation | None = None,
    learner: object = None,
    seeds: Sequence[str] | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    replay: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Evolve environments together with the agents that learn in them. The same call again resumes.

    Args:
        generator: "llm" (the default), "cppn" or "code"; or a function from a parent's text and a
            `random.Random` to a child's text.
        learner: By default, PPO on a soft robot. Your own has `train(agent, environment, seed)`, which gives
            the agent after one more iteration, and `score(agent, environment)`. An agent is a dict of NumPy
            arrays, or None at first, and an environment is a text.
        seeds: The first environments, for a generator of your own. By default, level ground.
        out: The run's folder. By default, one under `run/` named after the settings.
        config: A YAML file of settings.
        callbacks: Called with each child and the run's totals, after the round in which it was born.
            One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged children, with no model.
        settings: `preset`, `iterations`, `model`, `budget_dollars` and the others in docs/poet.md.

    Raises:
        UlmusError: The setup is broken. A child that fails is recorded instead.
    """
    parts = OwnParts(generator if callable(generator) else None, learner, seeds)
    given = tidied(read_config(Path(config)) if config else {})
    given |= tidied(settings | {"generator": OWN if parts.generator else generator})
    given |= {} if learner is None else {"learner": OWN}
    with (
        open_original(replay, out, PoetHeader, PoetLog) as original,
        open_poet(given, parts, None if out is None else Path(out), original) as (session, log, state),
        contextlib.ExitStack() as resources,
    ):
        run_to_end(Coevolution(session, log, state, parts, original, resources), callbacks, progress=progress)
    return as_replay_of(replay, PoetResult(log.folder))


class Coevolution:
    """An open POET run as an `Algorithm` of the lifecycle. Its workers are closed with `resources`."""

    def __init__(
        self,
        session: Session[PoetHeader],
        log: PoetLog,
        state: Lineages,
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
        if self.done:
            self.commands.listen()

    def is_complete(self) -> bool:
        return not self.has_work()

    def has_work(self) -> bool:
        return self.done < self._steering.stop()

    def work(self, watch: Watch, display: Display) -> str | None:
        """A round that a cap cuts short is made again by the next session, from its logged results."""
        session, state = self.session, self._state
        seeds = _seeds(self._parts.seeds, session.header.settings)
        self._loop = self._loop or self._start(display.meter)
        self.commands.listen()
        while self.has_work():
            if session.is_late():
                return "budget_time"
            try:
                one = self._loop.round(seeds, self._steering.stop())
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
        workers = self._resources.enter_context(
            open_workers(learner, settings, session.pool.cluster, min(cores(), settings.population))
        )
        width = None if settings.learner == OWN else settings.width
        generator: Generator = (
            LoggedEnvironments(self._original.log)
            if self._original
            else Obedient(_generator(self._parts, width, session, meter), width)
        )
        self._log.create_tables()
        session.save()
        return Poet(
            settings, generator, LoggedTrainer(self._log, workers), self._state, self.commands.steering
        )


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


def _generator(parts: OwnParts, width: int | None, session: Session[PoetHeader], meter: Meter) -> Generator:
    settings = session.header.settings
    if parts.generator:
        return OwnGenerator(parts.generator, width)
    if settings.generator != "llm":
        return (CppnGenerator if settings.generator == "cppn" else CodeGenerator)(settings.width)
    painter = writer(model := next(iter(settings.model), None), session, meter)
    spec = settings.caption_model or (untuned(model) if painter.tuned else None)
    return LlmGenerator(settings.width, painter, writer(spec, session, meter) if spec else painter)
