"""What a run has found: its gain, the steps that made it, the ideas that failed and where the money went.

The gain is shared among the steps of the best's line of first parents. A step is credited with what it added
to the best score of that line so far, which begins at the best seed's. So a step that loses ground gets
nothing, and nor does one that only wins it back. The shares add up to one, whichever seed the line began at.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ulmus.core.records import Individual
from ulmus.elites.header import Header
from ulmus.elites.outcomes import OUTCOMES, Outcomes, has_asked_a_model
from ulmus.elites.steps import Step
from ulmus.run.log import Log
from ulmus.run.outlines import Bill, Outline

_STEPS = 12  # that are given one by one


class Findings:
    """Reads what one run has found. It remembers what it has read, so that a live run can be followed.

    Each method takes the run as it stood after `count` individuals, which may only grow.
    """

    def __init__(self) -> None:
        self._line: dict[int, Step] = {}  # by the id that each step ends in, from the best backwards
        self._outcomes: Outcomes | None = None  # once they are read, if a model took part
        self._varies = False

    def gain(self, log: Log, header: Header, count: int) -> dict[str, Any]:
        """The gain over the best seed and the largest steps to it. Only the best's line is read."""
        found: dict[str, Any] = {"description": header.description, "minimize": header.identity.minimize}
        found |= dict.fromkeys(("seed", "best", "gain", "other_seed", "other_steps"))
        found |= {"seeds": count - log.progress(count - 1).evaluated, "varies": False, "steps": []}
        if not (best := log.best(count - 1)):
            return found
        confirmed, sign = log.confirmation(count - 1), -1 if header.identity.minimize else 1
        if confirmed and confirmed.examples:
            found["examples"] = confirmed.examples
        seed, start = best_seed(log, count)
        gain = max(0.0, sign * (_fitness(best) - start))
        line = self._line_to(log.outline(best.id if gain else seed), log)
        varies = header.identity.noisy or bool(confirmed and confirmed.varies)
        varies |= any(step.last.varies for step in line)
        self._varies = varies
        scores = (min(gain, sign * (_fitness(step.last) - start)) for step in line[:-1])
        heights = itertools.accumulate([0.0, *scores, *[gain] * bool(line)], max)
        shares = [(after - before) / gain for before, after in itertools.pairwise(heights)]
        shown = _largest(line, shares)
        for at in shown:
            step = line[at].summary(log) | {"share": None if varies else shares[at]}
            found["steps"].append(step | {"parent": seed, "before": start} if line[at].is_fresh else step)
        if others := sorted(set(range(len(line))) - set(shown)):
            found["other_steps"] = {
                "count": len(others),
                "share": None if varies else sum(shares[at] for at in others),
                "cost": Bill.of_all(line[at].bill for at in others).summary(),
            }
        began = line[0].parent if line and not line[0].is_fresh and line[0].parent.id != seed else None
        return found | {
            "seed": {"id": seed, "fitness": start},
            "best": {"id": best.id, "fitness": best.fitness},
            "gain": gain,
            "varies": varies,
            "other_seed": began and {"id": began.id, "fitness": began.fitness},
        }

    def read(self, log: Log, header: Header, count: int, most: int | None = None) -> bool:
        """Go through the children not yet summed, or `most` of them. Says whether none is left."""
        if not has_asked_a_model(log):
            return True
        outcomes = self._outcomes = self._outcomes or Outcomes(log, header, count)
        outcomes.read(log, count if most is None else min(count, outcomes.count + most))
        return outcomes.count == count

    def spending(self, log: Log) -> dict[str, Any]:
        """The yield and cost of each move, and what the model calls went on. Call `gain` and `read` first."""
        if not (outcomes := self._outcomes):
            return {"moves": [], "spent_on": {}, "failed_ideas": 0}
        bills = {outcome: outcomes.bill(outcome=outcome) for outcome in OUTCOMES}
        steps = [step for step in self._line.values() if step.last.id < outcomes.count]
        for child in (child for step in steps for child in step.children):
            outcome = outcomes.outcome(child, log)
            bills[outcome] = bills[outcome].without(child.bill)
        bills = {"best": Bill.of_all(step.bill for step in steps), **bills}
        bills["scorer"] = log.bill(of_scorer=True)
        bills["waiting"] = log.bill(of_scorer=False).without(outcomes.bill())
        return {
            "moves": [_of_move(move, outcomes) for move in outcomes.moves],
            "spent_on": {
                name: bill._replace(evaluations=0).summary() for name, bill in bills.items() if bill.calls > 0
            },
            "failed_ideas": outcomes.lost_ideas - sum(outcomes.is_lost(step.last, log) for step in steps),
        }

    def failed_ideas(self, log: Log, skip: int = 0) -> Iterator[dict[str, Any]]:
        """The models' steps that failed or did not beat their parent, the latest first. Call `read` first.

        One that lost, and yet led to the best, is not among them.
        """
        lost = self._outcomes.lost_ids(log) if self._outcomes else ()
        for id in itertools.islice((id for id in lost if id not in self._line), skip, None):
            if step := Step.ending_in(log.outline(id), log):
                one = log.individual(id)
                outcome: dict[str, object] = {
                    "status": str(one.status),
                    "feedback": "" if one.ok else one.feedback,
                }
                outcome |= {"entered": id not in log.dropped(id), "varies": self._varies}
                yield step.summary(log) | outcome

    def _line_to(self, best: Outline, log: Log) -> list[Step]:
        """The steps to the best, from a seed or from the last fresh start."""
        known, line, last = self._line, {}, best
        while step := known.get(last.id) or Step.ending_in(last, log):
            line[last.id], last = step, step.parent
            if step.is_fresh:
                break
        self._line = line
        return list(reversed(line.values()))


def best_seed(log: Log, count: int) -> tuple[int, float]:
    """The id and the fitness of the seed that gains are measured against, after `count` individuals."""
    if confirmed := log.confirmation(count - 1):
        return confirmed.seed, confirmed.seed_fitness
    first = log.best(count - log.progress(count - 1).evaluated - 1) or log.best(count - 1)
    assert first is not None
    return first.id, _fitness(first)


def _of_move(move: str, outcomes: Outcomes) -> dict[str, Any]:
    gained, no_gain, failed = (outcomes.children(move, outcome) for outcome in OUTCOMES)
    return {
        "move": move,
        "children": gained + no_gain + failed,
        "valid": gained + no_gain,
        "gains": gained,
        "cost": outcomes.bill(move=move).summary(),
    }


def _largest(line: Sequence[Step], shares: Sequence[float]) -> list[int]:
    """Where the steps to give one by one are. A fresh start is among them, since the rest build on it."""
    if len(line) <= _STEPS:
        return list(range(len(line)))
    notable = (at for at, step in enumerate(line) if shares[at] or step.is_fresh)
    return sorted(heapq.nlargest(_STEPS, notable, key=lambda at: (line[at].is_fresh, shares[at])))


def _fitness(one: Individual | Outline) -> float:
    assert one.fitness is not None
    return one.fitness
