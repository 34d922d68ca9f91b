"""A POET run as it stands in its folder."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ulmus.core.errors import UsageError
from ulmus.core.records import Individual, Progress
from ulmus.core.seeding import digest
from ulmus.core.task import Artist
from ulmus.llm_poet import achievement, reading
from ulmus.llm_poet.films import Film
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import PoetState, trained
from ulmus.llm_poet.ppo import UPDATE
from ulmus.llm_poet.ppo_alone.files import read_gains
from ulmus.llm_poet.settings import PoetHeader
from ulmus.llm_poet.unseen.scores import read_generality
from ulmus.report import notebook
from ulmus.run.export import export
from ulmus.run.output_files import replacing
from ulmus.run.result import Result, spend_of
from ulmus.run.settings import OWN

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILMS = 200  # the latest, if there are more
OWN_FORMATS = "evogym", "agents", "films"


class PoetResult(Result):
    """The `Result` of POET, whose individuals are environments and whose archive is all admitted ones.

    The best is a child once there is one, since a seed is meant to be easy.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with PoetLog(folder) as log:
            header = PoetHeader.read(log)
            rounds, self._total, self._tallies = log.rounds(), log.total(), log.tallies()
            self._unanswered = log.unanswered()
            champions = {pair.id: pair.champion for one in rounds for pair in one.pairs}
            self._nodes = {id: log.node(agent) for id, agent in champions.items() if agent}
        self._ended_by, self._seconds = header.ended_by, header.seconds
        self._settings, self._state, self._history = header.settings, PoetState(), []
        for one in rounds:
            self._state.add(one)
            self._history.append(reading.progress_of(self._state))
        self._solved = set(achievement.solved(self._state, self._settings))
        self.progress = reading.progress_of(self._state)
        self.archive = notebook.Elites.of(map(self._placed, reading.admitted(self._state)), self._artist)
        self.best = reading.best_of(self.archive)
        pairs = self._state.pairs
        self.digest = digest(
            [(one.id, one.genome, one.fitness, str(pairs[one.id].champion)) for one in self.archive]
        )

    def individuals(self) -> Iterator[Individual]:
        for one in self._state.environments:
            yield notebook.Individual.of(self._placed(reading.scored(self._state, one.id)), self._artist)

    def history(self) -> Iterator[Progress]:
        return iter(self._history)

    def summary(self) -> dict[str, Any]:
        settings, state, best = self._settings, self._state, self.best
        repairs = Counter(kind for one in state.environments for kind in (one.data or {}).get("repairs", ()))
        return {
            "task": "poet",
            "iteration": state.iteration,
            **{name: getattr(self.progress, name) for name in ("evaluated", "valid", "niches", "qd_score")},
            "result": achievement.in_words(state, settings),
            "solved": sorted(self._solved),
            "steps": None if settings.learner == OWN else state.trained * settings.updates * UPDATE,
            "annecs": state.annecs(settings.criterion[1]),
            "transfers": len(state.transfers),
            "repairs": dict(repairs),
            "model_calls": self._total.calls,
            "spend": spend_of(self._total, self._unanswered, max(state.seconds, self._seconds)),
            "ended_by": self._ended_by,
            "best": best and {name: getattr(best, name) for name in ("id", "fitness", "measures", "genome")},
            "digest": self.digest,
            "settings": reading.settings_of(settings, {model for _, model in self._tallies if model}),
        }

    def plot(self) -> "Figure":
        from ulmus.llm_poet.figures import draw_tree

        return draw_tree(self._state, self._artist(), self._solved)

    def _page(self) -> str:
        from ulmus.llm_poet.page import render

        films = dict(self._films(list(self._state.pairs)[-_FILMS:]))
        tests = read_generality(self.folder, self.digest), read_gains(self.folder, self.digest)
        return render(
            self.summary(), self._state, self._artist(), films, *tests, on_terrains=self._settings.on_terrains
        )

    def export(self, to: str | os.PathLike[str] | None, format: str = "", *, elites: bool = False) -> None:
        rows = [one for one in self.individuals() if one.ok or not elites]
        if format.lower() in OWN_FORMATS:
            self._export_files(to, format.lower())
        else:
            export(
                rows,
                Path(to) if to else None,
                format,
                list(self.best.measures if self.best else ()),
                None,
                self._artist,
                OWN_FORMATS,
            )

    def _export_files(self, to: str | os.PathLike[str] | None, format: str) -> None:
        if format == "evogym" and not self._settings.on_terrains:
            raise UsageError("This run's environments are not terrains.")
        if not to or Path(to).is_file() or Path(to).suffix.lower() in (".json", ".npz", ".webp", ".svg"):
            raise UsageError(
                f"Each admitted environment gets a file of its own. Give --format {format} --to FOLDER."
            )
        count = 0
        for name, content in self._files(format):
            Path(to).mkdir(parents=True, exist_ok=True)
            with replacing(Path(to, name)) as file:
                file.write(content)
            count += 1
        if format == "films" and not count:
            raise UsageError(
                "The run has no films. An environment is filmed if its render_mode is 'rgb_array'."
            )

    def _files(self, format: str) -> Iterator[tuple[str, bytes]]:
        from ulmus.llm_poet.terrains.terrain import Terrain

        state = self._state
        if format == "films":
            yield from ((f"{id:d}{film.suffix}", film.content) for id, film in self._films(state.pairs))
        elif format == "evogym":
            for pair in state.pairs.values():
                yield f"{pair.id:d}.json", Terrain(state.genome(pair)).world().to_json().encode()
        else:
            with PoetLog(self.folder) as log:
                yield from (
                    (f"{pair.id:d}.npz", log.agent(trained(pair.champion))) for pair in state.pairs.values()
                )

    def _placed(self, one: Individual) -> Individual:
        data = one.data | {"solved": one.id in self._solved} if one.ok and one.parents else one.data
        return replace(one, node=self._nodes.get(one.id), data=data)

    def _artist(self) -> Artist | None:
        with PoetLog(self.folder) as log:
            return reading.artist_of(self._settings, log)

    def _films(self, ids: Iterable[int]) -> Iterator[tuple[int, Film]]:
        with PoetLog(self.folder) as log:
            yield from (
                (id, film()) for id in ids if (film := reading.filming(self._settings, log, self._state, id))
            )
