"""The `Result` of a MAP-Elites run, read from its folder."""

import copy
import itertools
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ulmus.archives.partitions import past_ranges
from ulmus.core.errors import UsageError
from ulmus.core.records import Individual, Progress
from ulmus.core.task import Artist
from ulmus.elites import reading
from ulmus.elites.best import best_path
from ulmus.elites.found import Findings
from ulmus.elites.header import Header
from ulmus.elites.patches import Patch
from ulmus.report import notebook
from ulmus.report.drawing import LoggedArtist
from ulmus.report.evidence import evidence
from ulmus.report.found import gain_in_words
from ulmus.report.patch import description_of
from ulmus.run.export import export, write_text
from ulmus.run.log import Log
from ulmus.run.pictures import logged_artist
from ulmus.run.result import Result, spend_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVE_POINTS = 500
_PATCHES = "patch", "unpruned-patch"
_FAILED_IDEAS = 10  # in the report


class ElitesResult(Result):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with Log(folder) as log:
            self._count, self._logged_artist = len(log), logged_artist(log)
            self._header = Header.read(log)
            self._total, self._tallies, self._unanswered = log.total(), log.tallies(), log.unanswered()
            self._seconds = max(log.spend(self._count - 1).seconds, self._header.seconds)
            self.progress = log.progress(self._count - 1)
            self._last_seed = max(0, self._count - self.progress.evaluated - 1)
            best = reading.best_after(self._count, self._header, log)
            self._patch = Patch.of(log, self._header, best)
            confirmed = log.confirmation(self._count - 1)
            self._confirmation = reading.summary_of(confirmed, self._header)
            self._best_seed = confirmed.seed_fitness if confirmed else log.progress(self._last_seed).best
            self._archive = reading.archive_after(self._count, self._header, log)
        self.archive = notebook.Elites.of(
            (reading.marked(one, self._header) for one in self._archive), self._artist
        )
        self.best = best and notebook.Individual.of(best, self._artist)
        self._held_out = reading.held_out_of(best, self._header)
        self.digest = self._archive.digest()

    def individuals(self) -> Iterator[Individual]:
        with Log(self.folder) as log:
            for one in log.individuals(self._count):
                yield notebook.Individual.of(reading.marked(one, self._header), self._artist)

    def history(self) -> Iterator[Progress]:
        with Log(self.folder) as log:
            yield from map(log.progress, range(self._last_seed, self._count))

    def summary(self) -> dict[str, Any]:
        best, settings = self.best, self._header.settings
        return {
            "task": self._header.name,
            "found": copy.deepcopy(self._found[1]),
            "budget": settings.limit,
            "evaluated": self.progress.evaluated,
            "valid": self.progress.valid,
            "niches": self.progress.niches,
            "past_range": past_ranges(self.archive, self._archive.partition.measures),
            "qd_score": self.progress.qd_score,
            "model_calls": self._total.calls,
            "spend": spend_of(self._total, self._unanswered, self._seconds),
            "yield": [
                {"operator": operator, "model": model, **vars(tally)}
                for (operator, model), tally in self._tallies.items()
            ],
            "former_models": self._former_models(),
            "ended_by": self._header.ended_by,
            "best": best
            and {
                "id": best.id,
                "fitness": best.fitness,
                "measures": best.measures,
                "genome": best.genome,
                "unverified": best.unverified,
                "path": str(best_path(self.folder, best, self._header.suffix)),
            },
            "in_repository": bool(self._header.styles),
            "patch": self._patch.summary() if self._patch and self._header.styles else None,
            "best_seed_fitness": self._best_seed,
            "confirmation": self._confirmation,
            "held_out": self._held_out,
            "digest": self.digest,
            "settings": reading.settings_of(self._header),
        }

    def failed_ideas(self) -> Iterator[dict[str, Any]]:
        with Log(self.folder) as log:
            yield from self._found[0].failed_ideas(log)

    def plot(self) -> "Figure":
        from ulmus.report.map import draw_map

        return draw_map(self._archive, self._artist(), self.best)

    def _page(self) -> str:
        from ulmus.report.page import render

        with Log(self.folder) as log:
            ids = {*range(0, self._count, 1 + self._count // _CURVE_POINTS), self._count - 1}
            history = [log.progress(id) for id in sorted(ids)]
            seed = log.individual(0).genome if self._count else ""
            lineage = [self.best] if self.best else []
            while lineage and lineage[-1].parents and lineage[-1].parents[0] < lineage[-1].id:
                lineage.append(log.individual(lineage[-1].parents[0]))
        artist, drawn = self._artist(), self._archive_picture()
        goal = None if isinstance(artist, LoggedArtist) else reading.goal_of(self._header)
        failed = list(itertools.islice(self.failed_ideas(), _FAILED_IDEAS))
        individuals = self.individuals()
        return render(
            self.summary(),
            self._archive,
            history,
            individuals,
            seed,
            lineage[::-1],
            failed,
            artist,
            goal,
            drawn,
        )

    def export(self, to: str | os.PathLike[str] | None, format: str = "", *, elites: bool = False) -> None:
        wanted = format.lower() or ("patch" if to and Path(to).suffix.lower() in (".patch", ".diff") else "")
        if wanted in _PATCHES:
            write_text(self.described_patch(whole=wanted != "patch"), Path(to) if to else None)
            return
        rows = sorted(self.archive, key=lambda elite: elite.id) if elites else self.individuals()
        measures = list(self._archive.partition.measures)
        domain = reading.domain_of(self._header)
        export(rows, Path(to) if to else None, format, measures, domain, self._artist, _PATCHES)

    def described_patch(self, *, whole: bool = False) -> str:
        if not self._patch:
            raise UsageError(
                "There is no patch: no child has been shown to beat the seed. A higher budget may find one."
            )
        with Log(self.folder) as log:
            original = log.individual(0).fitness
        return description_of(self.summary(), original, whole=whole) + self._patch.text(whole=whole)

    @cached_property
    def _found(self) -> tuple[Findings, dict[str, Any]]:
        """Worked out only when it is asked for, since it reads the best's whole line."""
        findings, header = Findings(), self._header
        with Log(self.folder) as log:
            gain = findings.gain(log, header, self._count)
            findings.read(log, header, self._count)
            return findings, gain | findings.spending(log)

    def _gain(self) -> dict[str, Any]:
        with Log(self.folder) as log:
            return gain_in_words(Findings().gain(log, self._header, self._count), self._held_out)

    def _former_models(self) -> list[str]:
        present = {spec.name for spec in self._header.settings.model}
        makers = (model for (_, model), tally in self._tallies.items() if tally.children)
        return list(dict.fromkeys(model for model in makers if model and model not in present))

    def _evidence(self) -> dict[str, str]:
        return evidence(self._confirmation, self.best.unverified if self.best else "", self._held_out)

    def _artist(self) -> Artist | None:
        return self._logged_artist or reading.artist_of(self._header, self.best)
