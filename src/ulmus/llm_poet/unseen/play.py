"""Making the test of generality on a finished run."""

from collections.abc import Sequence
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.llm_poet.benching import Bench
from ulmus.llm_poet.pairs import Agent, trained
from ulmus.llm_poet.unseen import terrains
from ulmus.llm_poet.unseen.controls import ranked, train_controls
from ulmus.llm_poet.unseen.scores import POET, Generality, Played
from ulmus.report.meter import Meter


def play_unseen(bench: Bench, worlds: Sequence[Path], meter: Meter, *, controls: bool = True) -> Generality:
    """Play the best agents of the living pairs, and as many of each control's, on every terrain of the test.

    The run's chosen agent is the one that does best on the run's own terrains. The test has no part in that.
    """
    state, settings, trainer = bench.state, bench.settings, bench.trainer
    seen = (one.genome for one in state.environments if one.measures)
    unseen = list(
        terrains.not_among([*terrains.fixed(), *terrains.worlds(worlds, meter.warn)], seen, meter.warn)
    )
    for one in unseen:
        try:
            bench.learner.course(one.environment)
        except UsageError as error:
            raise UsageError(f"The robot cannot start in {one.name}. {error}") from None
    champions = [trained(pair.champion) for pair in state.living]
    sides: dict[str, list[Agent]] = {
        POET: ranked(trainer, champions, list(map(state.genome, state.pairs.values())))
    }
    if controls:
        meter.keep(f"Plain PPO: 2 agents, of {state.trained * bench.learner.steps:,} steps each")
        plain = train_controls(trainer, state.trained, settings.width, settings.seed, meter)
        sides |= {name: agents[: len(sides[POET])] for name, agents in plain.items()}
    meter.announce("Playing the unseen terrains")
    tables = {
        name: trainer.table(agents, [one.environment for one in unseen]) for name, agents in sides.items()
    }
    played = [
        Played(
            source=one.source,
            name=one.name,
            scores={name: [row[at] for row in rows] for name, rows in tables.items()},
        )
        for at, one in enumerate(unseen)
    ]
    return Generality(
        digest=bench.digest,
        steps=state.trained * bench.learner.steps,
        favours_poet=state.lacks_tryouts and settings.enhanced,
        terrains=played,
    )
