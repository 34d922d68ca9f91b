"""Passes through a Llama-style network whose weights have been laid out for our kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.native import kernels
from ulmus.models.embedded.native.kernels import TILE, Floats, Indices, Panels
from ulmus.models.embedded.native.vectors import LANES
from ulmus.models.embedded.pieces import Piece, flatten, groups, pool_shape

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
        and channels % (2 * LANES) == config.hidden_size % LANES == config.intermediate_size % LANES == 0
    )


@dataclass(frozen=True)
class _Layer:
    attention_gain: Floats
    qkv: Panels
    qkv_bias: Floats
    attention_out: Panels
    mlp_gain: Floats
    gate_and_up: Panels
    down: Panels


class NativeRunner:
    def __init__(self, network: Any, hardware: Hardware) -> None:
        body, config = network.model, network.config
        self._layers = [_convert(layer) for layer in body.layers]
        self._embeddings = _array(body.embed_tokens.weight).copy()
        self._final_gain = _floats(body.norm.weight)
        self._head = _panels(network.lm_head)
        self._vocabulary, self._epsilon = network.lm_head.out_features, float(config.rms_norm_eps)
        self._rates, self._turn_scale = _floats(body.rotary_emb.inv_freq), body.rotary_emb.attention_scaling
        self._pool = np.empty(pool_shape(config, hardware.memory, 4), np.float32)
        self._repeats = config.num_attention_heads // config.num_key_value_heads
        self.slots = self._pool.shape[3]

    def forward(self, pieces: Sequence[Piece], wanted: Sequence[int]) -> Iterator[Floats]:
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
            first.attention_out.shape[1],
            *(n * first.down.shape[1] for n in (2, 1)),
        )
        normal, qkv, mixed, both, gated = (np.zeros((len(x), width), np.float32) for width in widths)
        for layer, pool in zip(self._layers, self._pool, strict=True):
            kernels.normalise(x, layer.attention_gain, self._epsilon, normal)
            kernels.linear(normal, layer.qkv, qkv, False)
            kernels.rotate_and_store(qkv, layer.qkv_bias, turns, slots, pool)
            if layer is self._layers[-1] and not wanted:
                break
            kernels.attend(qkv, pool, mixed, *plan)
            kernels.linear(mixed, layer.attention_out, x, True)
            kernels.normalise(x, layer.mlp_gain, self._epsilon, normal)
            kernels.linear(normal, layer.gate_and_up, both, False)
            kernels.gate(both, gated)
            kernels.linear(gated, layer.down, x, True)
        return self._logits(x[list(wanted)])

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

    def _logits(self, hidden: Floats) -> Iterator[Floats]:
        for start in range(0, len(hidden), _LOGITS_AT_ONCE):
            part = _tiled(hidden[start : start + _LOGITS_AT_ONCE])
            logits = np.empty((len(part), len(self._head) * LANES), np.float32)
            kernels.normalise(part, self._final_gain, self._epsilon, part)
            kernels.linear(part, self._head, logits, False)
            yield from logits[: len(hidden) - start, : self._vocabulary]


def _convert(layer: Any) -> _Layer:
    attention, mlp = layer.self_attn, layer.mlp
    qkv = attention.q_proj, attention.k_proj, attention.v_proj
    biases = [torch.zeros(part.out_features) if part.bias is None else part.bias for part in qkv]
    return _Layer(
        attention_gain=_floats(layer.input_layernorm.weight),
        qkv=_panels(*qkv),
        qkv_bias=_floats(torch.cat(biases)),
        attention_out=_panels(attention.o_proj),
        mlp_gain=_floats(layer.post_attention_layernorm.weight),
        gate_and_up=_panels(mlp.gate_proj, mlp.up_proj),
        down=_panels(mlp.down_proj),
    )


def _floats(tensor: torch.Tensor) -> Floats:
    return tensor.detach().float().numpy().copy()


def _array(tensor: torch.Tensor) -> Panels:
    """Weights that were saved as bfloat16 stay so: half the memory to read, and no loss."""
    return tensor.detach().view(torch.uint16).numpy() if tensor.dtype == torch.bfloat16 else _floats(tensor)


def _panels(*linears: Any) -> Panels:
    matrix = np.concatenate([_array(linear.weight) for linear in linears])
    matrix = np.pad(matrix, ((0, -len(matrix) % LANES), (0, 0)))
    return np.ascontiguousarray(matrix.reshape(-1, LANES, matrix.shape[1]).transpose(0, 2, 1))


def _tiled(rows: Floats) -> Floats:
    return np.pad(rows, ((0, -len(rows) % TILE), (0, 0)))
