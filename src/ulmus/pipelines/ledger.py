"""Committing a pipeline's candidates: to the population, to the log, and the best to its files."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ulmus.core import bundle
from ulmus.core.confirmation import Confirmation
from ulmus.core.records import Individual, Progress
from ulmus.elites.best import save_best
from ulmus.elites.header import Header, HeldOut
from ulmus.pipelines.candidates import prompts_of
from ulmus.pipelines.population import Population
from ulmus.run.log import Entry
from ulmus.run.session import Session


class Ledger:
    """The log's confirmation names the best, and has its score on each example that is in use."""

    def __init__(self, session: Session[Header]) -> None:
        self._session, self._log = session, session.log
        self.population = Population(self._log, session.header.arms)
        for one in self._log.individuals(len(self._log)):
            self.population.add(one, self._log.dropped(one.id))

    @property
    def examples_in_use(self) -> int:
        return confirmed.examples if (confirmed := self._log.confirmation()) else 0

    def commit(self, one: Individual, best: Sequence[float]) -> Progress:
        """`best` has the scores of the best before it, on the same examples."""
        population, dropped = self.population, self.population.dropped_for(one, best)
        population.add(one, dropped)
        confirmation = self._confirmation(one, one.cases) if population.best is one else None
        archive, score = population.archive, fmean(one.cases if confirmation else best)
        progress = Progress(one.id, population.valid, len(archive), archive.qd_score, score)
        entered, displaced = one.id not in dropped, sorted(dropped - {one.id})
        self._log.add_individual(
            Entry(one, entered, progress, population.best.id, self._session.spend(), confirmation, displaced)
        )
        self._log.flush()
        if confirmation:
            self._save(one)
        return progress

    def confirm(self, best: Individual, scores: Sequence[float]) -> None:
        """Log the best's scores, if it has been given more examples."""
        if (now := self._confirmation(best, scores)) != self._log.confirmation():
            self._log.add_confirmation(len(self._log) - 1, now)

    def conclude(self, held_out: HeldOut | None) -> None:
        """Log the final figure. If it shows that the best is worse than the seed, the seed is handed over."""
        population = self.population
        is_a_loss = bool(held_out and held_out.gain_interval and held_out.gain_interval[1] < 0)
        if held_out:
            self._session.save(held_out=held_out.model_copy(update={"best_id": 0}) if is_a_loss else held_out)
        if is_a_loss:
            seed = self._confirmation(population.seed, population.seed.cases)
            self._log.add_confirmation(len(self._log) - 1, replace(seed, examples=self.examples_in_use))
        self._save(population.seed if is_a_loss else population.best)

    def _confirmation(self, best: Individual, scores: Sequence[float]) -> Confirmation:
        of_seed = fmean(self.population.seed.cases if best.id else scores)
        return Confirmation(
            best=best.id,
            seed=0,
            of_best=(fmean(scores),),
            of_seed=(of_seed,),
            recent=tuple(scores),
            examples=len(scores),
        )

    def _save(self, best: Individual) -> None:
        save_best(self._log.folder, replace(best, genome=bundle.join(prompts_of(best))), "")
