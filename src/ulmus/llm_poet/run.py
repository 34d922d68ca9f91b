"""`poet`: run POET to its last iteration."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ulmus.core.task import Draw
from ulmus.llm_poet.coevolution import Coevolution
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.opening import open_poet
from ulmus.llm_poet.own import OwnGenerator, OwnParts
from ulmus.llm_poet.result import PoetResult
from ulmus.llm_poet.settings import PoetHeader, given_settings
from ulmus.run.lifecycle import Callback, run_to_end
from ulmus.run.replay import as_replay_of, open_original
from ulmus.run.result import Result
from ulmus.run.settings import OWN, PathLike


def poet(
    *,
    environment: Callable[[Any], Any] | None = None,
    parameters: type[BaseModel] | None = None,
    generator: str | OwnGenerator | None = None,
    learner: object = None,
    seeds: Sequence[Any] | None = None,
    draw: Draw | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    replay: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Evolve environments together with the agents that learn in them. The same call again resumes.

    Args:
        environment: A function from an instance of `parameters` to a Gymnasium environment. By default,
            the environments are terrains for a soft robot.
        parameters: The pydantic model of that environment's parameters.
        generator: For terrains, "llm" (the default), "feedback", "cppn" or "code". For an `environment`,
            "feedback" (the default with a `model`), "llm" or "random" (the default without). Or an operator,
            as `evolve` takes, or a function from a parent's text and a `random.Random` to a child's text.
        learner: "ppo" (the default), or for an `environment` "sb3". Your own has
            `train(agent, environment, seed)`, which gives the agent after one more iteration, and
            `score(agent, environment)`. An agent is a dict of NumPy arrays, or None at first, and an
            environment is a text.
        seeds: The first environments: parameters, or texts for a generator of your own. By default, the
            parameters' defaults, or level ground.
        draw: With an `environment` or a learner of your own, a function that draws an environment's
            `Individual` on a Matplotlib axes, for the report and the page.
        out: The run's folder. By default, one under `runs/` named after the settings.
        config: A YAML file of settings.
        callbacks: Called with each child and the run's totals, after the round in which it was born.
            One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run to make again from its logged children, with no model.
        settings: `preset`, `iterations`, `model`, `budget_dollars` and the others in docs/poet.md.

    Raises:
        UlmusError: The setup is broken. A child that fails is recorded instead.
    """
    own_generator = None if isinstance(generator, str) else generator
    own_learner = None if isinstance(learner, str) else learner
    parts = OwnParts(own_generator, own_learner, seeds, draw, environment, parameters)
    named = {
        "generator": OWN if parts.generator else generator,
        "learner": learner if parts.learner is None else OWN,
    }
    given = given_settings(settings | named, config) | ({"gymnasium": True} if environment else {})
    with (
        open_original(replay, out, PoetHeader, PoetLog) as original,
        open_poet(given, parts, None if out is None else Path(out), original) as (session, log, state),
        contextlib.ExitStack() as resources,
    ):
        run_to_end(Coevolution(session, log, state, parts, original, resources), callbacks, progress=progress)
    return as_replay_of(replay, PoetResult(log.folder))
