import numpy as np
import pytest
from scipy.stats import chisquare

from ulmus.models.embedded.sampling import sample, sample_allowed

CHANCES = {3: 0.5, 300: 0.25, 511: 0.15, 512: 0.07, 699: 0.03}
LOGITS = np.full(700, -80, np.float32)
LOGITS[list(CHANCES)] = np.log(list(CHANCES.values()))


def assert_drawn_in_proportion(draw, weights):
    rng = np.random.default_rng(0)
    tokens = [draw(rng) for _ in range(3000)]
    assert set(tokens) == set(weights)
    expected = [3000 * weight / sum(weights.values()) for weight in weights.values()]
    assert chisquare([tokens.count(token) for token in weights], expected).pvalue > 0.001


@pytest.mark.parametrize("temperature", [1, 2])
def test_temperature(temperature):
    weights = {token: chance ** (1 / temperature) for token, chance in CHANCES.items()}
    assert_drawn_in_proportion(lambda rng: sample(LOGITS, temperature, 1, rng), weights)


def test_top_p_keeps_the_fewest_tokens_that_reach_it():
    assert_drawn_in_proportion(lambda rng: sample(LOGITS, 1, 0.8, rng), {3: 0.5, 300: 0.25, 511: 0.15})
    assert_drawn_in_proportion(lambda rng: sample(LOGITS, 1, 0.6, rng), {3: 0.5, 300: 0.25})
    rng = np.random.default_rng(0)
    assert {sample(LOGITS, 9, top_p, rng) for top_p in [0, 1e-9] * 50} == {3}


def test_a_constraint_keeps_the_proportions_among_what_it_allows():
    weights = {token: CHANCES[token] ** 0.5 for token in (300, 512, 699)}
    assert_drawn_in_proportion(lambda rng: sample_allowed(LOGITS, 2, weights.__contains__, rng), weights)


def test_a_constraint_finds_the_unlikeliest_token_and_knows_when_there_is_none():
    rng = np.random.default_rng(0)
    assert sample_allowed(LOGITS, 0, lambda token: token == 9, rng) == 9
    assert sample_allowed(LOGITS, 1, lambda token: False, rng) is None
