"""What the live page reads from a run of MAP-Elites."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ulmus.archives.elites import EliteMap
from ulmus.core.commands import Command, LoggedCommand
from ulmus.core.records import Individual, Progress, Spend, Tally
from ulmus.core.seeding import digest
from ulmus.core.task import Artist
from ulmus.domains import DOMAINS
from ulmus.elites import reading
from ulmus.elites.found import Findings, best_seed
from ulmus.elites.header import PIPELINE, Header
from ulmus.elites.ledger import SNAPSHOT_EVERY
from ulmus.elites.patches import Patch
from ulmus.models.spec import decisive
from ulmus.operators.for_commands import check_model
from ulmus.report.digits import digits_for
from ulmus.report.drawing import TextArtist, has_picture
from ulmus.report.evidence import evidence
from ulmus.report.found import failed_in_words, gain_in_words, seed_name, spending_in_words
from ulmus.report.layout import Layout, View, of_archive
from ulmus.run.header import parsed
from ulmus.run.log import Log
from ulmus.run.pictures import logged_artist
from ulmus.run.view import CURVE_POINTS, Moment, Overview
from ulmus.tasks.judge_models import default_judge

_STRIDE = 10_000  # children that are gone through for one answer


class ElitesView:
    overview: Overview
    _header: Header

    def __init__(self) -> None:
        self._body = ""
        self._latest: tuple[int, EliteMap] | None = None  # and after how many individuals
        self._earlier: tuple[int, EliteMap] | None = None
        self._artist: Artist | None = None
        self._findings = Findings()

    def catch_up(self, log: Log, header: str) -> None:
        if header != self._body:
            self._header, self._body = parsed(Header, header, log.folder), header
        now, count = self._header, len(log)
        progress, best = log.progress(count - 1), reading.best_after(count, now, log)
        checked = reading.held_out_of(best, now)
        confirmation = reading.summary_of(log.confirmation(count - 1), now)
        seed = best_seed(log, count)[1] if best else None
        parent = log.outline(best.parents[0]).fitness if best and best.parents else None
        self.overview = Overview(
            task=now.name,
            built_in=now.domain in DOMAINS,
            unit="children",
            step=progress.evaluated,
            budget=now.settings.limit,
            finished=count > 0 and (progress.evaluated >= now.settings.budget or bool(now.early_end)),
            early_end=now.early_end,
            count=count,
            progress=progress,
            spend=log.spend(count - 1),
            best=best.id if best else None,
            ended_by=now.ended_by,
            minimize=now.identity.minimize,
            measures=now.settings.measures or {},
            embedded=bool(now.embedding),
            suffix=now.suffix,
            has_goal=now.goal is not None and not log.pictures_version(),
            can_instruct=now.has_model,
            can_cross=now.can_cross,
            digits=digits_for([seed, best.fitness if best else None, parent]),
            has_map=now.domain != PIPELINE,
            in_repository=bool(now.styles),
            totals=_held_out_totals(checked, seeds=count - progress.evaluated) if checked else {},
            evidence=evidence(confirmation, best.unverified if best else "", checked),
        )

    def settings(self, log: Log) -> dict[str, Any]:
        return reading.settings_of(self._header)

    def task_parts(self, log: Log) -> dict[str, set[str]]:
        header, identity = self._header, self._header.identity
        data = {one.name: one.hashes[-1:] for one in log.inputs() if one.use == "read" and not one.held_out}
        judge = decisive(default_judge(header.scoring_settings)) if log.has_judged() else None
        parts = {
            "scorer": {identity.scorer, header.keyless_scorer, header.format_1_scorer} - {""},
            "seeds": {identity.seeds},
            "description" if self.overview.has_map else "examples": {identity.description},
            "direction": {str(identity.minimize)},
            "judge" if self.overview.has_map else "task model": {digest(judge)},
        }
        return parts | {f"file {name}": set(hashes) for name, hashes in data.items()}

    def result(self, log: Log) -> str:
        return str(self.gain(log)["result"])

    def patch(self, log: Log, one: Individual) -> str:
        """How an individual differs from a repository's original code."""
        return Patch(self._header, log.individual(0).genome, one).text(whole=True) if one.genome else ""

    def gain(self, log: Log) -> dict[str, Any]:
        """The gain and the steps to it, in words."""
        header, count = self._header, self.overview.count
        held_out = reading.held_out_of(log.best(count - 1), header)
        return gain_in_words(self._findings.gain(log, header, count), held_out)

    def ideas(self, log: Log, skip: int, most: int) -> dict[str, Any] | None:
        """The spending and some ideas that failed, in words. None until enough calls have read the log."""
        findings, header, count = self._findings, self._header, self.overview.count
        if not findings.read(log, header, count, _STRIDE):
            return None
        spending = findings.gain(log, header, count) | findings.spending(log)
        failed = [failed_in_words(step) for step in islice(findings.failed_ideas(log, skip), most)]
        return spending_in_words(spending) | {"failed": failed, "count": spending["failed_ideas"]}

    def moment(self, log: Log, step: int | None) -> Moment:
        count = self._count_after(step)
        elites = {one.id: one for one in self._archive_after(log, step)}
        return Moment(step, count, log.best(count - 1), elites)

    def layout(self, log: Log, view: View, step: int | None) -> Layout:
        latest = self._archive(log)
        return of_archive(latest if step is None else self._archive_after(log, step), view, latest)

    def history(self, log: Log) -> list[tuple[Progress, Spend]]:
        last, steps = self.overview.count - 1, self.overview.step
        ids = [*range(last - steps, last, 1 + steps // CURVE_POINTS), last]
        return [(log.progress(id), log.spend(id)) for id in ids]

    def tallies(self, log: Log) -> Mapping[tuple[str, str | None], Tally]:
        tallies = log.tallies()
        return tallies if self.overview.has_map else reading.of_a_pipeline(tallies)

    def individuals(self, log: Log, start: int, stop: int) -> Iterable[Individual]:
        return log.individuals(min(stop, self.overview.count), start=start)

    def artist(self, log: Log) -> Artist | None:
        if logged := logged_artist(log):
            return logged
        if self._artist is None and (domain := reading.domain_of(self._header)):
            self._artist = domain.artist()
        return self._artist or (TextArtist() if self._header.identity.language == "text" else None)

    def large_picture(self, log: Log, id: int | None) -> Callable[[], str] | None:
        one = reading.goal_of(self._header) if id is None else log.find(id)
        artist = self.artist(log)
        if not one or not artist or type(artist) is TextArtist or not has_picture(artist, one):
            return None
        return partial(artist.svg, one)

    def check(self, log: Log, command: Command) -> None:
        check_model(command, has_model=self._header.has_model, can_cross=self._header.can_cross)
        command.named(log.find)

    def children(self, logged_commands: Sequence[LoggedCommand]) -> dict[str, int]:
        return {
            logged_command.name: logged_command.at
            for logged_command in logged_commands
            if logged_command.makes_child
        }

    def _count_after(self, step: int | None) -> int:
        now = self.overview
        return now.count if step is None else now.count - max(0, now.step - step)

    def _archive_after(self, log: Log, step: int | None) -> EliteMap:
        if (count := self._count_after(step)) == self.overview.count:
            return self._archive(log)
        if not self._earlier or self._earlier[0] != count:  # the map and the panel ask for the same
            self._earlier = count, reading.archive_after(count, self._header, log)
        return self._earlier[1]

    def _archive(self, log: Log) -> EliteMap:
        count = self.overview.count
        if self._latest and self._latest[0] and count - self._latest[0] < SNAPSHOT_EVERY:
            start, archive = self._latest
            reading.add_logged(archive, log, start, count)
        else:
            archive = reading.archive_after(count, self._header, log)
        self._latest = count, archive
        return archive


def _held_out_totals(scores: Mapping[str, Any], *, seeds: int) -> dict[str, float | None]:
    seed = seed_name(scores["seed_id"], seeds)
    mark = ", unverified" * bool(scores["unverified"])
    return {f"Held out: {seed}": scores["seed"], f"Held out: the best{mark}": scores["best"]}
