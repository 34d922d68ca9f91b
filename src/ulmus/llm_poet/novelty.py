"""PATA-EC (Wang et al. 2020): an environment is novel if it orders the agents in a new way."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def novelty(children: ArrayLike, known: ArrayLike, bounds: tuple[float, float]) -> list[float]:
    """Each child's distance to the nearest known environment. A row has every agent's score in one."""
    new, old = (np.apply_along_axis(_ranks, 1, np.clip(scores, *bounds)) for scores in (children, known))
    squares = sum(np.subtract.outer(a, b) ** 2 for a, b in zip(new.T, old.T, strict=True))
    return list(np.sqrt(squares).min(axis=1))


def _ranks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each score's rank, as a share of their number. Equal scores get the mean of their ranks."""
    _, which, ties = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray((ties.cumsum() - (ties - 1) / 2)[which] / len(scores))
