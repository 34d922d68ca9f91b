"""What each job of MAP-Elites is to do: which parents it takes, and how it varies them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from ulmus.core.commands import FAVOURED_SHARE, PERSON, LoggedCommand, Preferences, Steering
from ulmus.core.operator import Parents
from ulmus.core.records import Individual
from ulmus.core.seeding import stream
from ulmus.edits.likeness import likeness
from ulmus.elites import mating
from ulmus.elites.arm_history import ArmHistory
from ulmus.elites.population import Population
from ulmus.elites.settings import Settings
from ulmus.elites.window import Cohort
from ulmus.operators.for_commands import arm_for
from ulmus.operators.variation import Arm, Variation
from ulmus.run.jobs import Proposal

_SIBLINGS = 4  # jobs of a cohort that share a parent, which the model then reads only once
_RIVALS = 32  # how many of an island's best a child is compared with, besides its parent


@dataclass(frozen=True)
class Breeder:
    """Proposes each job: it selects the parents, chooses an operator and a model, and starts them."""

    population: Population  # empty: the ledger fills it
    seeds: Sequence[Individual]
    variation: Variation
    arm_history: ArmHistory
    steering: Steering
    settings: Settings
    initial: int  # how many children come from the seeds, before parents come from the map

    def propose(self, job: int, cohort: Cohort) -> Proposal:
        population, variation, id = self.population, self.variation, len(self.seeds) + job
        arm_set, arms = self.arm_history.of(id)
        if id in self.steering.commanded:
            return self._commanded(self.steering.commanded[id][0], arms, job, cohort)
        rng = stream(self.settings.seed, max(cohort.start, job - job % _SIBLINGS), "parent")
        island = rng.randrange(len(population.islands)) if population.islands else 0
        arm = self._arm(job, arms)
        parent, *_ = parents = self._parents(job, island, arm, self.steering.preferences(id), rng)
        instruction, rewording = variation.instruct(
            arm, parent, stream(self.settings.seed, job, "instruction")
        )
        top, diverse, failure = population.inspirations(parent, island, rng)
        rng = stream(self.settings.seed, job, "variation")
        child = variation.vary(
            arm, parents, rng, instruction=instruction, top=top, diverse=diverse, failure=failure
        )
        too_like = None
        if self.settings.similarity and arm.model:  # a control makes small changes on purpose
            too_like = partial(self._too_like, [parent, *population.island(island).ranked[:_RIVALS]])
        ids = tuple(one.id for one in parents)
        adapter = self._adapter(arm, cohort)
        proposal = Proposal(child, arm.operator, ids, arm.model, island, arm.hosted, too_like, instruction)
        return replace(proposal, rewording=rewording, adapter=adapter, arm_set=arm_set)

    def _arm(self, job: int, arms: Sequence[Arm]) -> Arm:
        """Choose a job's operator and model. A task may have arms of its own for the initial children."""
        rng = stream(self.settings.seed, job, "operator")
        if job < self.initial and (founding := [arm for arm in arms if arm.founding]):
            return rng.choices(founding, [arm.weight for arm in founding])[0]
        return self.population.bandit.choose([arm for arm in arms if not arm.founding], rng)

    def _commanded(
        self, logged_command: LoggedCommand, arms: Sequence[Arm], job: int, cohort: Cohort
    ) -> Proposal:
        """The job that carries out a command. The model sees no other elites, so it heeds the person."""
        command, parent = logged_command.command, logged_command.parents[0]
        if command.kind == "edit":
            return Proposal(
                self.variation.edited(command.genome, parent), PERSON, command.parents, None, parent.island
            )
        arm = arm_for(command, arms, self.variation.task)
        rng = stream(self.settings.seed, job, "variation")
        child = self.variation.vary(arm, logged_command.parents, rng, instruction=command.instruction)
        proposal = Proposal(child, PERSON, command.parents, arm.model, parent.island, alone=True)
        return replace(proposal, instruction=command.instruction, adapter=self._adapter(arm, cohort))

    def _adapter(self, arm: Arm, cohort: Cohort) -> int:
        every = self.settings.learn_every
        return cohort.sees // every if every and arm.embedded else 0

    def _parents(self, job: int, island: int, arm: Arm, preferences: Preferences, rng: Random) -> Parents:
        archive, settings = self.population.island(island), self.settings
        among = (
            [seed for seed in self.seeds if seed.ok] if job < self.initial else self.population.elites(island)
        )
        if preferences.banned:  # a run cannot go on with no parent at all
            among = (
                _without(preferences.banned, mating.pool(among, rng))
                or _without(preferences.banned, archive.ranked)
                or among
            )
        drawn: Sequence[Individual] = ()  # the further parents, if a user's rule gives several
        if preferences.favoured and rng.random() < FAVOURED_SHARE:
            parent = rng.choice(preferences.favoured)
        elif arm.crosses and settings.mating == "fitness" and not self.population.has_own_rule:
            parent = archive.proportional(mating.pool(among, rng), rng)
        elif job < self.initial:
            parent = rng.choice(among)
        else:
            parent, *drawn = self.population.parents(island, rng)
        if parent.id in preferences.banned:
            parent = rng.choice(among)
        if not arm.crosses:
            return (parent,)
        count = settings.parents if arm.operator == "crossover" else arm.parents
        chosen = (parent, *_without(preferences.banned, drawn))[:count]  # a user's rule may draw several
        others = _without(frozenset(one.id for one in chosen), mating.pool(among, rng)) if drawn else among
        return *chosen, *mating.mates(parent, others, count - len(chosen), settings.mating, archive, rng)

    def _too_like(self, rivals: Sequence[Individual], genome: str) -> str | None:
        limit = self.settings.similarity
        assert limit is not None
        for rival in rivals:
            if likeness(genome, rival.genome, self.variation.task.brief.language) >= limit:
                return f"nearly the same as individual {rival.id}"
        return None


def _without(ids: frozenset[int], individuals: Sequence[Individual]) -> list[Individual]:
    return [one for one in individuals if one.id not in ids]
