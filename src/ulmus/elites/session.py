"""One sitting of a run, new or resumed: from the settings that were given to the last committed child."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ulmus import models
from ulmus.cluster.task_bundle import WHAT_A_NODE_HAS, TaskBundle
from ulmus.core.errors import Announce, UlmusError, UsageError, Warn
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Individual, Progress, Spend, Status
from ulmus.core.secrets import masked
from ulmus.core.seeding import digest
from ulmus.edits.python import parse
from ulmus.elites import archives, changing_models, earlier_import, held_out, measures
from ulmus.elites.bandit import Bandit
from ulmus.elites.best import save_best
from ulmus.elites.breeder import Breeder
from ulmus.elites.confirmer import Confirmer
from ulmus.elites.confirming import Replayed, confirm_afresh, confirmer_of
from ulmus.elites.folder_models import following_the_folder
from ulmus.elites.futility import Futility
from ulmus.elites.header import Header, Identity, read_header
from ulmus.elites.inheritance import inherited
from ulmus.elites.learning import teach
from ulmus.elites.map_elites import map_elites
from ulmus.elites.origin import stored_origin
from ulmus.elites.population import Breeding, Population
from ulmus.elites.recheck import changed_task, recheck
from ulmus.elites.replay import Original
from ulmus.elites.settings import UNLIMITED, Settings
from ulmus.elites.steering import Horizon
from ulmus.models.spec import ModelSpec
from ulmus.operators.variation import Variation, choose_arms
from ulmus.run import ledger
from ulmus.run.calling import Caller
from ulmus.run.folder import with_watchers
from ulmus.run.header import is_poet
from ulmus.run.jobs import Jobs, Proposal, Trial, Waits
from ulmus.run.log import Entry, Log
from ulmus.run.model_pool import ModelPool
from ulmus.run.settings import Caps, validate
from ulmus.run.spending import Spending
from ulmus.run.window import Window
from ulmus.tasks.cluster_evaluator import bundle_task
from ulmus.tasks.fingerprint import fingerprint
from ulmus.tasks.inputs import Inputs
from ulmus.tasks.settings import OWN_LIMITS
from ulmus.tasks.source import TaskSource
from ulmus.tasks.task_secrets import check_for_secrets


class Session:
    """`given` are the user's settings, over those of the task's own files."""

    def __init__(
        self,
        source: TaskSource,
        given: Mapping[str, Any],
        log: Log,
        pool: ModelPool,
        warn: Warn,
        original: Original | None,
    ) -> None:
        self.source, self.log, self.pool, self.cluster = source, log, pool, pool.cluster
        self._given, self.warn, self._original = given, warn, original
        fixed = len(log) or is_poet(log.header() or "")  # until its seeds are in, a run may still change
        stored = read_header(log) if fixed else None
        settings = source.under(given)
        caps = validate(Settings, {cap: given.get(cap) for cap in Caps.model_fields})
        if any(getattr(caps, cap) is not None for cap in Caps.model_fields):
            settings["budget"] = (given if source.domain else settings).get("budget", UNLIMITED)
        options = source.chosen({**source.storable(stored.options if stored else {}), **settings})
        self.task = task = source.build(options)
        check_for_secrets(task, source.dumped(options), warn)
        is_told = not task.score and not source.evaluator
        is_observed = not source.domain and not is_told
        settings = {**OWN_LIMITS, **settings} if is_observed else settings
        self.inputs = self._held_to_inputs() if is_observed else None
        self._held_out_code = fingerprint(task.held_out)
        self.header = Header(
            name=source.name,
            domain=source.domain,
            options=source.dumped(options),
            identity=Identity.of(task),
            settings=validate(Settings, settings),
            defaults={name: digest(value) for name, value in _plain(source.given).items()}
            | (earlier_import.TRANSLATION if source.folder else {}),
            config=source.config,
            keyless_scorer=task.keyless_fingerprint,
            salt=original.header.salt if original else "",
            judge_salt=original.header.salt_of_judge if original else None,
            former=original.header.former if original else (),
            unverified=original.header.unverified if original else "",
            origin=stored_origin(source.origin, log.folder),
            suffix=task.suffix,
            filename=task.brief.filename,
            goal=task.goal,
        )
        self._inherited: Sequence[str] = ()
        if stored:
            self._resume(stored)
        else:
            self._inherit()
        if self.header != stored:
            log.add_header(self.header.model_dump_json())
        self._born = time.monotonic() - max(self.header.seconds, log.spend(len(log) - 1).seconds)
        self.first = len(task.seeds) + self.header.inherited  # the id of the first child
        script = original.log.logged_commands() if original else None
        self.horizon = Horizon(self, script, driven=is_told)
        self.commands = self.horizon.commands
        if len(log):
            self.commands.listen(len(log))
        self.open_books()
        is_unconfirmed = self._confirmer() and not log.confirmation()
        self.owes_check = bool(len(log) and not original and (self.inputs or is_unconfirmed))
        if self.inputs and not self.owes_check:
            self.inputs.accept()

    def open_books(self) -> None:
        """A spending and jobs with nothing in flight."""
        now, task = self.settings, self.task
        self.spending = Spending(self.log, tokens=now.budget_tokens, dollars=now.budget_dollars)
        scorer, decisive = (
            self.header.salt or self.header.identity.scorer,
            self.source.decisive(self.header.options),
        )
        self.jobs = Jobs(
            Caller(self.log, self.spending, with_watchers(self.warn, self.log.location)),
            self.pool.loaded,
            salt=digest(scorer, task.brief.language, decisive, now.seed, self.header.salt_of_judge),
            noisy=task.noisy,
            children=range(self.first, self.horizon.stop()),
        )

    @property
    def settings(self) -> Settings:
        return self.header.settings

    @cached_property
    def bundle(self) -> TaskBundle:
        """The task for a cluster's nodes. Its files are read once, so a later edit does not reach them."""
        assert self.cluster is not None
        return bundle_task(self.cluster, self.source, self.task, self.settings)

    @property
    def finished(self) -> bool:
        return len(self.log) >= self.first + self.settings.budget

    @property
    def owes_held_out(self) -> bool:
        return bool(self.task.held_out) and held_out.is_stale(self.header.held_out, self.log, self._checker)

    @property
    def _checker(self) -> str:
        """The fingerprint of the held-out scorer, with those of its files that have changed."""
        changed = self.inputs.held_out_hashes() if self.inputs else []
        return digest(self._held_out_code, changed) if changed else self._held_out_code

    def age(self) -> float:
        """Seconds, over all the run's sittings."""
        return time.monotonic() - self._born

    def spend(self) -> Spend:
        return Spend(self.age(), round(self.spending.spent.tokens), self.spending.spent.dollars)

    def carries_on(self, announce: Announce) -> bool:
        """Whether a person's orders call for more steps. It waits for as long as the run is paused."""
        if self.header.ended_by not in (None, "target"):
            return False
        self._born += self.horizon.wait(announce)
        self.open_books()
        return self.horizon.has_work()

    def placed(self, evaluation: Evaluation, trial: Trial) -> Evaluation:
        """A seed keeps only its scorer's own measures for now, since those settle the map."""
        if trial.held_out:
            return evaluation
        placed = measures.placed(evaluation, trial.genome, self.task, self.settings.measures or ())
        placed = (
            placed if trial.is_seed else measures.shaped(placed, self.header.embedding, self.header.cases)
        )
        return evaluation if trial.is_seed and placed.ok else placed

    def prepare(self, announce: Announce, *, asking: bool = True) -> Waits[None]:
        """Score the seeds, and settle what was left open. Nothing is fixed in the log unless all is well."""
        wants_children = not self.finished and self.settings.budget > 0
        yield from self.check_best()
        if wants_children and not self.pool.loaded:
            try:
                self._load_models(announce, asking)
            except UlmusError as error:
                if asking or not self.source.folder or self._given.get("model"):
                    raise
                self.warn(str(error))  # a dry run scores a folder's seed, whatever its models lack
                self.pool.loaded.clear()
        if len(self.log):
            seeds, before = list(self.log.individuals(self.first)), self.header
        else:
            announce("Scoring the seeds")
            seeds, before = self._map((yield from self._score_seeds())), None
        if wants_children and not self.header.arms:
            self._plan(seeds, announce)
        if before is None:
            archive = archives.maker(self.header, self.log, seeds)()
            if confirmer := self._confirmer():
                seeds = yield from confirmer.begin(seeds)
            header, confirmed = self.header.model_dump_json(), confirmer.state if confirmer else None
            ledger.begin(self.log, header, seeds, archive, self.spend(), confirmed)
        elif self.header != before:
            self.log.add_header(self.header.model_dump_json())

    def check_best(self) -> Waits[None]:
        """Once in a sitting that resumes: that today's scorer agrees with the log, and the best is real."""
        if not self.owes_check:
            return
        # A folder's best from format 1 may have cheated, so its seed shows whether the evaluator is the same.
        is_old = bool(self.header.unverified or not self.header.identity.scorer)
        witness = self.log.individual(0) if is_old else self.log.best()
        assert witness is not None
        again = self.inputs and (yield from recheck(self.log, self.jobs, self.inputs, witness))
        if self.inputs:
            self.inputs.accept()
        if not again or not self.log.confirmation():
            yield from confirm_afresh(self.log, self.jobs, self.header, self.first)
        if is_old:
            best = self.log.best() or witness
            unverified = (yield from self.jobs.recheck(best)).unverified
            self.record(identity=Identity.of(self.task), unverified=unverified)
        self.owes_check = False

    def breeder(self) -> Breeder:
        header, settings = self.header, self.settings
        breeding = Breeding(**{field.name: getattr(settings, field.name) for field in fields(Breeding)})
        bandit = Bandit([arm for arm in header.lineups.arms if not arm.founding], learns=settings.bandit)
        population = Population(archives.maker(header, self.log), breeding, bandit)
        seeds = list(self.log.individuals(self.first))
        initial = 0 if header.inherited else settings.initial
        return Breeder(
            population,
            seeds,
            self._variation(),
            header.lineups,
            self.commands.steering,
            settings.seed,
            initial,
            settings.similarity,
            settings.learn_every,
        )

    def steps(self, watch: Callable[[Individual, Progress], None], announce: Announce) -> Waits[None]:
        yield from self.prepare(announce)
        self.keep_best()
        if not self.horizon.has_work():
            return
        if self.task.held_out and self.spending.caps and self.header.set_aside is None:
            price = yield from held_out.price(self.log, self.jobs, self.spending, self._checker)
            self.record(set_aside=price)
        self.spending.set_aside = Cost(**self.header.set_aside or {})
        yield from self._evolve(watch, announce)

    def overdue_steps(self, watch: Callable[[Individual, Progress], None]) -> Waits[None]:
        """When the time is up: commit the children that only wait to be measured again."""
        for _ in self._evolve(watch, lambda activity: None):
            if not self.jobs.keep_only_repeats():
                break
            yield
        self.log.flush()

    def last_steps(self, announce: Announce) -> Waits[None]:
        """The held-out scores. They are driven apart from the other steps, which a cap may cut short."""
        announce("Scoring the first seed and the best on what was held out")
        self.record(held_out=(yield from held_out.check(self.log, self.jobs, self._checker)))

    def record(self, **facts: object) -> None:
        self.header = self.header.model_copy(update=facts)
        self.log.add_header(self.header.model_dump_json())

    def _evolve(self, watch: Callable[[Individual, Progress], None], announce: Announce) -> Waits[None]:
        breeder, settings, window = self.breeder(), self.settings, self.header.window
        assert window is not None
        saved, held, reached, gave_up = None, self.horizon.held, False, False
        futility = Futility(self.log, self.pool.loaded)
        sign = -1 if self.header.identity.minimize else 1

        def goes_on(id: int) -> bool:
            nonlocal reached, gave_up
            if gave_up := bool(futility.verdict) and not settings.skip_failing:
                return False
            best, target = writer.progress.best, settings.target
            reached = not held and best is not None and target is not None and sign * best >= sign * target
            if not held and not reached:
                self.commands.listen(id)
            return held or not (reached or self.commands.paused)

        def committed(entry: Entry) -> None:
            nonlocal saved
            if entry.best is not None and entry.best != saved:
                self.log.flush()
                save_best(self.log.folder, self.log.individual(saved := entry.best), self.task.suffix)
            futility.add(entry.individual)
            watch(entry.individual, entry.progress)

        operators = ", ".join(dict.fromkeys(arm.operator for arm in self.header.arms))
        announce("Carrying out an order" if held else f"Evolving with {operators}")
        writer = ledger.Ledger(
            self.log, self.jobs, breeder.population, self._confirmer(), committed, self.spend
        )
        yield from map_elites(breeder, window, self.jobs, writer, len(self.jobs.children), goes_on)
        self.log.flush()
        if gave_up:
            raise UlmusError(
                f"Stopped, since nothing is usable. {futility.verdict}. Finished work is saved. The run can "
                "go on with other models or sampling, and --skip-failing turns this check off. Any other "
                "change needs another --out."
            )
        if not self.log.progress(len(self.log) - 1).valid and futility.diagnosis():
            self.warn(f"{futility.diagnosis()}.")
        if not self.finished and self.spending.short:
            self.end_at_cap()
        elif not self.finished and reached:
            self.end("target")

    def keep_best(self) -> None:
        if best := self.log.best():
            save_best(self.log.folder, best, self.task.suffix)

    def end(self, cause: str) -> None:
        """Record the setting that stopped the run short of its budget of children."""
        self.record(ended_by=cause, seconds=self.age())

    def end_at_cap(self) -> None:
        assert self.spending.short is not None
        self.end(f"budget_{self.spending.short[0]}")

    def _confirmer(self) -> Confirmer | Replayed | None:
        """A built-in scorer repeats, but for a hosted judge. A `Search` is asked again only if `noisy`."""
        if self._original:
            return Replayed(self._original.log)
        judge = self.settings.judge
        has_hosted_judge = judge is not None and not judge.name.startswith("hf:")
        may_vary = self.task.noisy or self.inputs or has_hosted_judge
        return confirmer_of(self.log, self.jobs, self.header) if may_vary else None

    def _held_to_inputs(self) -> Inputs:
        """Until the seeds are in, a file may change: they are then scored again."""
        origin = self.source.origin
        inputs = Inputs(self.log, Path.cwd() if not origin else origin if origin.is_dir() else origin.parent)
        if not len(self.log) and inputs.changed():
            inputs.forget()
        if changes := inputs.changed() or inputs.loaded(self.source.loaded):
            raise changed_task(self.log.folder, changes)
        return inputs

    def _resume(self, stored: Header) -> None:
        evaluated = self.log.progress(len(self.log) - 1).evaluated
        childless = not evaluated and not changing_models.has_asked_for_children(self.log)
        given = {*self._given, *(self.source.given.keys() & self.header.options.keys())} - {
            *self.source.files
        }
        wanted = self.header
        if self.source.folder:
            wanted = earlier_import.keeping_models(stored, wanted, self._given, self.warn)
        self.header = stored.resumed(wanted, given, self.log.folder, childless=childless)
        if self.source.folder:
            self.header = following_the_folder(stored, wanted, self.header, self.source, self._given)
        if changing_models.models_differ(stored.settings, self.settings):
            self.header = changing_models.with_models_changed(stored, self.header, given, self.log)
            if not childless:
                self.header = changing_models.with_arms_retired(
                    stored, self.header, given, self.log, self.warn
                )
        if self.settings.budget < evaluated:  # nothing is ever taken away
            self._settle(budget=evaluated)
        elif self.header.raised_from is not None and evaluated < self.settings.budget:
            self.warn(
                f"Orders raised the budget from {self.header.raised_from:,} to {self.settings.budget:,}. "
                "Any other --budget replaces that."
            )
        self.header = self.header.model_copy(update={"ended_by": None})

    def _inherit(self) -> None:
        if original := self._original:
            old = list(original.log.individuals(len(self.task.seeds) + original.header.inherited))
            self._inherited = [seed.genome for seed in old[len(self.task.seeds) :]]
        elif self.settings.start_from:
            self._inherited = inherited(self.settings.start_from, self.task)
        self.header = self.header.model_copy(update={"inherited": len(self._inherited)})

    def _load_models(self, announce: Announce, asking: bool) -> None:
        if self.header.only_controls:
            return
        if not self._given.get("model") and (problem := self.source.model_problem(self.settings)):
            raise UsageError(problem)
        if not self.settings.model:
            self._settle(model=(ModelSpec.model_validate(models.DEFAULT),))
        self.pool.load(self.header.writers, self.settings, announce, here=bool(self.settings.learn_every))
        if (cap := self.settings.budget_dollars) is not None:
            is_the_folders = "budget_dollars" not in self._given and cap == self.source.given.get(
                "budget_dollars"
            )
            self.pool.check_prices(insist=not is_the_folders)
        if self.settings.learn_every and not self._original:
            teach(self.pool.loaded, self.settings, self.log, self.first)
        if asking:
            self.pool.check_keys()

    def _score_seeds(self) -> Waits[list[Individual]]:
        genomes = [*self.task.seeds, *self._inherited]
        yield from self.jobs.start({id: Proposal(genome) for id, genome in enumerate(genomes)})
        seeds = []
        for id in range(len(genomes)):
            seeds.append(seed := (yield from self.jobs.result(id)))
            if not seed.ok and id < len(self.task.seeds):
                remedy = "Raise --timeout" if seed.status == Status.TIMEOUT else "Mend the seed or the scorer"
                if self.task.brief.language == "python" and not parse(seed.genome) and "" in seed.files:
                    remedy = 'The seed is not valid Python: mend it, or set language="text"'
                if seed.node and "NotFoundError" in seed.feedback:
                    remedy = WHAT_A_NODE_HAS
                where = f" on {seed.node}" if seed.node else ""
                raise UlmusError(
                    f"Seed {id} failed{where} ({seed.status}): {seed.feedback}. {remedy}, and run again."
                )
        return seeds

    def _map(self, seeds: Sequence[Individual]) -> list[Individual]:
        """Settle the map, and place the seeds in it."""
        settings, task = self.settings, self.task
        own = seeds[: len(task.seeds)]
        axes = measures.choose_measures(task, settings.measures, own)
        offsets = settings.offset, task.offset, measures.offset_below(own, task.brief.minimize)
        self._settle(
            measures=axes,
            offset=next(offset for offset in offsets if offset is not None),
            judge=settings.judge or self.pool.judge,
            archive=archives.choose(settings, axes, own[0]),
        )
        lengths = {"embedding": len(own[0].embedding), "cases": len(own[0].cases)}
        untold = tuple(name for name in axes if name not in own[0].measures)
        self.header = self.header.model_copy(update={"untold": untold, **lengths})
        seeds = [measures.shaped(measures.placed(seed, seed.genome, task, axes), **lengths) for seed in seeds]
        if odd := next((seed for seed in seeds[: len(own)] if not seed.ok), None):
            raise UsageError(f"Seed {odd.id} cannot enter the map: {odd.feedback}. Mend the scorer.")
        measures.warn_of_ranges(seeds[: len(own)], axes, self.warn)
        if failed := [seed for seed in seeds if not seed.ok]:
            self.warn(
                f"{len(failed)} of the {self.header.inherited} inherited elites fail now, and are left out. "
                f"The first: {failed[0].feedback!a:.200}"
            )
        return seeds

    def _plan(self, seeds: Sequence[Individual], announce: Announce) -> None:
        """Settle which operators and models make children, and in what batches."""
        settings, task = self.settings, self.task
        used = self.pool.load(self.header.writers if self.pool.loaded else (), settings, announce)
        if self._original:
            arms, window = self._original.header.arms, self._original.header.window
        else:
            arms = choose_arms(settings.operator, used, task, settings.rewrite_share)
            batch = max((model.batch for _, model in used), default=1)
            window = self.header.window or Window.up_to(settings.window, batch)
        if settings.learn_every and not any(arm.embedded for arm in arms):
            raise UsageError("Only a model that runs here can learn. Give an hf: model, or no --learn-every.")
        self._variation().rehearse(arms, seeds[: len(task.seeds)], self.pool.loaded)
        small_steps = all(model.small for _, model in used)
        self._settle(
            operator=settings.operator or tuple(dict.fromkeys(arm.operator for arm in arms)),
            selection=archives.selection(self.header, task.selection, small_steps=small_steps),
        )
        chosen = tuple(name for name in ("operator", "selection") if not getattr(settings, name))
        self.header = self.header.model_copy(update={"arms": arms, "window": window, "chosen": chosen})

    def _settle(self, **settings: object) -> None:
        self.header = self.header.model_copy(update={"settings": self.settings.model_copy(update=settings)})

    def _variation(self) -> Variation:
        brief = replace(
            self.task.brief, untold=self.task.brief.untold | {*self.header.untold}, aim=self.settings.aim
        )
        brief = replace(brief, description=masked(brief.description))
        return Variation(replace(self.task, brief=brief), self.settings.max_length, self.settings.adapt)


def _plain(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among what a task's files set, as JSON."""
    return validate(Settings, given).model_dump(
        mode="json", include=given.keys() & Settings.model_fields.keys()
    )
