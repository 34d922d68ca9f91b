"""MAP-Elites (Mouret and Clune 2015; OpenELM section 3), with many children in flight at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ulmus.archives.grid import GridArchive
from ulmus.core.records import Individual, Progress
from ulmus.core.seeding import stream
from ulmus.operators.variation import Variation
from ulmus.runs.jobs import Jobs, Proposal, Waits
from ulmus.runs.ledger import Ledger
from ulmus.runs.log import Log
from ulmus.runs.window import Cohort, Window

_BROOD = 4  # jobs of a cohort that share a parent, which the model then reads only once


@dataclass(frozen=True)
class MapElites:
    archive: GridArchive  # empty: it is filled from the log
    seeds: Sequence[Individual]
    variation: Variation
    window: Window
    seed: int
    initial: int  # how many children come from the seeds, before parents come from the map

    def run(
        self, log: Log, jobs: Jobs, budget: int, watch: Callable[[Individual, Progress], None]
    ) -> Waits[None]:
        first = len(self.seeds)  # the id of job 0
        cohort = self.window.cohort(len(log) - first)
        ledger = Ledger(log, jobs, self.archive, first + cohort.sees, watch)
        while cohort.start < budget:
            yield from ledger.commit_until(first + cohort.sees)
            jobs.start({first + job: self.propose(job, cohort) for job in range(cohort.start, cohort.stop)})
            cohort = self.window.cohort(cohort.stop)
        yield from ledger.commit_until(first + budget)

    def propose(self, job: int, cohort: Cohort) -> Proposal:
        rng = stream(self.seed, max(cohort.start, job - job % _BROOD), "parent")
        parent = rng.choice(self.seeds) if job < self.initial else self.archive.sample(rng)
        arm = stream(self.seed, job, "operator").choice(self.variation.arms)
        child = self.variation.vary(arm, parent, stream(self.seed, job, "variation"))
        return Proposal(child, arm.operator, (parent.id,), arm.model)
