"""`poet`: run POET to its last iteration."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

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
    generator: str | OwnGenerator | None = None,
    learner: object = None,
    seeds: Sequence[str] | None = None,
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
        generator: "llm" (the default), "cppn" or "code"; an operator, as `evolve` takes; or a function from
            a parent's text and a `random.Random` to a child's text.
        learner: By default, PPO on a soft robot. Your own has `train(agent, environment, seed)`, which gives
            the agent after one more iteration, and `score(agent, environment)`. An agent is a dict of NumPy
            arrays, or None at first, and an environment is a text.
        seeds: The first environments, for a generator of your own. By default, level ground.
        draw: With a learner of your own, a function that draws an environment's `Individual` on a
            Matplotlib axes, for the report and the page.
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
    parts = OwnParts(None if isinstance(generator, str) else generator, learner, seeds, draw)
    given = given_settings(settings | {"generator": OWN if parts.generator else generator}, config)
    given |= {} if learner is None else {"learner": OWN}
    with (
        open_original(replay, out, PoetHeader, PoetLog) as original,
        open_poet(given, parts, None if out is None else Path(out), original) as (session, log, state),
        contextlib.ExitStack() as resources,
    ):
        run_to_end(Coevolution(session, log, state, parts, original, resources), callbacks, progress=progress)
    return as_replay_of(replay, PoetResult(log.folder))
