"""Run POET to its last iteration."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.machine import cores
from ulmus.core.records import Individual, Status
from ulmus.core.seeding import digest
from ulmus.llm_poet.algorithm import Poet
from ulmus.llm_poet.local_workers import Workers
from ulmus.llm_poet.log import PoetLog, claim_poet_log
from ulmus.llm_poet.own import Mutation, OwnGenerator, OwnLearner, as_terrain
from ulmus.llm_poet.pairs import Generator, Lineages
from ulmus.llm_poet.replay import Original
from ulmus.llm_poet.result import PoetResult
from ulmus.llm_poet.settings import OWN, PoetHeader, PoetSettings, read_header, settle, tidied
from ulmus.llm_poet.steering import Horizon, Obedient
from ulmus.llm_poet.terrains.files import read_robot
from ulmus.llm_poet.terrains.generators import CodeGenerator, CppnGenerator, LlmGenerator, level_ground
from ulmus.llm_poet.terrains.walking import Walking
from ulmus.llm_poet.trainer import LoggedTrainer
from ulmus.llm_poet.workers import open_workers
from ulmus.llm_poet.writers import LoggedWriter, untuned, writer
from ulmus.models.spec import ModelSpec, Service
from ulmus.physics.voxels.world import World
from ulmus.report.meter import Meter
from ulmus.run.approvals import Approvals
from ulmus.run.cluster_jobs import cluster_of
from ulmus.run.config import read_config
from ulmus.run.folder import with_watchers
from ulmus.run.result import Result, as_replay_of, check_apart
from ulmus.run.settings import PathLike, Placement, validate
from ulmus.tasks.fingerprint import fingerprint


def poet(
    *,
    generator: str | Mutation | None = None,
    learner: object = None,
    seeds: Sequence[str] | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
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
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged children, with no model.
        settings: `preset`, `iterations`, `seed`, `workers`, `model`, `robot` and the others in docs/poet.md.

    Raises:
        UlmusError: The setup is broken. A child that fails is recorded instead.
    """
    given = tidied(read_config(Path(config)) if config else {})
    given |= tidied(settings | {"generator": OWN if callable(generator) else generator})
    given |= {} if learner is None else {"learner": OWN}
    placement = validate(
        Placement, {name: given.pop(name) for name in Placement.model_fields if name in given}
    )
    patience = validate(Service, given).patience
    if placement.cluster and given.keys().isdisjoint(("model", "caption_model")):
        given.pop("patience", None)
    if "robot" in given:
        robot = read_robot(given["robot"]).at((0, 0))
        given["robot"] = World(*robot.bounds()[2:], (replace(robot, name="robot"),)).to_json()
    own = _own(generator, learner, seeds)
    check_apart(replay, out)
    if original := Original(Path(replay)) if replay else None:
        given = original.settings(given, out)
    if out is None:
        fixed = settle(given, None, Path())
        plain = fixed.model_dump(exclude={"iterations", "model", "caption_model"}, exclude_defaults=True)
        label = digest(plain, str(fixed.model), str(fixed.caption_model), own)
        out = Path("runs", f"poet-{fixed.generator}-{label[:8]}")
    elif not Path(out).exists():
        settle(given, None, Path())  # a wrong setting leaves no folder behind
    with (
        claim_poet_log(Path(out)) as log,
        Meter(shown=progress) as meter,
        cluster_of(placement, with_watchers(meter.warn, log.location), patience)
        or contextlib.nullcontext() as cluster,
    ):
        header, state = _resumed(log, given, own)
        approvals = Approvals({} if original else given)  # a replay is given the stored settings
        specs = {name: approvals.checked(one) for name, one in header.settings if isinstance(one, ModelSpec)}
        horizon = Horizon(log, header, state, original.logged_commands if original else None)
        if state.iteration:
            horizon.commands.listen(state.iteration)
        if state.iteration >= horizon.last() and not horizon.commands.paused:
            meter.keep(f"The run in {out} already has {state.iteration} iterations.")
        else:
            teacher = (
                Walking(header.settings.robot, header.settings.updates)
                if learner is None
                else OwnLearner(learner)
            )
            first = _seeds(seeds, header.settings)
            width = None if header.settings.learner == OWN else header.settings.width
            write = partial(writer, log=log, meter=meter, cluster=cluster, placement=placement)
            with open_workers(
                teacher, placement, cluster, min(cores(), header.settings.population)
            ) as workers:
                checked = header.settings.model_copy(update=specs)
                breeder = original or Obedient(_generator(generator, checked, width, write), width)
                log.begin(horizon.header.model_dump_json())
                _evolve(log, state, horizon, first, breeder, workers, meter)
    return as_replay_of(replay, PoetResult(log.folder))


