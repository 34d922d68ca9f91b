"""An actor and a critic of two tanh layers each, in one vector of weights, with their gradients by hand."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ulmus.llm_poet.exploration import Categorical, Gaussian, Singles
from ulmus.llm_poet.pairs import Arrays

Doubles = NDArray[np.float64]

_HIDDEN = 64, 64
_CLIP = 10.0  # standard deviations


class Moments:
    """A running mean and variance (Chan et al. 1979), kept as the rows count, mean and variance."""

    def __init__(self, rows: Doubles) -> None:
        self.rows = rows
        self.scale = 1 / np.sqrt(rows[2] + 1e-8)

    @classmethod
    def new(cls, size: int) -> Self:
        return cls(np.array([[1e-4], [0.0], [1.0]]).repeat(size, axis=1))

    def including(self, samples: Doubles) -> "Moments":
        count, mean, variance = self.rows
        share, shift = len(samples) / (count + len(samples)), samples.mean(0) - mean
        merged = (1 - share) * (variance + share * shift**2) + share * samples.var(0)
        return Moments(np.array([count + len(samples), mean + share * shift, merged]))

    def standard(self, samples: Doubles) -> Singles:
        scaled: Doubles = (samples - self.rows[1]) * self.scale
        return np.minimum(np.maximum(scaled, -_CLIP), _CLIP).astype(np.float32)


class Network:
    """A network of tanh layers, whose matrices and biases are views of one vector."""

    def __init__(self, vector: Singles, sizes: tuple[int, ...]) -> None:
        self.blocks: list[Singles] = []  # each a matrix, with its bias as the last row
        self.size = 0
        for inputs, outputs in pairwise(sizes):
            self.blocks.append(vector[self.size : self.size + (inputs + 1) * outputs].reshape(-1, outputs))
            self.size += self.blocks[-1].size
        self.layers = [(block[:-1], block[-1]) for block in self.blocks]

    def forward(self, inputs: Singles) -> list[Singles]:
        """The inputs, and what each layer gives."""
        values = [inputs]
        for matrix, bias in self.layers:
            out = values[-1].dot(matrix)
            out += bias
            values.append(np.tanh(out, out) if len(values) < len(self.layers) else out)
        return values

    def backward(self, values: list[Singles], slope: Singles, gradient: "Network") -> None:
        """Fill in the `gradient`, from the slope of the loss in the outputs."""
        for depth in reversed(range(len(self.layers))):
            of_matrix, of_bias = gradient.layers[depth]
            np.dot(values[depth].T, slope, of_matrix)
            slope.sum(0, out=of_bias)
            if depth:
                slope = slope.dot(self.layers[depth][0].T)
                slope *= 1 - np.square(values[depth])


class Weights:
    """The actor has `actions` outputs. For discrete actions, `choices` are the sizes of their groups."""

    def __init__(self, senses: int, actions: int, choices: Sequence[int] = ()) -> None:
        shapes = [(senses, *_HIDDEN, outputs) for outputs in (actions, 1)]
        spreads = 0 if choices else actions
        size = spreads + sum((a + 1) * b for sizes in shapes for a, b in pairwise(sizes))
        self.shape = senses, actions, choices
        self.vector = np.zeros(size, np.float32)
        self.log_spread = self.vector[:spreads]  # of the noise on each continuous action
        self.actor = Network(self.vector[spreads:], shapes[0])
        self.critic = Network(self.vector[spreads + self.actor.size :], shapes[1])
        self.exploration = Categorical(choices) if choices else Gaussian(self.log_spread)

    def parts(self) -> dict[str, Singles]:
        networks = {"actor": self.actor, "critic": self.critic}
        layers = {f"{name}{n}": block for name, one in networks.items() for n, block in enumerate(one.blocks)}
        return layers | {"log_spread": self.log_spread}

    def arrays(self) -> Arrays:
        *_, choices = self.shape
        return {**self.parts(), **({"choices": np.array(choices)} if choices else {})}


class Policy:
    """A controller that sees standardised observations. Continuous actions should lie from -1 to 1."""

    def __init__(self, agent: Arrays) -> None:
        self.seen, self.returns = Moments(agent["seen"]), Moments(agent["returns"])
        choices = [int(size) for size in agent.get("choices", ())]
        self.weights = Weights(self.seen.rows.shape[1], agent["actor2"].shape[1], choices)
        for name, part in self.weights.parts().items():
            part[:] = agent[name]

    @classmethod
    def new(cls, senses: int, actions: int, rng: np.random.Generator, choices: Sequence[int] = ()) -> Self:
        """A new policy, with orthogonal matrices and the gains that Stable-Baselines3 uses."""
        weights = Weights(senses, actions, choices)
        for network, last in ((weights.actor, 0.01), (weights.critic, 1.0)):
            for (matrix, _), gain in zip(network.layers, (math.sqrt(2), math.sqrt(2), last), strict=True):
                left, _, right = np.linalg.svd(rng.standard_normal(matrix.shape), full_matrices=False)
                matrix[:] = gain * left @ right
        return cls({**weights.arrays(), "seen": Moments.new(senses).rows, "returns": Moments.new(1).rows})

    def arrays(self) -> Arrays:
        return {**self.weights.arrays(), "seen": self.seen.rows, "returns": self.returns.rows}

    def act(self, observations: Doubles) -> Singles:
        """The actions for the observations, with no noise."""
        return self.weights.actor.forward(self.seen.standard(observations))[-1]
