"""Faster stand-ins for a network's layers."""

import torch
from torch import nn


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, and not again on every call."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 64)
        self._bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
        return y


def tune(network: nn.Module) -> None:
    weight = next(network.parameters())
    on_x86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
        "AVX"
    )
    if not (on_x86 and weight.device.type == "cpu" and weight.dtype == torch.float32):
        return
    for name in [name for name, layer in network.named_modules() if type(layer) is nn.Linear]:
        layer = network.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        network.set_submodule(name, PackedLinear(layer))