def _own(generator: object, learner: object, seeds: Sequence[str] | None) -> dict[str, str]:
    if learner is not None and not (callable(generator) and seeds):
        raise UsageError("A learner of your own needs `seeds`, and a function as `generator`.")
    if seeds is not None and not callable(generator):
        raise UsageError(
            "The built-in generators start from level ground. Leave `seeds` out, or give your own."
        )
    if seeds is not None and (isinstance(seeds, str) or not all(isinstance(seed, str) for seed in seeds)):
        raise UsageError("`seeds` is a list of texts.")
    parts = {"generator": generator if callable(generator) else None, "learner": learner, "seeds": seeds}
    return {name: fingerprint(part) for name, part in parts.items() if part is not None}


def _resumed(log: PoetLog, given: Mapping[str, Any], own: dict[str, str]) -> tuple[PoetHeader, Lineages]:
    stored = read_header(log)
    state = Lineages(log.rounds() if stored else ())
    if stored and own and not state.iteration and stored.own != own:  # a learner that never worked is mended
        log.forget_results()
        stored = None
    answered, raised_from = bool(log.total().calls), None
    settings = settle(given, stored.settings if stored else None, log.folder, answered=answered)
    if stored and settings.iterations in (stored.settings.iterations, stored.raised_from):
        # The same command carries on with what was ordered.
        settings = settings.model_copy(update={"iterations": stored.settings.iterations})
        raised_from = stored.raised_from
    bred = any(one.parents for one in state.environments)
    for name in ("generator", "learner", "seeds"):
        if name not in own and (
            name in (stored.own if stored else ()) or getattr(settings, name, None) == OWN
        ):
            raise UsageError(f"The run in {log.folder} needs its own {name}. Give that to ulmus.poet().")
        if stored and stored.own.get(name) != own.get(name) and (bred or name != "generator"):
            raise UsageError(
                f"The {name} changed since the run in {log.folder} began. Undo that, or change `out`."
            )
    return PoetHeader(settings=settings, own=own, raised_from=raised_from), state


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


def _generator(
    given: object,
    settings: PoetSettings,
    width: int | None,
    write: Callable[[ModelSpec | None], LoggedWriter],
) -> Generator:
    if callable(given):
        return OwnGenerator(given, width)
    if settings.generator != "llm":
        return (CppnGenerator if settings.generator == "cppn" else CodeGenerator)(settings.width)
    painter = write(settings.model)
    spec = settings.caption_model or (untuned(settings.model) if painter.tuned else None)
    return LlmGenerator(settings.width, painter, write(spec) if spec else painter)


def _evolve(
    log: PoetLog,
    state: Lineages,
    horizon: Horizon,
    seeds: Sequence[Individual],
    generator: Generator,
    workers: Workers,
    meter: Meter,
) -> None:
    began, settings = time.monotonic() - state.seconds, horizon.header.settings
    loop = Poet(settings, generator, LoggedTrainer(log, workers), state, horizon.commands.steering)
    while True:
        began += horizon.wait(meter.keep)
        if state.iteration >= horizon.last():
            break
        one, spent = loop.round(seeds, horizon.last()), log.total(priced=True)
        tokens = spent.prompt_tokens + spent.reply_tokens
        log.add_round(
            replace(one, seconds=time.monotonic() - began, tokens=tokens, dollars=spent.dollars or 0.0)
        )
        for child in (child for child in one.births if child.ok and child.parents):
            caption = f": {child.data['caption']}" if "caption" in (child.data or {}) else ""
            meter.keep(
                f"iteration {one.iteration}: admitted {child.id}, a child of {child.parents[0]}{caption}"
            )
        scores = " ".join(f"{pair.best:.3g}" for pair in state.living[-10:])
        meter.count("iteration", one.iteration, horizon.header.settings.iterations, f"best scores {scores}  ")
    if state.iteration >= settings.reproduce_every and not any(
        one.ok and one.parents for one in state.environments
    ):
        last = state.environments[-1]
        meter.warn(
            f"No child was admitted. The last one: {last.feedback}. Check `criterion` and the generator."
            if last.parents
            else f"No pair had children, since none scored {settings.ready}. Lower `ready`, or run longer."
        )
