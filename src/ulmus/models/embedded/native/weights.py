"""A Llama-style network's weights, laid out for our kernels. Each kind is one array for all layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ulmus.models.embedded.native import products, quantizing
from ulmus.models.embedded.native.processor import LANES, WIDE
from ulmus.models.embedded.native.vectors import Floats, aligned
from ulmus.models.embedded.pieces import PoolShape

ARCHITECTURES = frozenset({"llama", "mistral", "qwen2", "qwen3"})
# A layer's four matrices, each made of linear layers that share their input.
LINEARS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attention_out": ("self_attn.o_proj",),
    "gate_and_up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}

# For each array, functions that make its entries. So a large network can be written a layer at a time.
Recipe = Mapping[str, Sequence[Callable[[], NDArray[Any]]]]


def supports(config: Any) -> bool:
    if config.model_type not in ARCHITECTURES:
        return False
    unusual = ("attention_bias", "mlp_bias", "sliding_window", "quantization_config")
    channels = PoolShape.of(config).channels
    depths = config.hidden_size, config.intermediate_size, config.num_attention_heads * channels
    return bool(
        config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in ("default", "linear", "llama3", "yarn")
        and not any(getattr(config, name, None) for name in unusual)
        and config.num_attention_heads <= LANES * config.num_key_value_heads
        and channels % (2 * LANES) == 0
        and not any(depth % quantizing.GROUP for depth in depths)
    )


class Matrices(NamedTuple):
    """The panels of `products`, or those of `quantizing`, by layer."""

    qkv: NDArray[Any]
    attention_out: NDArray[Any]
    gate_and_up: NDArray[Any]
    down: NDArray[Any]
    head: NDArray[Any]  # as if of one layer


class Vectors(NamedTuple):
    gains: Floats  # of each normalisation of the residual stream, in order
    head_gains: Floats  # by layer, for queries and for keys; empty unless heads are normalised, as in Qwen3
    qkv_bias: Floats
    epsilon: Floats  # one number


@dataclass(frozen=True)
class Weights:
    matrices: Matrices
    vectors: Vectors
    embeddings: NDArray[Any]
    rope_rates: Floats  # radians for each position, of each pair of channels
    rope_scale: np.float32

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        matrices = Matrices(*(arrays[name] for name in Matrices._fields))
        vectors = Vectors(*(arrays[name] for name in Vectors._fields))
        return cls(
            matrices, vectors, arrays["embeddings"][0], arrays["rope_rates"][0], arrays["rope_scale"][0]
        )

    def embedded(self, tokens: NDArray[np.int64]) -> Floats:
        rows = self.embeddings[tokens]
        return (rows.astype(np.uint32) << 16).view(np.float32) if rows.dtype == np.uint16 else rows


def recipe(network: Any, *, exact: bool) -> Recipe:
    """The matrices are in 8 bits, unless they are to be `exact`."""
    body, pack = network.model, products.pack if exact else quantizing.pack
    layers = list(body.layers)
    norms = [norm for layer in layers for norm in (layer.input_layernorm, layer.post_attention_layernorm)]

    def matrix(owner: Any, names: Sequence[str]) -> NDArray[Any]:
        return pack(joined([_array(owner.get_submodule(name).weight) for name in names]))

    def head_gains(attention: Any) -> Floats:
        norms = (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else ()
        return np.array([_floats(norm.weight) for norm in norms], np.float32).reshape(-1, attention.head_dim)

    def qkv_bias(layer: Any) -> Floats:
        parts = map(layer.get_submodule, LINEARS["qkv"])
        biases = [np.zeros(part.out_features) if part.bias is None else _floats(part.bias) for part in parts]
        return np.concatenate(biases, dtype=np.float32)

    return {
        **{kind: [partial(matrix, layer, names) for layer in layers] for kind, names in LINEARS.items()},
        "head": [partial(matrix, network, ["lm_head"])],
        "gains": [partial(_floats, norm.weight) for norm in (*norms, body.norm)],
        "head_gains": [partial(head_gains, layer.self_attn) for layer in layers],
        "qkv_bias": [partial(qkv_bias, layer) for layer in layers],
        "epsilon": [partial(np.array, network.config.rms_norm_eps, np.float32)],
        "embeddings": [partial(_array, body.embed_tokens.weight)],
        "rope_rates": [partial(_floats, body.rotary_emb.inv_freq)],
        "rope_scale": [partial(np.array, body.rotary_emb.attention_scaling, np.float32)],
    }


def in_memory(recipe: Recipe) -> Weights:
    arrays: dict[str, NDArray[Any]] = {}
    for name, makers in recipe.items():
        for number, make in enumerate(makers):
            entry = make()
            if not number:
                arrays[name] = aligned(len(makers), *entry.shape, dtype=entry.dtype)
            arrays[name][number] = entry
        arrays[name].flags.writeable = False  # as a mapped file is, so that the same compiled code serves
    return Weights.of(arrays)


def joined(matrices: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One below the other, and then zeros up to a whole panel."""
    missing = -sum(map(len, matrices)) % WIDE
    return np.concatenate([*matrices, np.zeros((missing, matrices[0].shape[1]), matrices[0].dtype)])


def _floats(tensor: Any) -> Floats:
    floats: Floats = tensor.detach().float().numpy()
    return floats


def _array(tensor: Any) -> NDArray[Any]:
    """Weights that were saved as bfloat16 stay so, as uint16: half the memory to read, and no loss."""
    import torch

    return tensor.detach().view(torch.uint16).numpy() if tensor.dtype == torch.bfloat16 else _floats(tensor)
