"""The statistics that a plain install works out itself, against SciPy's."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from ulmus.core.confirmation import critical_t
from ulmus.llm_poet.novelty import novelty


@pytest.mark.parametrize("chance", [0.4, 0.025, 0.006, 1e-7])
def test_critical_values_of_t_are_those_of_scipy(chance):
    freedoms = [*range(1, 75), 500, 2001]
    ours = [critical_t(freedom, chance) for freedom in freedoms]
    assert ours == pytest.approx(stats.t.isf(chance, freedoms), rel=1e-7)


def test_novelty_is_the_distance_between_scipys_ranks():
    rng = np.random.default_rng(0)
    for agents in range(1, 40):
        tables = rng.integers(-3, 12, (2, 7, agents)).astype(float)
        tables[tables == 5] = -np.inf
        ranks = stats.rankdata(tables.clip(1, 8), axis=2) / agents
        assert novelty(*tables, (1, 8)) == pytest.approx(cdist(*ranks).min(axis=1), abs=1e-14)
