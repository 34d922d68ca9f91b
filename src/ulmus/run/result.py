"""A run as it stands in its folder, finished or live. Reading one executes nothing from it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ulmus.core.model import Cost
from ulmus.core.records import Individual, Progress, Tally
from ulmus.core.task import Artist
from ulmus.report import notebook
from ulmus.run.export import as_frame
from ulmus.run.log import Log
from ulmus.run.pictures import archive_picture
from ulmus.run.run_files import write_run_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_SPEND = ("dollars", "prompt_tokens", "cached_tokens", "reply_tokens")


class Result(ABC):
    """A run at the moment that it was opened, as `evolve`, `poet` and `open_run` give it.

    Attributes:
        folder: Where the run is.
        progress: Its totals.
        best: The fittest individual, or None if the seeds are not yet scored. Where scores vary, it is the
            fittest by fresh measurements, and has their mean as its fitness.
        archive: The elites, best first by the scores that they entered with.
        digest: A hash of the archive's content. Equal runs have equal digests.
    """

    folder: Path
    progress: Progress
    best: Individual | None
    archive: tuple[Individual, ...]
    digest: str

    @abstractmethod
    def __init__(self, folder: Path) -> None: ...

    @abstractmethod
    def individuals(self) -> Iterator[Individual]:
        """The seeds and every child, failed ones too, in order of id."""

    @abstractmethod
    def history(self) -> Iterator[Progress]:
        """The totals after the seeds and after each child; in POET, after each round of training."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What `ulmus show --json` prints."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The map, or POET's family tree, as a Matplotlib figure."""

    @abstractmethod
    def export(self, to: str | os.PathLike[str] | None, format: str = "", *, elites: bool = False) -> None:
        """Write the individuals, or the elites alone, as `ulmus export` does. `None` is standard output."""

    def failed_ideas(self) -> Iterator[dict[str, Any]]:
        """The models' ideas that failed or did not beat their parent, the latest first. POET has none."""
        return iter(())

    def dataframe(self, *, elites: bool = False) -> "DataFrame":
        """The rows of `export` as a pandas frame, indexed by id, with a column for each measure."""
        return as_frame(self.archive if elites else self.individuals())

    def report(self) -> Path:
        """Write the run's page, `report.html` in its folder, and return its path."""
        return write_run_file(self.folder, "report.html", self._page().encode(errors="replace"))

    def __repr__(self) -> str:
        mark = ", unverified" if "unverified" in self._evidence() else ""
        return f"Result({str(self.folder)!r}, {self.progress}{mark})"

    def _repr_html_(self) -> str:
        figure = self.best and self.plot()
        return notebook.render(
            "result",
            folder=self.folder,
            progress=self.progress,
            figure=figure,
            best=self.best,
            artist=self._artist(),
            found=self._gain(),
            evidence=self._evidence(),
            drawn_archive=self._archive_picture(),
        )

    def _archive_picture(self) -> bytes | None:
        with Log(self.folder) as log:
            return archive_picture(log)

    def _gain(self) -> dict[str, Any]:
        return {}

    def _evidence(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def _page(self) -> str: ...

    @abstractmethod
    def _artist(self) -> Artist | None: ...


def spend_of(total: Tally, unanswered: tuple[int, Cost], seconds: float) -> dict[str, Any]:
    requests, most = unanswered
    return {
        **{name: getattr(total, name) for name in _SPEND},
        "seconds": round(seconds, 3),
        "unanswered": {"requests": requests, "tokens": most.tokens, "dollars": most.dollars},
    }
