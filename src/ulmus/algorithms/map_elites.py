"""MAP-Elites (Mouret and Clune 2015; OpenELM section 3), with many children in flight at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ulmus.algorithms.population import Population
from ulmus.core.records import Individual
from ulmus.core.seeding import stream
from ulmus.edits.likeness import likeness
from ulmus.operators.variation import Variation
from ulmus.runs.jobs import Jobs, Proposal, Waits
from ulmus.runs.ledger import Ledger
from ulmus.runs.window import Cohort, Window

_BROOD = 4  # jobs of a cohort that share a parent, which the model then reads only once
_RIVALS = 32  # how many of an island's best a child is compared with, besides its parent


@dataclass(frozen=True)
class MapElites:
    population: Population  # empty: the ledger fills it
    seeds: Sequence[Individual]
    variation: Variation
    window: Window
    seed: int
    initial: int  # how many children come from the seeds, before parents come from the map
    similarity: float | None = None  # from which a model's child is a near-duplicate

    def run(self, ledger: Ledger, jobs: Jobs, budget: int, target: float | None) -> Waits[None]:
        """A cap or the target starts no more jobs. Those that have started are finished."""
        first = len(self.seeds)  # the id of job 0
        cohort = self.window.cohort(ledger.logged - first)
        while cohort.start < budget:
            yield from ledger.commit_until(first + cohort.sees)
            if target is not None and self.population.archive.reaches(target):
                break
            proposals = {first + job: self.propose(job, cohort) for job in range(cohort.start, cohort.stop)}
            if not (yield from jobs.start(proposals)):
                break
            cohort = self.window.cohort(cohort.stop)
        yield from ledger.commit_until(first + min(budget, cohort.start))

    def propose(self, job: int, cohort: Cohort) -> Proposal:
        population = self.population
        rng = stream(self.seed, max(cohort.start, job - job % _BROOD), "parent")
        island = rng.randrange(len(population.islands)) if population.islands else 0
        if job < self.initial:
            parent = rng.choice([seed for seed in self.seeds if seed.ok])
        else:
            parent = population.parent(island, rng)
        arm = population.bandit.choose(stream(self.seed, job, "operator"))
        kin = population.kin(parent, island, rng)
        child = self.variation.vary(arm, kin, stream(self.seed, job, "variation"))
        twin = None
        if self.similarity and arm.model:  # a control makes small changes on purpose
            twin = partial(self._twin, [parent, *population.island(island).ranked[:_RIVALS]])
        return Proposal(child, arm.operator, (parent.id,), arm.model, island, arm.hosted, twin)

    def _twin(self, rivals: Sequence[Individual], genome: str) -> str | None:
        assert self.similarity is not None
        for rival in rivals:
            if likeness(genome, rival.genome, self.variation.brief.language) >= self.similarity:
                return f"nearly the same as individual {rival.id}"
        return None
