"""Attention over a packed sequence: the new tokens of many rows side by side, with no padding.

Rows whose prompts start alike form a family, which stores their keys and values once, in shared slots.
A mask says which slots each token may see. The rest of the network is transformers' own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

NAME = "ulmus"


class Family:
    """Slots for keys and values, as a tensor of (layer, key or value, head, slot, channel)."""

    def __init__(self, store: torch.Tensor, rows: int) -> None:
        self.store = store
        self.positions = np.zeros(store.shape[3], np.int64)
        self.visible = np.zeros((rows, store.shape[3]), bool)
        self.used = 0  # no slot from here on has been written
        self._free: list[int] = []

    def claim(self, row: int, position: int) -> int:
        slot = self._free.pop() if self._free else self.used
        self.used = max(self.used, slot + 1)
        self.positions[slot] = position
        self.visible[row, slot] = True
        return slot

    def release(self, row: int, slots: Sequence[int]) -> None:
        self.visible[row, slots] = False
        self._free += slots


@dataclass
class Feed:
    """The tokens that one family adds in one pass."""

    family: Family
    tokens: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    _masks: dict[int | None, torch.Tensor] = field(default_factory=dict)

    def add(self, token: int, row: int, position: int) -> int:
        self.tokens.append(token)
        self.rows.append(row)
        self.slots.append(self.family.claim(row, position))
        return self.slots[-1]

    def attend(
        self, layer: int, query: torch.Tensor, pair: torch.Tensor, scale: float | None, window: int | None
    ) -> torch.Tensor:
        """`query` is (key head, token, query head, channel), and so is the result."""
        store = self.family.store[layer, :, None, :, : self.family.used]
        if not self._masks:
            self._index = torch.tensor(self.slots, device=store.device)
        if window not in self._masks:
            self._masks[window] = self._mask(window).repeat_interleave(query.shape[2], dim=0)
        store.index_copy_(3, self._index, pair)
        # Query heads that share a key head go through as one long sequence, which reads the keys once.
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query.flatten(1, 2)[None], store[0], store[1], self._masks[window], scale=scale
        )
        return mixed.reshape(query.shape)

    def _mask(self, window: int | None) -> torch.Tensor:
        family = self.family
        behind = family.positions[self.slots][:, None] - family.positions[: family.used]
        seen = family.visible[self.rows, : family.used] & (behind >= 0) & (behind < (window or np.inf))
        return torch.from_numpy(np.where(seen, np.float32(0), np.float32(-np.inf))).to(family.store)


def _attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    *,
    feeds: Sequence[Feed],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **unused: object,
) -> tuple[torch.Tensor, None]:
    sizes = [len(feed.tokens) for feed in feeds]
    queries = query[0].unflatten(0, (key.shape[1], -1)).transpose(1, 2).contiguous().split(sizes, dim=1)
    pairs = torch.stack([key, value]).split(sizes, dim=3)
    mixed = [
        feed.attend(module.layer_idx, own, pair, scaling, sliding_window).transpose(0, 1)
        for feed, own, pair in zip(feeds, queries, pairs, strict=True)
    ]
    return torch.cat(mixed).flatten(1, 2)[None], None


AttentionInterface.register(NAME, _attention)
