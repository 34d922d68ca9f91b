"""Noticing that more children would be of no use, before the whole budget is spent on them."""

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.pipelines.population import Population
from ulmus.pipelines.selection import BestScores

_UNWRITTEN = 8  # replies in a row from a hosted writer with no instruction in them
_UNSCORED = 30  # children in a row that were not new
_PERFECT = 8  # children that may look for something cheaper, once the best gets every example right
_ENOUGH = 200  # examples that it has to get right for that, if there are more
_FLAT = 15  # children of one session, all of whose examples score as the best's do


class Stopping:
    """`reason` says why the search should end, if it should. `examples` is how many selection has."""

    def __init__(self, examples: int) -> None:
        self.reason = ""
        self._enough, self._flat = min(examples, _ENOUGH), 0

    def consider(self, population: Population, best: BestScores) -> None:
        is_perfect = set(best.scores) == {1} and len(best.scores) >= self._enough
        if is_perfect and population.since_best >= _PERFECT:
            self.reason = (
                f"Stopped: the best scores 1 on all of {len(best.scores):,} examples. Harder ones would help."
            )
        elif population.unscored >= _UNSCORED:
            last = population.children[-1].feedback
            self.reason = f"Stopped: {_UNSCORED} children in a row were nothing new. The last: {last}."
        elif self._flat >= _FLAT and not is_perfect:
            self.reason = (
                f"Stopped: every example has scored {best.mean:g}, with {_FLAT} children in a row. Check the "
                "metric, or run again to go on."
            )
        else:
            self.reason = ""

    def note(self, child: Individual, population: Population, best: BestScores) -> None:
        """Raises `UlmusError` if a writer's replies are of no use. A later session gives it one more try."""
        if "range" in child.data:
            self._flat = self._flat + 1 if len({*child.data["range"], *best.scores}) == 1 else 0
        if child.model in population.hosted and population.unwritten >= _UNWRITTEN:
            raise UlmusError(
                f"{child.model} gave no instruction in {_UNWRITTEN} replies in a row. The last: "
                f"{child.feedback:.300}. Give another `model`, then run again: finished work is saved."
            )
