"""MAP-Elites (Mouret and Clune 2015; OpenELM section 3), with many children in flight at once.

Select an elite, vary it, evaluate the child, and keep it if it is the best in its niche. Children are made a
cohort at a time, and enter the map in order, a fixed distance behind. So the result follows from the seed.
"""

from collections.abc import Callable

from ulmus.elites.ledger import Ledger
from ulmus.elites.window import Cohort, Window
from ulmus.run.jobs import Jobs, Proposal, Waits


def map_elites(
    propose: Callable[[int, Cohort], Proposal],
    window: Window,
    jobs: Jobs,
    ledger: Ledger,
    goes_on: Callable[[int], bool],
) -> Waits[None]:
    """Make the run's children. `goes_on` gets each cohort's first id; started jobs are always finished."""
    first, budget = jobs.children.start, len(jobs.children)  # the id of job 0, and the number of jobs
    cohort = window.cohort(ledger.logged - first)
    while cohort.start < budget:
        yield from ledger.commit_until(first + cohort.sees)  # earlier children compete for their niches
        if not goes_on(first + cohort.start):
            break
        children = {first + job: propose(job, cohort) for job in cohort.jobs}  # select, and vary
        if not (yield from jobs.start(children)):  # ask the model, and evaluate
            break
        cohort = window.cohort(cohort.stop)
    yield from ledger.commit_until(first + min(budget, cohort.start))
