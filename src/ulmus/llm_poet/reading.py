"""What the readers of a POET run share. Nothing here executes anything from its folder."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ulmus.core.records import Individual, Progress
from ulmus.core.task import Artist
from ulmus.llm_poet.agents import unpacked
from ulmus.llm_poet.films import Film, logged_film
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import PoetState
from ulmus.llm_poet.settings import PoetSettings
from ulmus.run.log import Log
from ulmus.run.pictures import logged_artist

if TYPE_CHECKING:
    from ulmus.llm_poet.terrains.walking import Walking

_LIFE = "born", "retired", "trained", "lineage", "novel"


def scored(state: PoetState, id: int) -> Individual:
    """An environment, with its agent's best score and its pair's life if it was admitted."""
    one, pair = state.environments[id], state.pairs.get(id)
    if not pair:
        return one
    return replace(
        one,
        feedback=pair.failure,
        fitness=pair.score if math.isfinite(pair.score) else None,
        data=(one.data or {}) | {name: getattr(pair, name) for name in _LIFE},
    )


def admitted(state: PoetState) -> list[Individual]:
    """The admitted environments with their scores, the best first."""
    return sorted(
        (scored(state, id) for id in sorted(state.pairs)), key=lambda one: -state.pairs[one.id].score
    )


def best_of(ranked: Iterable[Individual]) -> Individual | None:
    """The best of the ranked environments: a child once there is one, since a seed is meant to be easy."""
    return min(
        (one for one in ranked if one.fitness is not None), key=lambda one: not one.parents, default=None
    )


def progress_of(state: PoetState) -> Progress:
    """The run's totals. A score below zero adds nothing to the QD score."""
    children = [one for one in state.environments if one.parents]
    total, best = sum((max(0.0, pair.score) for pair in state.pairs.values()), 0.0), best_of(admitted(state))
    return Progress(
        len(children),
        sum(one.ok for one in children),
        len(state.pairs),
        total,
        best.fitness if best else None,
    )


def settings_of(settings: PoetSettings, called: Collection[str]) -> dict[str, Any]:
    """The settings that the run uses, as JSON. `called` are the models that it has asked."""
    return {
        **settings.model_dump(mode="json", exclude=settings.idle() | {"robot"}),
        "model": sorted(called) or [spec.name for spec in settings.model],
    }


def artist_of(settings: PoetSettings, log: Log) -> Artist | None:
    from ulmus.llm_poet.terrains.artist import TerrainArtist

    return TerrainArtist() if settings.on_terrains else logged_artist(log)


def walking(settings: PoetSettings) -> "Walking":
    """The built-in learner. It is imported only here, since it needs the extra `simulators`."""
    from ulmus.llm_poet.terrains.walking import Walking

    return Walking(settings.robot, settings.updates)


def filming(settings: PoetSettings, log: PoetLog, state: PoetState, id: int) -> Callable[[], Film] | None:
    """A function that gives the film of a pair's best agent, if there is one. It outlasts the open log."""
    if not (pair := state.pairs.get(id)) or not pair.champion:
        return None
    if not settings.on_terrains:
        film = logged_film(log, pair)
        return None if film is None else lambda: film
    agent, terrain = log.agent(pair.champion), state.genome(pair)

    def played() -> Film:
        svg, score = walking(settings).film(unpacked(agent), terrain)
        return Film(svg.encode(), ".svg", score)

    return played
