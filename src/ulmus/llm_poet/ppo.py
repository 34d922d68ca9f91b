"""Proximal policy optimisation (Schulman et al. 2017), with the settings of Evolution Gym's POET."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ulmus.llm_poet.exploration import Singles
from ulmus.llm_poet.policy import Doubles, Policy, Weights

Flags = NDArray[np.bool_]

ENVIRONMENTS, STEPS = 4, 128  # of one update
UPDATE = ENVIRONMENTS * STEPS  # its steps in all
RATE, CLIP, EPOCHS, MINIBATCHES = 2.5e-4, 0.1, 4, 4
GAMMA, LAMBDA = 0.99, 0.95
ENTROPY, VALUE, GRADIENT_NORM = 0.01, 0.5, 0.5
_REWARD_CLIP = 10.0


class Environments(Protocol):
    count: int

    def reset(self, which: Flags) -> Doubles:
        """Restart the chosen episodes, and give the observations of all."""

    def step(self, actions: Singles) -> tuple[Doubles, Doubles, Flags]:
        """Observations, rewards, and which episodes have ended other than by time."""

    def timed_out(self) -> Flags:
        """Which episodes have used up their time."""


class Batch(NamedTuple):
    observations: Singles
    actions: Singles
    log_densities: Singles
    advantages: Singles
    returns: Singles


def train(policy: Policy, environments: Environments, updates: int, rng: np.random.Generator) -> None:
    """Train a policy on new episodes. Adam starts anew at each call."""
    collector, adam = _Collector(environments), _Adam(policy.weights.vector)
    gradient = Weights(*policy.weights.shape)
    for _ in range(updates):
        batch = collector.collect(policy, rng)
        for _ in range(EPOCHS):
            for rows in rng.permutation(len(batch.returns)).reshape(MINIBATCHES, -1):
                differentiate(policy.weights, Batch(*(part[rows] for part in batch)), gradient)
                adam.step(gradient.vector)


def differentiate(weights: Weights, batch: Batch, gradient: Weights) -> None:
    """Fill in the `gradient` of the clipped objective, the critic's squared error and the entropy."""
    advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std(ddof=1) + 1e-8)
    acted, judged = weights.actor.forward(batch.observations), weights.critic.forward(batch.observations)
    densities, backward = weights.exploration.judge(acted[-1], batch.actions)
    ratio = np.exp(np.minimum(densities - batch.log_densities, 20))
    unclipped = (ratio - 1) * np.sign(advantages) < CLIP
    slope = (-advantages * ratio * unclipped / len(ratio))[:, None]  # in each log-density
    of_outputs, gradient.log_spread[:] = backward(slope, ENTROPY)
    weights.actor.backward(acted, of_outputs, gradient.actor)
    weights.critic.backward(
        judged, 2 * VALUE / len(ratio) * (judged[-1] - batch.returns[:, None]), gradient.critic
    )


class _Collector:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._seen = environments.reset(np.ones(environments.count, bool))
        self._earned = np.zeros(environments.count)

    def collect(self, policy: Policy, rng: np.random.Generator) -> Batch:
        """Collect one batch of steps. The policy's statistics are updated only at the end."""
        weights, count, (senses, actions, _) = policy.weights, self._environments.count, policy.weights.shape
        noise = weights.exploration.noise(rng, STEPS, count)
        taken = weights.exploration.disturbance(noise)
        before, after = np.empty((2, STEPS, count, senses))
        rewards, earned = np.empty((2, STEPS, count))
        ended, over = np.empty((2, STEPS, count), bool)
        for step in range(STEPS):
            before[step] = self._seen
            taken[step] += policy.act(self._seen)
            self._seen, rewards[step], ended[step] = self._environments.step(taken[step])
            after[step] = self._seen
            earned[step] = self._earned = GAMMA * self._earned + rewards[step]
            over[step] = ended[step] | self._environments.timed_out()
            if over[step].any():
                self._seen = self._environments.reset(over[step])
                self._earned[over[step]] = 0
        seen = [policy.seen.standard(part.reshape(-1, senses)) for part in (before, after)]
        now, then = (weights.critic.forward(part)[-1].reshape(STEPS, count) for part in seen)
        policy.seen = policy.seen.including(before.reshape(-1, senses))
        policy.returns = policy.returns.including(earned.reshape(-1, 1))
        surprises = (
            np.clip(rewards * policy.returns.scale, -_REWARD_CLIP, _REWARD_CLIP) + GAMMA * then * ~ended - now
        )
        advantages = _discounted(surprises, over).astype(np.float32)
        densities = weights.exploration.log_densities(noise, taken).ravel()
        return Batch(
            seen[0], taken.reshape(-1, actions), densities, advantages.ravel(), (advantages + now).ravel()
        )


def _discounted(surprises: Doubles, over: Flags) -> Doubles:
    """Generalised advantage estimation, within each episode."""
    carried = GAMMA * LAMBDA * ~over
    for step in reversed(range(len(surprises) - 1)):
        surprises[step] += carried[step] * surprises[step + 1]
    return surprises


class _Adam:
    def __init__(self, weights: Singles) -> None:
        self.weights, self.steps = weights, 0
        self._mean, self._square = np.zeros((2, len(weights)), np.float32)

    def step(self, gradient: Singles) -> None:
        if not np.isfinite(norm := float(np.linalg.norm(gradient))):
            return
        gradient *= min(1.0, GRADIENT_NORM / (norm + 1e-6))
        self.steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (np.square(gradient) - self._square)
        spread = np.sqrt(self._square / (1 - 0.999**self.steps)) + 1e-5
        self.weights -= RATE / (1 - 0.9**self.steps) * self._mean / spread
