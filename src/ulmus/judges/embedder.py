"""Embeddings as measures (OpenELM sections 4.2 and 6.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from ulmus.core.model import Model, Request
from ulmus.core.seeding import digest
from ulmus.judges import context

SENTENCES = "hf:sentence-transformers/all-MiniLM-L6-v2"

_VARIANCE = 0.95


@runtime_checkable
class ShowsTokens(Protocol):
    def features(self, text: str) -> context.Array: ...

    def projected(self, projection: context.Array) -> Model: ...


@dataclass(frozen=True)
class Embedder:
    """Call it with a text to get a vector: the mean of its tokens' features, at unit length.

    Args:
        model: An `hf:` model, or a hosted one such as "openai:NAME".
        pca: Texts like those to come. If given, an embedded model's features are reduced to the components
            that hold 95 % of the variance of these texts' tokens, and the vector is the maximum over tokens.
    """

    model: str = SENTENCES
    pca: Sequence[str] = ()

    def __call__(self, text: str) -> context.Array:
        here = context.current()
        model = here.model("embedder", self.model)
        if self.pca and isinstance(shown := model, ShowsTokens):
            name = f"PCA {digest(self.model, list(self.pca))}"
            model = shown.projected(
                here.fitted(name, lambda: _pca(np.vstack([*map(shown.features, self.pca)])))
            )
        [reply] = context.answered(here.ask("embedder", model, [Request(text, max_tokens=0)]))
        return np.array(reply.values)


def _pca(features: context.Array) -> context.Array:
    """The mean, and below it the leading components."""
    mean = features.mean(axis=0)
    _, spreads, components = np.linalg.svd(features - mean, full_matrices=False)
    variance = np.cumsum(np.square(spreads))
    return np.vstack([mean, components[: 1 + np.searchsorted(variance, _VARIANCE * variance[-1])]])
