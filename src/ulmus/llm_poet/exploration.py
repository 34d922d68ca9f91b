"""How PPO explores: the distributions of continuous and of discrete actions, with their gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

# From the loss's slope in each action's log-density and the weight of the entropy bonus, this gives the
# loss's slopes in the actor's outputs and in the logarithms of the spreads.
Backward = Callable[[Singles, float], tuple[Singles, Singles]]


@dataclass(frozen=True)
class Gaussian:
    """Continuous actions: the actor's outputs plus normal noise."""

    log_spread: Singles

    def noise(self, rng: np.random.Generator, steps: int, count: int) -> Singles:
        return rng.standard_normal((steps, count, len(self.log_spread)), np.float32)

    def disturbance(self, noise: Singles) -> Singles:
        """What to add to the actor's outputs."""
        return noise * np.exp(self.log_spread)

    def log_densities(self, noise: Singles, actions: Singles) -> Singles:
        """The log-densities of the actions that were drawn with this noise, but for a constant."""
        densities: Singles = -0.5 * np.square(noise).sum(-1) - self.log_spread.sum()
        return densities

    def judge(self, outputs: Singles, actions: Singles) -> tuple[Singles, Backward]:
        """The log-densities of earlier actions, given the actor's present outputs."""
        precision = np.exp(-self.log_spread)
        noise = (actions - outputs) * precision

        def backward(slope: Singles, entropy: float) -> tuple[Singles, Singles]:
            return slope * noise * precision, (slope * (np.square(noise) - 1)).sum(0) - entropy

        return self.log_densities(noise, actions), backward


class Categorical:
    """Discrete actions. The outputs fall into groups, and the largest of each group is the one chosen.

    Gumbel noise on the outputs makes that a draw from their softmax.
    """

    def __init__(self, choices: Sequence[int]) -> None:
        self._groups = [slice(*ends) for ends in pairwise(accumulate(choices, initial=0))]

    def noise(self, rng: np.random.Generator, steps: int, count: int) -> Singles:
        return rng.gumbel(size=(steps, count, self._groups[-1].stop)).astype(np.float32)

    def disturbance(self, noise: Singles) -> Singles:
        return noise.copy()

    def log_densities(self, noise: Singles, actions: Singles) -> Singles:
        outputs, actions = (part.reshape(-1, noise.shape[-1]) for part in (actions - noise, actions))
        return self.judge(outputs, actions)[0]

    def judge(self, outputs: Singles, actions: Singles) -> tuple[Singles, Backward]:
        logs, chosen, entropies = np.zeros((3, *outputs.shape), np.float32)
        for group in self._groups:
            logs[:, group] = outputs[:, group] - np.logaddexp.reduce(outputs[:, group], 1, keepdims=True)
            chosen[np.arange(len(chosen)), group.start + actions[:, group].argmax(1)] = 1
            entropies[:, group] = -(np.exp(logs[:, group]) * logs[:, group]).sum(1, keepdims=True)

        def backward(slope: Singles, entropy: float) -> tuple[Singles, Singles]:
            shares = np.exp(logs)
            bonus = entropy / len(logs) * shares * (logs + entropies)
            return slope * (chosen - shares) + bonus, np.zeros(0, np.float32)

        return (chosen * logs).sum(1), backward
