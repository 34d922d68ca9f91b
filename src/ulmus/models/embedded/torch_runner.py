"""Passes through transformers' own layers, on any device, with our attention in place of theirs."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface

from ulmus.models.embedded.adapters import Adapter, Hooks
from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.pieces import Group, Piece, PoolShape, flatten, parts

# Each of these is checked against transformers in the tests.
ARCHITECTURES = frozenset(
    {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma3", "gemma3_text"}
    | {"phi", "phi3", "olmo2", "gpt2", "gpt_neox"}
)
_TOKENS_AT_ONCE = 1024
_LOGITS_AT_ONCE = 256
_ALIGNED = 16  # CUDA's kernel copies a mask, in every layer, unless its rows are a multiple of this apart


def supports(config: Any) -> bool:
    text = config.get_text_config()
    rope = str(getattr(text, "rope_parameters", ""))
    changes_with_length = "dynamic" in rope or "longrope" in rope
    capped = any(getattr(text, f"{where}_logit_softcapping", None) for where in ("attn", "final"))
    return config.model_type in ARCHITECTURES and not changes_with_length and not capped


def attention_for_any_shape() -> AbstractContextManager[object]:
    """Leaves out cuDNN's attention, which torch prefers on an H100. It builds a graph for each new shape."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


class TorchRunner:
    def __init__(self, network: Any, hardware: Hardware) -> None:
        self._body, self._head = network.get_decoder(), network.get_output_embeddings()
        self._body.set_attn_implementation("ulmus")
        self._group, self._hooks, shape = hardware.block, Hooks(network), PoolShape.of(self._body.config)
        self.slots = hardware.slots(shape, network.dtype.itemsize, network.get_memory_footprint())
        if self.slots < min(hardware.block, shape.least_slots):
            raise MemoryError
        size = shape.layers, 2, shape.heads, self.slots, shape.channels
        self._pool = torch.empty(size, dtype=network.dtype, device=network.device)

    def adapt(self, adapter: Adapter) -> None:
        self._hooks.adapt(adapter)

    def read(self, pieces: Sequence[Piece], exact: bool) -> None:
        self._hidden(pieces)

    @torch.no_grad()
    def predict(self, pieces: Sequence[Piece], exact: bool) -> Iterator[NDArray[np.float32]]:
        for part in self._hidden(pieces).split(_LOGITS_AT_ONCE):
            yield from self._head(part).cpu().float().numpy()

    @torch.no_grad()
    def _hidden(self, pieces: Sequence[Piece]) -> torch.Tensor:
        tokens, positions, slots = torch.from_numpy(np.stack(flatten(pieces))).to(self._pool.device)
        with attention_for_any_shape():
            outputs = [
                self._body(
                    input_ids=tokens[None, own],
                    position_ids=positions[None, own],
                    use_cache=False,
                    ulmus_pass=_Pass(self._pool, slots[own], positions[own], groups),
                )
                for own, groups in parts(pieces, self._group, _TOKENS_AT_ONCE)
            ]
        return torch.cat([output.last_hidden_state[0] for output in outputs])


@dataclass
class _Pass:
    pool: torch.Tensor
    slots: torch.Tensor
    positions: torch.Tensor
    groups: Sequence[Group]
    _views: dict[int | None, list[tuple[torch.Tensor, torch.Tensor]]] = field(default_factory=dict)

    def views(self, window: int | None, repeats: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each group, its slots and its mask. All layers with this window use the same."""
        if window not in self._views:
            by_group = self.positions.split([group.tokens for group in self.groups])
            self._views[window] = [
                self._view(group, positions, window, repeats)
                for group, positions in zip(self.groups, by_group, strict=True)
            ]
        return self._views[window]

    def _view(
        self, group: Group, positions: torch.Tensor, window: int | None, repeats: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Only four numbers for each slot go to the device, and the mask is made there."""
        columns = np.stack([group.slots, group.positions, group.firsts, group.stops])
        slots, their_positions, firsts, stops = torch.from_numpy(columns).to(self.pool.device)
        tokens = torch.arange(group.tokens, device=self.pool.device)[:, None]
        hidden = (tokens < firsts) | (tokens >= stops)
        if window:
            hidden |= their_positions <= positions[:, None] - window
        mask = self.pool.new_zeros(group.tokens, repeats, len(slots) + -len(slots) % _ALIGNED)
        mask[..., : len(slots)].masked_fill_(hidden[:, None], -torch.inf)
        return slots, mask.flatten(0, 1)[:, : len(slots)]


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    unused_mask: None,
    *,
    ulmus_pass: _Pass,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **unused: object,
) -> tuple[torch.Tensor, None]:
    pool = ulmus_pass.pool[module.layer_idx]
    pool.index_copy_(2, ulmus_pass.slots, torch.cat([key, value]))
    # Query heads that share a key head go through as one long sequence, which reads the keys once.
    repeats = query.shape[1] // key.shape[1]
    queries = query.unflatten(1, (-1, repeats)).transpose(2, 3).flatten(2, 3)
    views = ulmus_pass.views(sliding_window, repeats)
    mixed = []
    for own, (slots, mask) in zip(queries.split([len(mask) for _, mask in views], dim=2), views, strict=True):
        keys, values = pool.index_select(2, slots).split(1)
        mixed.append(torch.nn.functional.scaled_dot_product_attention(own, keys, values, mask, scale=scaling))
    return torch.cat(mixed, dim=2).unflatten(2, (-1, repeats)).transpose(1, 2).flatten(2, 3), None


AttentionInterface.register("ulmus", _attention)
