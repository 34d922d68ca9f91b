"""Giving more jobs to the models and operators whose children do well."""

from collections.abc import Sequence
from random import Random

from ulmus.core.records import Individual
from ulmus.operators.variation import Arm

_MEMORY = 0.995  # evidence fades by this with each child, since what works changes as a run goes on
_GREED = 3  # an arm that does twice as well gets eight times the jobs
_EXPLORE = 0.1  # the share of jobs that go by the weights alone, so that no arm starves


class Bandit:
    """Odds are an arm's weight, times a power of a draw from the Beta posterior of its reward."""

    def __init__(self, arms: Sequence[Arm], *, learns: bool) -> None:
        self._arms = arms
        self._learns = learns and len(arms) > 1
        self.evidence = [[0.0, 0.0] for _ in arms]  # wins and losses

    def choose(self, rng: Random) -> Arm:
        odds = [arm.weight for arm in self._arms]
        if self._learns and rng.random() > _EXPLORE:
            draws = (rng.betavariate(1 + wins, 1 + losses) for wins, losses in self.evidence)
            odds = [weight * (draw + 1e-9) ** _GREED for weight, draw in zip(odds, draws, strict=True)]
        return rng.choices(self._arms, odds)[0]

    def learn(self, child: Individual, reward: float) -> None:
        """The reward is from 0 to 1."""
        for arm, evidence in zip(self._arms, self.evidence, strict=True):
            pulled = (arm.operator, arm.model) == (child.operator, child.model)
            evidence[0] = _MEMORY * evidence[0] + pulled * reward
            evidence[1] = _MEMORY * evidence[1] + pulled * (1 - reward)
