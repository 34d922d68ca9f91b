import numpy as np
import pytest
import torch

from ulmus.llm_poet import ppo
from ulmus.llm_poet.exploration import Categorical
from ulmus.llm_poet.policy import Moments, Policy, Weights


class Beacons:
    """Each step pays for an action near what is seen. An episode ends when the action is very far off."""

    count = 4

    def __init__(self):
        self.rng, self.seen, self.age = np.random.default_rng(0), np.zeros((4, 2)), np.zeros(4)

    def reset(self, which):
        self.age[which] = 0
        return self.moved(which)

    def timed_out(self):
        return self.age >= 5

    def moved(self, which):
        self.seen[which] = self.rng.uniform(-1, 1, (which.sum(), 2))
        return 50 + self.seen

    def step(self, actions):
        miss = np.square(actions - self.seen).sum(1)
        self.age += 1
        return self.moved(np.ones(4, bool)), -miss, miss > 12


def test_it_learns_to_act_on_what_it_sees():
    rng = np.random.default_rng(0)
    ppo.train(policy := Policy.new(2, 2, rng), Beacons(), 40, rng)
    wanted = rng.uniform(-1, 1, (100, 2))
    assert np.square(Policy(policy.arrays()).act(50 + wanted) - wanted).mean() < 0.05


@pytest.mark.parametrize("choices", [(), (5,), (2, 3)], ids=str)
def test_its_gradient_is_the_one_that_torch_derives(choices):
    rng = np.random.default_rng(0)
    weights, gradient = Weights(5, 5, choices), Weights(5, 5, choices)
    weights.vector[:] = rng.normal(0, 0.2, len(weights.vector))
    seen, actions = rng.standard_normal((64, 5), np.float32), rng.standard_normal((64, 5), np.float32)
    off, advantages, returns = rng.standard_normal((3, 64), np.float32)
    leaves = []

    def leaf(array):
        leaves.append(torch.tensor(array, requires_grad=True))
        return leaves[-1]

    def forward(network):
        values = torch.tensor(seen)
        for depth, (matrix, bias) in enumerate(network.layers):
            values = (values.tanh() if depth else values) @ leaf(matrix) + leaf(bias)
        return values

    if choices:
        groups = [
            torch.distributions.Categorical(logits=one) for one in forward(weights.actor).split(choices, 1)
        ]
        chosen = [one.argmax(1) for one in torch.tensor(actions).split(choices, 1)]
        density = sum(group.log_prob(one) for group, one in zip(groups, chosen, strict=True))
        entropy, constant = sum(group.entropy() for group in groups), np.float32(0)
    else:
        spread = leaf(weights.log_spread).exp()
        normal = torch.distributions.Normal(forward(weights.actor), spread)
        density, entropy = normal.log_prob(torch.tensor(actions)).sum(1), normal.entropy().sum(1)
        constant = np.float32(2.5 * np.log(2 * np.pi))
    old = density.detach() + 0.15 * torch.tensor(off)
    ratio, gain = (
        (density - old).exp(),
        torch.tensor((advantages - advantages.mean()) / advantages.std(ddof=1)),
    )
    objective = torch.minimum(gain * ratio, gain * ratio.clamp(1 - ppo.CLIP, 1 + ppo.CLIP)).mean()
    error = (forward(weights.critic)[:, 0] - torch.tensor(returns)).square().mean()
    (ppo.VALUE * error - objective - ppo.ENTROPY * entropy.mean()).backward()
    ppo.differentiate(
        weights, ppo.Batch(seen, actions, old.numpy() + constant, advantages, returns), gradient
    )
    assert gradient.vector == pytest.approx(
        torch.cat([one.grad.flatten() for one in leaves]).numpy(), abs=1e-5
    )


def test_discrete_actions_are_drawn_by_their_softmax():
    outputs, categorical = np.log([0.1, 0.2, 0.7], dtype=np.float32), Categorical([3])
    noise = categorical.noise(np.random.default_rng(0), 5000, 4)
    chosen = (actions := outputs + categorical.disturbance(noise)).argmax(-1).ravel()
    assert np.bincount(chosen) / len(chosen) == pytest.approx([0.1, 0.2, 0.7], abs=0.01)
    assert categorical.log_densities(noise, actions) == pytest.approx(outputs[chosen], abs=1e-5)


def test_running_moments_are_those_of_all_the_samples():
    samples, moments = np.random.default_rng(0).normal(3, 2, (300, 2)), Moments.new(2)
    for part in np.split(samples, [10, 200]):
        moments = moments.including(part)
    assert moments.rows[1:] == pytest.approx(np.array([samples.mean(0), samples.var(0)]), rel=1e-4)
