"""Passes through a Llama-style network whose weights have been laid out for our kernels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.native import kernels, products
from ulmus.models.embedded.native.attention import attend, remember
from ulmus.models.embedded.native.products import TILE, Floats, Panels, aligned
from ulmus.models.embedded.native.vectors import LANES, WIDE
from ulmus.models.embedded.pieces import Indices, Piece, flatten, groups, pool_shape

ARCHITECTURES = frozenset({"llama", "mistral", "qwen2"})
_LOGITS_AT_ONCE = 16 * TILE


def supports(config: Any) -> bool:
    if config.model_type not in ARCHITECTURES:
        return False
    unusual = ("attention_bias", "mlp_bias", "sliding_window", "quantization_config")
    channels = pool_shape(config, 0, 4)[4]
    return bool(
        config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in ("default", "linear", "llama3", "yarn")
        and not any(getattr(config, name, None) for name in unusual)
        and config.num_attention_heads <= LANES * config.num_key_value_heads
        and channels % (2 * LANES)
        == config.hidden_size % (2 * LANES)
        == config.intermediate_size % LANES
        == 0
    )


class _Matrix:
    def __init__(self, *weights: torch.Tensor) -> None:
        matrix = np.concatenate([_array(weight) for weight in weights])
        matrix = np.pad(matrix, ((0, -len(matrix) % WIDE), (0, 0)))
        self._panels = _empty(len(matrix) // WIDE, matrix.shape[1], WIDE, dtype=matrix.dtype)
        self._panels[:] = matrix.reshape(-1, WIDE, matrix.shape[1]).transpose(0, 2, 1)
        self._units, self.width = products.column_units(self._panels), len(matrix)

    def __call__(self, x: Floats, out: Floats, exact: bool, accumulate: bool) -> None:
        if exact:
            products.linear(x, self._panels, out, accumulate)
        else:
            products.rounded_linear(x, self._panels, self._units, out, accumulate)


class _Linear:
    """Linear layers with one input, as one matrix, and perhaps an adapter's change to it."""

    def __init__(self, network: Any, *names: str) -> None:
        weights = [network.get_submodule(name).weight for name in names]
        self._outputs = {name: len(weight) for name, weight in zip(names, weights, strict=True)}
        self._matrix = _Matrix(*weights)
        self._change: tuple[_Matrix, _Matrix] | None = None
        self.inputs = weights[0].shape[1]

    def adapt(self, adapter: Adapter) -> None:
        self._change = None
        if adapter.keys() & self._outputs.keys():
            factors = [
                adapter.get(name, (torch.zeros(0, self.inputs), torch.zeros(outputs, 0)))
                for name, outputs in self._outputs.items()
            ]
            up = torch.block_diag(*(up for _, up in factors))
            up = torch.nn.functional.pad(up, (0, -up.shape[1] % WIDE))
            self._change = _Matrix(*(down for down, _ in factors)), _Matrix(up)

    def __call__(self, x: Floats, out: Floats, exact: bool, *, accumulate: bool = False) -> None:
        self._matrix(x, out, exact, accumulate)
        if self._change:
            down, up = self._change
            down(x, narrow := np.empty((len(x), down.width), np.float32), True, False)
            up(narrow, out, True, True)


@dataclass(frozen=True)
class _Layer:
    attention_gain: Floats
    qkv: _Linear
    qkv_bias: Floats
    attention_out: _Linear
    mlp_gain: Floats
    gate_and_up: _Linear
    down: _Linear


