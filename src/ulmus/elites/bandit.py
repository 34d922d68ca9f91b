"""Giving more jobs to the models and operators whose children do well."""

from collections.abc import Sequence
from random import Random

from ulmus.core.records import Individual
from ulmus.operators.variation import Arm

_MEMORY = 0.995  # evidence fades by this with each child, since what works changes as a run goes on
_GREED = 3  # an arm that does twice as well gets eight times the jobs
_EXPLORE = 0.1  # the share of jobs that go by the weights alone, so that no arm starves


class Bandit:
    """Chooses the arm, an operator with a model, that makes each child.

    An arm's odds are its weight, times a power of a draw from the Beta posterior of its reward.
    """

    def __init__(self, arms: Sequence[Arm], *, learns: bool) -> None:
        """Start with no evidence. Arms of one operator and model share theirs."""
        self._names = [(arm.operator, arm.model) for arm in arms]
        self._learns = learns
        self._evidence = {name: [0.0, 0.0] for name in self._names}  # wins and losses

    def choose(self, arms: Sequence[Arm], rng: Random) -> Arm:
        odds = [arm.weight for arm in arms]
        if self._learns and len(arms) > 1 and rng.random() > _EXPLORE:
            evidence = (self._evidence[arm.operator, arm.model] for arm in arms)
            draws = (rng.betavariate(1 + wins, 1 + losses) for wins, losses in evidence)
            odds = [weight * (draw + 1e-9) ** _GREED for weight, draw in zip(odds, draws, strict=True)]
        return rng.choices(arms, odds)[0]

    def learn(self, child: Individual, reward: float) -> None:
        """Credit the arm that made the child with a reward from 0 to 1."""
        for name, evidence in self._evidence.items():
            pulled = name == (child.operator, child.model)
            evidence[0] = _MEMORY * evidence[0] + pulled * reward
            evidence[1] = _MEMORY * evidence[1] + pulled * (1 - reward)

    def snapshot(self) -> list[list[float]]:
        return [self._evidence[name] for name in self._names]

    def restore(self, snapshot: list[list[float]]) -> None:
        """Take the evidence from a snapshot. Arms that joined since then come last, and are not in it."""
        self._evidence |= zip(self._names, snapshot, strict=False)
