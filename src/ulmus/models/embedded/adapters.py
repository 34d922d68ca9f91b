"""Low-rank changes to a loaded network. They are applied beside its weights, so none is lost to rounding."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

# By the name of a linear layer: `down` (rank, inputs) and `up` (outputs, rank). It gains x @ down.T @ up.T.
Adapter = Mapping[str, tuple[NDArray[np.float32], NDArray[np.float32]]]


class Hooks:
    """For a network that runs in transformers' own layers."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self._handles: list[Any] = []

    def adapt(self, adapter: Adapter) -> None:
        while self._handles:
            self._handles.pop().remove()
        for name, factors in adapter.items():
            layer = self._network.get_submodule(name)
            change = partial(_change, *map(layer.weight.new_tensor, factors))
            self._handles.append(layer.register_forward_hook(change))


def _change(down: Any, up: Any, layer: Any, inputs: Any, output: Any) -> Any:
    return output + inputs[0] @ down.T @ up.T
