"""One sitting of a run, new or resumed: from the settings that were given to the last committed child."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ulmus import models
from ulmus.algorithms.map_elites import MapElites
from ulmus.api.header import Header, Identity, read_header
from ulmus.api.scoring import with_measures
from ulmus.api.settings import CHANGEABLE, Settings, validate
from ulmus.api.tasks import Source, check_names
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Model
from ulmus.core.records import Evaluation, Individual, Measure, Progress, Status
from ulmus.core.seeding import digest
from ulmus.edits.python import parse
from ulmus.operators import CONTROLS
from ulmus.operators.variation import Arm, Variation, choose_arms
from ulmus.runs import ledger
from ulmus.runs.folder import claim
from ulmus.runs.jobs import Jobs, Proposal, Waits
from ulmus.runs.log import Log
from ulmus.runs.window import Window


class Session:
    def __init__(
        self,
        source: Source,
        given: Mapping[str, Any],
        log: Log,
        ready: Mapping[str, Model],
        arms: tuple[Arm, ...],
    ) -> None:
        self.log = log
        self.models = dict(ready)
        stored = read_header(log) if len(log) else None  # until its seeds are in, a run may still change
        options = validate(source.options, {**(stored.options if stored else {}), **given})
        self.task = source.build(options)
        self.header = Header(
            name=source.name,
            domain=source.domain,
            options=options.model_dump() if source.domain else {},
            identity=Identity.of(self.task),
            settings=validate(Settings, given),
            arms=arms,
        )
        if stored:
            self.header = stored.resumed(self.header, given, log.folder)
            if self.settings.budget < log.progress(len(log) - 1).evaluated:  # nothing is ever taken away
                self.header = stored
        if self.header != stored:
            log.add_header(self.header.model_dump_json())
        settings, task = self.settings, self.task
        salt = digest(task.fingerprint, task.brief.language, self.header.options, settings.seed)
        self.jobs = Jobs(log, salt=salt, noisy=task.noisy, stop=len(task.seeds) + settings.budget)

    @property
    def settings(self) -> Settings:
        return self.header.settings

    @property
    def finished(self) -> bool:
        return len(self.log) >= len(self.task.seeds) + self.settings.budget

    def placeable(self, evaluation: Evaluation) -> Evaluation:
        return with_measures(evaluation, self.settings.measures or ())

    def steps(
        self, watch: Callable[[Individual, Progress], None], tell: Callable[[str], None]
    ) -> Waits[None]:
        if not len(self.log):
            tell("Scoring the seeds")
            seeds = yield from self._score_seeds()
            self._begin(seeds, tell)
        if self.finished:
            return
        header, settings = self.header, self.settings
        assert header.window is not None
        self._load([arm.model for arm in header.arms if arm.model], tell)
        seeds = list(self.log.individuals(len(self.task.seeds)))
        algorithm = MapElites(
            header.empty_archive(), seeds, self._variation(), header.window, settings.seed, settings.initial
        )
        tell("Evolving with " + ", ".join(dict.fromkeys(arm.operator for arm in header.arms)))
        yield from algorithm.run(self.log, self.jobs, settings.budget, watch)

    def _score_seeds(self) -> Waits[list[Individual]]:
        self.jobs.start({id: Proposal(genome) for id, genome in enumerate(self.task.seeds)})
        seeds = []
        for id in range(len(self.task.seeds)):
            seeds.append(seed := (yield from self.jobs.result(id)))
            if not seed.ok:
                remedy = "Raise --timeout" if seed.status == Status.TIMEOUT else "Mend the seed or the scorer"
                if self.task.brief.language == "python" and not parse(seed.genome):
                    remedy = 'The seed is not valid Python: mend it, or set language="text"'
                raise UlmusError(
                    f"Seed {id} failed ({seed.status}): {seed.feedback}. {remedy}, and run again."
                )
        return seeds

    def _begin(self, seeds: Sequence[Individual], tell: Callable[[str], None]) -> None:
        """Settle what was left open, and fix it in the log together with the seeds."""
        settings = self.settings
        measures = settings.measures
        if measures is None:
            measures = dict(self.task.measures) or _measures_around(seeds)
        for seed in seeds:
            if missing := measures.keys() - seed.measures.keys():
                raise UsageError(
                    f"The score of seed {seed.id} has no measure {min(missing)!r}. "
                    "Return it in Score(measures=...), or take it out of the setting measures."
                )
        needs_model = not settings.operator or not set(settings.operator) <= CONTROLS.keys()
        names = settings.model or ((models.DEFAULT,) if needs_model else ())
        used = self._load(names if needs_model else (), tell)
        arms = self.header.arms or choose_arms(settings.operator, used, self.task.brief)
        settled = {
            "model": names,
            "operator": settings.operator or tuple(dict.fromkeys(arm.operator for arm in arms)),
            "measures": measures,
            "offset": _offset_below(seeds, self.task.brief.minimize)
            if settings.offset is None
            else settings.offset,
        }
        window = Window(settings.window, batch=max((model.batch for model in used.values()), default=1))
        self.header = self.header.model_copy(
            update={"settings": settings.model_copy(update=settled), "arms": arms, "window": window}
        )
        self._variation().rehearse(seeds, used)
        ledger.begin(self.log, self.header.model_dump_json(), seeds, self.header.empty_archive())

    def _load(self, names: Sequence[str], tell: Callable[[str], None]) -> dict[str, Model]:
        for name in names:
            if name not in self.models:
                tell(f"Loading {name}")
                self.models[name] = models.load_model(name)
        return {name: self.models[name] for name in names}

    def _variation(self) -> Variation:
        return Variation(
            self.header.arms, self.task.brief, self.settings.temperature, self.settings.max_tokens
        )


@contextlib.contextmanager
def open_session(
    source: Source, out: Path | None, settings: Mapping[str, Any], arms: tuple[Arm, ...] = ()
) -> Iterator[Session]:
    """With no `out`, the folder is named after the task and its settings, so the same call resumes."""
    given = {**source.given, **{name: value for name, value in settings.items() if value is not None}}
    ready: dict[str, Model] = {}
    if "model" in given:
        listed = given["model"] if isinstance(given["model"], list | tuple) else [given["model"]]
        ready = {model.name: model for model in listed if hasattr(model, "generate")}
        given["model"] = [getattr(model, "name", model) for model in listed]
    check_names(source, given)
    checked = validate(Settings, given)
    for spec in checked.model:
        if spec not in ready:
            models.check_spec(spec)
    if out is None:
        options = validate(source.options, given)
        decisive = Identity.of(source.build(options)), options, checked
        label = digest([part.model_dump(mode="json", exclude=set(CHANGEABLE)) for part in decisive])
        out = Path("runs", f"{source.name}-{label[:8]}")
    with claim(out) as log:
        yield Session(source, given, log, ready, arms)


def _measures_around(seeds: Sequence[Individual]) -> dict[str, Measure]:
    """For measures that were given no range: from zero to twice the farthest seed, on each side."""
    measures = {}
    for name in seeds[0].measures:
        values = [2 * seed.measures.get(name, 0.0) for seed in seeds]
        low, high = min(0.0, *values), max(0.0, *values)
        measures[name] = Measure(low, high if high > low else 1.0)
    return validate(Settings, {"measures": measures}).measures or {}


def _offset_below(seeds: Sequence[Individual], minimize: bool) -> float:
    """Zero if no seed is worse than that, or else twice the worst seed's fitness."""
    return (max if minimize else min)(0.0, *(2 * (seed.fitness or 0.0) for seed in seeds))
