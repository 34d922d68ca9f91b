"""What the live page reads from a run of POET."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ulmus.core.commands import PERSON, Command, LoggedCommand
from ulmus.core.records import Individual, Measure, Progress, Spend, Tally
from ulmus.core.task import Artist
from ulmus.llm_poet import achievement, reading
from ulmus.llm_poet.films import as_svg
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import PoetState, Round
from ulmus.llm_poet.settings import PoetHeader, PoetSettings
from ulmus.llm_poet.steering import parents_of
from ulmus.report.drawing import has_picture
from ulmus.report.layout import Layout, View, lay_out
from ulmus.run.header import parsed
from ulmus.run.view import CURVE_POINTS, Moment, Overview

_BINS = 8


class PoetView:
    """The `RunView` of POET. Its map places admitted environments by measures, birth and score."""

    overview: Overview
    _result: str
    _parts: dict[str, set[str]]
    _settings: PoetSettings

    def __init__(self) -> None:
        self.state = PoetState()
        self._rounds: list[Round] = []
        self._history: list[tuple[Progress, Spend]] = []
        self._body = ""

    def catch_up(self, log: PoetLog, header: str) -> None:
        state, news = self.state, log.rounds(self.state.iteration)
        if header == self._body and not news:
            return
        stored = parsed(PoetHeader, header, log.folder)
        self._settings = settings = stored.settings
        self._body = header
        for one in news:
            state.add(one)
            self._rounds.append(one)
            if one is news[-1] or one.iteration % (1 + settings.iterations // CURVE_POINTS) == 0:
                self._history.append(
                    (reading.progress_of(state), Spend(one.seconds, one.tokens, one.dollars))
                )
        progress, spend = self._history[-1] if self._history else (Progress(), Spend())
        best = reading.best_of(elites := _placed(state))
        solved, self._result = achievement.solved(state, settings), achievement.in_words(state, settings)
        self._parts = {"learner": {f"{stored.own.get('learner')} {settings.gymnasium} {settings.robot}"}}
        self.overview = Overview(
            task="poet",
            built_in=not stored.own,
            unit="iterations",
            step=state.iteration,
            budget=settings.iterations,
            finished=state.iteration >= settings.iterations,
            count=len(state.environments),
            progress=progress,
            spend=spend,
            best=best.id if best else None,
            ended_by=stored.ended_by,
            measures={name: _around(elites, name) for name in (elites[0].measures if elites else ())},
            suffix=".rows" if settings.on_terrains else ".json" if settings.gymnasium else ".txt",
            can_instruct=settings.follows_words,
            can_cross=settings.on_terrains,
            totals={
                "New and solved": len(solved),
                "ANNECS": state.annecs(settings.criterion[1]),
                "Transfers": len(state.transfers),
            },
        )

    def settings(self, log: PoetLog) -> dict[str, Any]:
        return reading.settings_of(self._settings, {model for _, model in log.tallies() if model})

    def task_parts(self, log: PoetLog) -> dict[str, set[str]]:
        return self._parts

    def result(self, log: PoetLog) -> str:
        return self._result

    def moment(self, log: PoetLog, step: int | None) -> Moment:
        elites = reading.admitted(state := self._state_after(step))
        by_id, solved = {one.id: one for one in elites}, achievement.solved(state, self._settings)
        return Moment(
            None if step is None else state.iteration,
            len(state.environments),
            reading.best_of(elites),
            by_id,
            solved,
        )

    def layout(self, log: PoetLog, view: View, step: int | None) -> Layout:
        elites = _placed(self._state_after(step))
        title = f"The seeds and the admitted children: {len(elites):,} in all"
        return lay_out(elites, self.overview.measures, view, "points", title, _placed(self.state))

    def history(self, log: PoetLog) -> list[tuple[Progress, Spend]]:
        return self._history[:: -1 - len(self._history) // CURVE_POINTS][::-1]

    def tallies(self, log: PoetLog) -> Mapping[tuple[str, str | None], Tally]:
        """Add the children to the log's tallies of calls. A record is a score above every earlier child."""
        tallies, record = log.tallies(), -math.inf
        for child in (one for one in self.individuals(log, 0, self.overview.count) if one.parents):
            old = tallies.get(key := (child.operator, child.model), Tally())
            is_record = child.fitness is not None and child.fitness > record
            record = child.fitness if child.fitness is not None and is_record else record
            counts = old.children + 1, old.valid + child.ok, old.elites + child.ok, old.records + is_record
            tallies[key] = Tally(*counts, *list(vars(old).values())[len(counts) :])
        return tallies

    def individuals(self, log: PoetLog, start: int, stop: int) -> Iterable[Individual]:
        return (reading.scored(self.state, id) for id in range(start, min(stop, self.overview.count)))

    def artist(self, log: PoetLog) -> Artist | None:
        return reading.artist_of(self._settings, log)

    def large_picture(self, log: PoetLog, id: int | None) -> Callable[[], str] | None:
        if id is None or id >= self.overview.count:
            return None
        if film := reading.filming(self._settings, log, self.state, id):
            return lambda: as_svg(film())
        one, artist = self.state.environments[id], self.artist(log)
        is_drawn = one.measures if self._settings.on_terrains else has_picture(artist, one)
        return partial(artist.svg, one) if artist and is_drawn else None

    def check(self, log: PoetLog, command: Command) -> None:
        parents_of(command, self._settings, self.state)

    def children(self, logged_commands: Sequence[LoggedCommand]) -> dict[str, int]:
        births = sorted((one for one in logged_commands if one.makes_child), key=lambda one: one.at)
        ids = (one.id for one in self.state.environments if one.operator == PERSON)
        return dict(zip((logged_command.name for logged_command in births), ids, strict=False))

    def _state_after(self, step: int | None) -> PoetState:
        if step is None:
            return self.state
        return PoetState([one for one in self._rounds if one.iteration <= step] or self._rounds[:1])


def _placed(state: PoetState) -> list[Individual]:
    return [
        replace(one, measures={"score": one.fitness or 0.0, "born": one.data["born"], **one.measures})
        for one in reading.admitted(state)
    ]


def _around(elites: Sequence[Individual], name: str) -> Measure:
    values = [one.measures[name] for one in elites]
    margin = (max(values) - min(values)) / _BINS or 1.0
    return Measure(min(values) - margin, max(values) + margin, _BINS)