class NativeRunner:
    def __init__(self, network: Any, hardware: Hardware) -> None:
        body, config = network.model, network.config
        self._layers = [_convert(network, f"model.layers.{number}") for number in range(len(body.layers))]
        self._embeddings = _array(body.embed_tokens.weight).copy()
        self._final_gain = _floats(body.norm.weight)
        self._head = _Matrix(network.lm_head.weight)
        self._vocabulary, self._epsilon = network.lm_head.out_features, float(config.rms_norm_eps)
        self._rates, self._turn_scale = _floats(body.rotary_emb.inv_freq), body.rotary_emb.attention_scaling
        self._pool = _empty(*pool_shape(config, hardware.memory, 4))
        self._units = _empty(len(self._layers), *self._pool.shape[2:4], 2)
        self._repeats = config.num_attention_heads // config.num_key_value_heads
        self._rounds = hardware.rounds
        self.slots = self._pool.shape[3]

    def adapt(self, adapter: Adapter) -> None:
        for layer in self._layers:
            for linear in (layer.qkv, layer.attention_out, layer.gate_and_up, layer.down):
                linear.adapt(adapter)

    def forward(self, pieces: Sequence[Piece], wanted: Sequence[int], exact: bool) -> Iterator[Floats]:
        exact = exact or not self._rounds
        tokens, positions, slots = flatten(pieces)
        angles = positions.astype(np.float32)[:, None] * self._rates
        turns = np.hstack([np.cos(angles), np.sin(angles)]) * np.float32(self._turn_scale)
        plan = self._plan(pieces)
        embedded = self._embeddings[tokens]
        x = _tiled(
            (embedded.astype(np.uint32) << 16).view(np.float32) if embedded.dtype == np.uint16 else embedded
        )
        first = self._layers[0]
        widths = (
            x.shape[1],
            len(first.qkv_bias),
            first.attention_out.inputs,
            *(n * first.down.inputs for n in (2, 1)),
        )
        normal, qkv, mixed, both, gated = (_empty(len(x), width) for width in widths)
        mixed[len(tokens) :] = 0
        pools = self._pool if exact else self._pool.view(np.int32)
        for layer, pool, units in zip(self._layers, pools, self._units, strict=True):
            kernels.normalise(x, layer.attention_gain, self._epsilon, normal)
            layer.qkv(normal, qkv, exact)
            kernels.rotate(qkv, layer.qkv_bias, turns, pool.shape[1])
            remember(qkv, slots, pool, units)
            if layer is self._layers[-1] and not wanted:
                break
            attend(qkv, pool, units, mixed, *plan)
            layer.attention_out(mixed, x, exact, accumulate=True)
            kernels.normalise(x, layer.mlp_gain, self._epsilon, normal)
            layer.gate_and_up(normal, both, exact)
            kernels.gate(both, gated)
            layer.down(gated, x, exact, accumulate=True)
        return self._logits(x[list(wanted)], exact)

    def _plan(self, pieces: Sequence[Piece]) -> tuple[Indices, Indices, Floats]:
        """The groups as `attend` takes them."""
        bounds, slots, masks = [(0, 0)], [], []
        for group in groups(pieces, LANES // self._repeats):
            tokens, count = group.behind.shape
            slots.append(np.resize(group.slots, -(-count // TILE) * TILE))
            mask = np.full((len(slots[-1]), LANES), -np.inf, np.float32)
            mask[:count, : tokens * self._repeats][(group.behind >= 0).repeat(self._repeats, axis=0).T] = 0
            masks.append(mask)
            bounds.append((bounds[-1][0] + tokens, bounds[-1][1] + len(mask)))
        return np.array(bounds), np.concatenate(slots), np.concatenate(masks)

    def _logits(self, hidden: Floats, exact: bool) -> Iterator[Floats]:
        for start in range(0, len(hidden), _LOGITS_AT_ONCE):
            part = _tiled(hidden[start : start + _LOGITS_AT_ONCE])
            logits = _empty(len(part), self._head.width)
            kernels.normalise(part, self._final_gain, self._epsilon, part)
            self._head(part, logits, exact, False)
            yield from logits[: len(hidden) - start, : self._vocabulary]


def _convert(network: Any, name: str) -> _Layer:
    layer, qkv = network.get_submodule(name), [f"{name}.self_attn.{part}_proj" for part in "qkv"]
    parts = map(network.get_submodule, qkv)
    biases = [torch.zeros(part.out_features) if part.bias is None else part.bias for part in parts]
    return _Layer(
        attention_gain=_floats(layer.input_layernorm.weight),
        qkv=_Linear(network, *qkv),
        qkv_bias=_floats(torch.cat(biases)),
        attention_out=_Linear(network, f"{name}.self_attn.o_proj"),
        mlp_gain=_floats(layer.post_attention_layernorm.weight),
        gate_and_up=_Linear(network, f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"),
        down=_Linear(network, f"{name}.mlp.down_proj"),
    )


def _floats(tensor: torch.Tensor) -> Floats:
    return tensor.detach().float().numpy().copy()


def _array(tensor: torch.Tensor) -> Panels:
    """Weights that were saved as bfloat16 stay so: half the memory to read, and no loss."""
    return tensor.detach().view(torch.uint16).numpy() if tensor.dtype == torch.bfloat16 else _floats(tensor)


def _tiled(rows: Floats) -> Floats:
    tiled: Floats = _empty(len(rows) + -len(rows) % TILE, rows.shape[1])
    tiled[: len(rows)], tiled[len(rows) :] = rows, 0
    return tiled


def _empty(*shape: int, dtype: Any = np.float32) -> Any:
    return aligned(math.prod(shape), dtype).reshape(shape)
