"""Passes through transformers' own layers, on any device, with our attention in place of theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface

from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.pieces import Group, Piece, flatten, groups, pool_shape

# Each of these is checked against transformers in the tests.
ARCHITECTURES = frozenset(
    {"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma3_text", "phi", "phi3", "olmo2", "gpt2", "gpt_neox"}
)
_LOGITS_AT_ONCE = 256


def supports(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    changes_with_length = "dynamic" in rope or "longrope" in rope
    capped = any(getattr(config, f"{where}_logit_softcapping", None) for where in ("attn", "final"))
    return config.model_type in ARCHITECTURES and not changes_with_length and not capped


class TorchRunner:
    def __init__(self, network: Any, hardware: Hardware) -> None:
        network.set_attn_implementation("ulmus")
        self._network, self._group = network, hardware.block
        shape = pool_shape(network.config, hardware.memory, network.dtype.itemsize)
        self._pool = torch.empty(shape, dtype=network.dtype, device=network.device)
        self.slots = shape[3]

    @torch.no_grad()
    def forward(
        self, pieces: Sequence[Piece], wanted: Sequence[int], exact: bool
    ) -> Iterator[NDArray[np.float32]]:
        tokens, positions, slots = (
            torch.from_numpy(column).to(self._pool.device) for column in flatten(pieces)
        )
        state = _Pass(self._pool, slots, list(groups(pieces, self._group)))
        output = self._network.base_model(
            input_ids=tokens[None], position_ids=positions[None], use_cache=False, ulmus_pass=state
        )
        return self._logits(output.last_hidden_state[0, list(wanted)])

    @torch.no_grad()
    def _logits(self, hidden: torch.Tensor) -> Iterator[NDArray[np.float32]]:
        for part in hidden.split(_LOGITS_AT_ONCE):
            yield from self._network.get_output_embeddings()(part).float().cpu().numpy()


@dataclass
class _Pass:
    pool: torch.Tensor
    slots: torch.Tensor
    groups: Sequence[Group]
    _views: dict[int | None, list[tuple[torch.Tensor, torch.Tensor]]] = field(default_factory=dict)

    def views(self, window: int | None, repeats: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """For each group, its slots and its mask. All layers with this window use the same."""
        if window not in self._views:
            self._views[window] = []
            for group in self.groups:
                seen = (group.behind >= 0) & (group.behind < (window or np.inf))
                mask = torch.from_numpy(np.where(seen, np.float32(0), np.float32(-np.inf))).to(self.pool)
                slots = torch.from_numpy(group.slots).to(self.pool.device)
                self._views[window].append((slots, mask.repeat_interleave(repeats, dim=0)))
        return self._views[window]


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
