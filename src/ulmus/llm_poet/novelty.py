"""PATA-EC (Wang et al. 2020): an environment is novel if it orders the agents in a new way."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.stats import rankdata


def novelty(children: ArrayLike, known: ArrayLike, bounds: tuple[float, float]) -> list[float]:
    """Each child's distance to the nearest known environment. A row has every agent's score in one."""
    ranks = [rankdata(np.clip(scores, *bounds), axis=1) / np.shape(scores)[1] for scores in (children, known)]
    return list(cdist(*ranks).min(axis=1))
