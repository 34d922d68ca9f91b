"""A run as it stands in its folder, finished or live. Reading one executes nothing from it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ulmus.api import reading
from ulmus.api.best import best_path
from ulmus.api.export import as_frame, export
from ulmus.api.files import replacing
from ulmus.api.header import is_poet, read_header
from ulmus.core.records import Individual, Progress, Tally
from ulmus.core.task import Artist
from ulmus.report import notebook
from ulmus.runs.log import Log

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_CURVE_POINTS = 500
_SPEND = ("dollars", "prompt_tokens", "cached_tokens", "reply_tokens")


class Result:
    """A run at the moment that it was opened.

    Attributes:
        folder: Where the run is.
        progress: Its totals.
        best: The fittest individual, or None if the seeds are not yet scored.
        archive: The elites, best first.
        digest: A hash of the archive's content. Equal runs have equal digests.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with Log(folder) as log:
            self._count = len(log)
            self._header = read_header(log)
            self._total, self._tallies = log.total(), log.tallies()
            self._seconds = max(log.spend(self._count - 1).seconds, self._header.seconds)
            self.progress = log.progress(self._count - 1)
            self._archive = reading.archive_after(self._count, self._header, log)
        self.archive: tuple[Individual, ...] = notebook.Elites.of(self._archive, self._artist)
        self.best = self.archive[0] if self.archive else None
        self.digest = self._archive.digest()

    def individuals(self) -> Iterator[Individual]:
        """The seeds and every child, failed ones too, in order of id."""
        with Log(self.folder) as log:
            yield from (notebook.Individual.of(one, self._artist) for one in log.individuals(self._count))

    def history(self) -> Iterator[Progress]:
        """The totals after the seeds, and after each child."""
        with Log(self.folder) as log:
            yield from map(
                log.progress, range(max(0, self._count - self.progress.evaluated - 1), self._count)
            )

    def summary(self) -> dict[str, Any]:
        """What `ulmus show --json` prints."""
        best, settings, checked = self.best, self._header.settings, self._header.held_out
        return {
            "task": self._header.name,
            "budget": settings.budget,
            "evaluated": self.progress.evaluated,
            "valid": self.progress.valid,
            "niches": self.progress.niches,
            "qd_score": self.progress.qd_score,
            "model_calls": self._total.calls,
            "spend": spending(self._total, self._seconds),
            "yield": [
                {"operator": operator, "model": model, **vars(tally)}
                for (operator, model), tally in self._tallies.items()
            ],
            "ended_by": self._header.ended_by,
            "best": best
            and {
                "id": best.id,
                "fitness": best.fitness,
                "measures": best.measures,
                "genome": best.genome,
                "path": str(best_path(self.folder, best, self._header.suffix)),
            },
            "held_out": {"seed": checked.seed, "best": checked.best}
            if checked and best and checked.best_id == best.id
            else None,
            "digest": self.digest,
            "settings": reading.settings_of(self._header),
        }

    def dataframe(self, *, elites: bool = False) -> "DataFrame":
        """The rows of `export` as a pandas frame, indexed by id, with a column for each measure."""
        return as_frame(self.archive if elites else self.individuals())

    def plot(self) -> "Figure":
        """The map, as a Matplotlib figure."""
        from ulmus.report.map import draw_map

        return draw_map(self._archive, self._artist())

    def report(self) -> Path:
        """Write the run's page, `report.html` in its folder, and return its path."""
        from ulmus.report.page import render

        with Log(self.folder) as log:
            ids = {*range(0, self._count, 1 + self._count // _CURVE_POINTS), self._count - 1}
            history = [log.progress(id) for id in sorted(ids)]
            lineage = [self.best] if self.best else []
            while lineage and lineage[-1].parents and lineage[-1].parents[0] < lineage[-1].id:
                lineage.append(log.individual(lineage[-1].parents[0]))
        goal = reading.goal_of(self._header)
        page = render(
            self.summary(), self._archive, history, self.individuals(), lineage[::-1], self._artist(), goal
        )
        path = self.folder / "report.html"
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))
        return path

    def export(self, to: str | os.PathLike[str] | None, format: str = "", *, elites: bool = False) -> None:
        """Write the individuals, or the elites alone, as `ulmus export` does. `None` is standard output."""
        rows = sorted(self.archive, key=lambda elite: elite.id) if elites else self.individuals()
        measures = list(self._archive.partition.measures)
        export(
            rows, Path(to) if to else None, format, measures, reading.domain_of(self._header), self._artist
        )

    def __repr__(self) -> str:
        return f"Result({str(self.folder)!r}, {self.progress})"

    def _repr_html_(self) -> str:
        figure = self.best and self.plot()
        return notebook.render(
            "result",
            folder=self.folder,
            progress=self.progress,
            figure=figure,
            best=self.best,
            artist=self._artist(),
        )

    def _artist(self) -> Artist | None:
        return reading.artist_of(self._header, self.best)


def spending(total: Tally, seconds: float) -> dict[str, Any]:
    return {**{name: getattr(total, name) for name in _SPEND}, "seconds": round(seconds, 3)}


def open_run(folder: str | os.PathLike[str]) -> Result:
    """Read the run in a folder, by replaying its log. It needs neither the model nor the task."""
    with Log(Path(folder)) as log:
        if not is_poet(log.header() or ""):
            return Result(log.folder)
    from ulmus.api.poet.result import PoetResult

    return PoetResult(log.folder)
