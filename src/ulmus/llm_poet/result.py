"""A POET run as it stands in its folder."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ulmus.core.errors import UsageError
from ulmus.core.records import Individual, Progress
from ulmus.core.seeding import digest
from ulmus.core.task import Artist
from ulmus.llm_poet import reading
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import PoetState
from ulmus.llm_poet.ppo_alone.files import read_gains
from ulmus.llm_poet.settings import PoetHeader
from ulmus.report import notebook
from ulmus.run.export import export
from ulmus.run.output_files import replacing
from ulmus.run.result import Result, spend_of
from ulmus.run.settings import OWN

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FILMS = 200  # the latest, if there are more
OWN_FORMATS = "evogym", "agents"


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

        return draw_tree(self._state, self._artist())

    def _page(self) -> str:
        from ulmus.llm_poet.page import render

        return render(
            self.summary(), self._state, self._artist(), self._films(), read_gains(self.folder, self.digest)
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
        from ulmus.llm_poet.terrains.terrain import Terrain

        if format == "evogym" and self._settings.learner == OWN:
            raise UsageError("This run's environments are not terrains.")
        if not to or Path(to).is_file() or Path(to).suffix.lower() in (".json", ".npz"):
            raise UsageError(
                f"Each admitted environment gets a file of its own. Give --format {format} --to FOLDER."
            )
        Path(to).mkdir(parents=True, exist_ok=True)
        with PoetLog(self.folder) as log:
            for one in self.archive:
                champion = self._state.pairs[one.id].champion
                with replacing(Path(to, f"{one.id:d}.{'json' if format == 'evogym' else 'npz'}")) as file:
                    assert champion
                    file.write(
                        Terrain(one.genome).world().to_json().encode()
                        if format == "evogym"
                        else log.agent(champion)
                    )

    def _placed(self, one: Individual) -> Individual:
        return replace(one, node=self._nodes.get(one.id))

    def _artist(self) -> Artist | None:
        with PoetLog(self.folder) as log:
            return reading.artist_of(self._settings, log)

    def _films(self) -> dict[int, tuple[str, float]]:
        pairs = [] if self._settings.learner == OWN else list(self._state.pairs.values())[-_FILMS:]
        with PoetLog(self.folder) as log:
            return {
                pair.id: reading.film(
                    self._settings, log.agent(pair.champion), self._state.environments[pair.id].genome
                )
                for pair in pairs
                if pair.champion
            }
