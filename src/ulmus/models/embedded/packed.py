"""The fast decoder: shared prefixes, no padding, and drafts that are verified in one pass."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np
import torch

from ulmus.core.errors import Stopped
from ulmus.models.embedded import attention
from ulmus.models.embedded.attention import Family, Feed
from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.layers import tune
from ulmus.models.embedded.row import Row

# Each of these is checked against transformers in the tests.
ARCHITECTURES = frozenset(
    {"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma3_text", "phi", "phi3", "olmo2", "gpt2", "gpt_neox"}
)
_CACHE_SHARE = 0.4  # of the hardware's memory for keys and values; batches have the rest
_LOGITS_AT_ONCE = 256


def supports(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", ""))
    changes_with_length = "dynamic" in rope or "longrope" in rope
    caps = getattr(config, "final_logit_softcapping", None) or getattr(config, "attn_logit_softcapping", None)
    return config.model_type in ARCHITECTURES and not changes_with_length and not caps


@dataclass
class _Member:
    """A row, and its place in a family."""

    row: Row
    index: int
    slots: list[int] = field(default_factory=list)  # those that are its alone


class PackedDecoder:
    """A batch's result depends on that batch alone, never on what the cache held.

    That is because a cached block is always computed by itself, so it has the same bits however it came.
    """

    def __init__(self, network: Any, hardware: Hardware, *, drafts: bool = True) -> None:
        network.set_attn_implementation(attention.NAME)
        tune(network)
        self._network, self._hardware, self._drafts = network, hardware, drafts
        config = network.config
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        channels = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = config.num_hidden_layers, 2, heads, channels
        tokens = hardware.memory // (int(np.prod(self._shape)) * hardware.dtype.itemsize)
        self._cache_blocks = int(tokens * _CACHE_SHARE) // hardware.block
        self._wave_slots = int(tokens * (1 - _CACHE_SHARE))
        self._cache: OrderedDict[tuple[int, ...], torch.Tensor] = OrderedDict()
        self.passes = 0

    @torch.inference_mode()
    def decode(self, rows: Sequence[Row], cancel: Event) -> None:
        """Finish every row."""
        for wave in self._waves(rows):
            members: list[list[_Member]] = []
            feeds: list[Feed] = []
            for kin in wave:
                members.append([_Member(row, index) for index, row in enumerate(kin)])
                feeds.append(self._read_prompts(kin, cancel))
            while feeds:
                self._step(members, feeds, cancel)
                alive = [[member for member in kin if not member.row.finish] for kin in members]
                feeds = [Feed(feed.family) for feed, kin in zip(feeds, alive, strict=True) if kin]
                members = [kin for kin in alive if kin]

    def _stem(self, row: Row) -> tuple[int, ...]:
        """The prompt's whole blocks. Its last token stays out, since that one's logits are needed."""
        return tuple(row.tokens[: (row.prompt_length - 1) // self._hardware.block * self._hardware.block])

    def _slots(self, kin: Sequence[Row]) -> int:
        return len(self._stem(kin[0])) + sum(
            row.prompt_length - len(self._stem(row)) + row.room for row in kin
        )

    def _waves(self, rows: Sequence[Row]) -> Iterator[list[list[Row]]]:
        """Families, longest stem first in each, in groups that fit in memory together."""
        families: list[list[Row]] = []
        for row in sorted(rows, key=lambda row: -row.prompt_length):
            stem = list(self._stem(row))
            fitting = [kin for kin in families if kin[0].tokens[: len(stem)] == stem and len(kin) < 8]
            if fitting and self._slots([*fitting[-1], row]) <= self._wave_slots:
                fitting[-1].append(row)
            else:
                families.append([row])
        wave: list[list[Row]] = []
        for kin in families:
            if wave and sum(map(self._slots, [*wave, kin])) > self._wave_slots:
                yield wave
                wave = []
            wave.append(kin)
        yield wave

    def _read_prompts(self, kin: Sequence[Row], cancel: Event) -> Feed:
        """A family that holds the rows' stems, and the feed of the rest of each prompt but its last token."""
        hardware, (layers, _, heads, channels) = self._hardware, self._shape
        shape = layers, 2, heads, self._slots(kin), channels
        family = Family(torch.empty(shape, dtype=hardware.dtype, device=hardware.device), len(kin))
        stem = self._stem(kin[0])
        prefixes = [stem[:stop] for stop in range(hardware.block, len(stem) + 1, hardware.block)]
        for prefix in prefixes:
            feed = Feed(family)
            for position in range(len(prefix) - hardware.block, len(prefix)):
                feed.add(prefix[position], 0, position)
            block = family.store[:, :, :, len(prefix) - hardware.block : len(prefix)]
            if prefix in self._cache:
                block.copy_(self._cache[prefix])
            else:
                self._forward([feed], cancel)
                self._cache[prefix] = block.clone()
        for prefix in reversed(prefixes):  # a block outlives those that follow it
            self._cache.move_to_end(prefix)
        while len(self._cache) > self._cache_blocks:
            self._cache.popitem(last=False)

        feed = Feed(family)
        following: dict[tuple[int, int], int] = {}  # by the slot before, and the token
        for index, row in enumerate(kin):
            start = len(self._stem(row))
            family.visible[index, :start] = True
            slot = start - 1
            for position, token in enumerate(row.tokens[start:-1], start):
                if (slot, token) not in following:
                    following[slot, token] = feed.add(token, index, position)
                slot = following[slot, token]
                family.visible[index, slot] = True
        return feed

    def _step(self, members: Sequence[Sequence[_Member]], feeds: Sequence[Feed], cancel: Event) -> None:
        """Feed each row its last token and a draft, and keep as much of the draft as the row then chooses."""
        rows = sum(map(len, members))
        worth = rows / (rows + self._hardware.step_cost)
        wanted: list[int] = []
        drafts: list[list[int]] = []
        offset = 0
        for kin, feed in zip(members, feeds, strict=True):
            for member in kin:
                drafts.append(member.row.draft(worth) if self._drafts else [])
                last = len(member.row.tokens) - 1
                for position, token in enumerate([member.row.tokens[last], *drafts[-1]], last):
                    wanted.append(offset + len(feed.tokens))
                    member.slots.append(feed.add(token, member.index, position))
            offset += len(feed.tokens)

        logits = self._logits(self._forward(feeds, cancel)[wanted])
        placed = ((member, feed.family) for kin, feed in zip(members, feeds, strict=True) for member in kin)
        for (member, family), draft in zip(placed, drafts, strict=True):
            wrong = 0
            for guess in [*draft, None]:
                output = next(logits)
                if not wrong:
                    member.row.take(output)
                wrong += guess is not None and bool(
                    wrong or member.row.finish or member.row.tokens[-1] != guess
                )
            kept = 0 if member.row.finish else len(member.slots) - wrong
            family.release(member.index, member.slots[kept:])
            del member.slots[kept:]

    def _forward(self, feeds: Sequence[Feed], cancel: Event) -> torch.Tensor:
        if cancel.is_set():
            raise Stopped
        self.passes += 1
        device = self._hardware.device
        tokens = torch.tensor([[token for feed in feeds for token in feed.tokens]], device=device)
        positions = np.concatenate([feed.family.positions[feed.slots] for feed in feeds])
        output = self._network.base_model(
            input_ids=tokens,
            position_ids=torch.from_numpy(positions)[None].to(device),
            use_cache=False,
            feeds=feeds,
        )
        hidden: torch.Tensor = output.last_hidden_state[0]
        return hidden

    def _logits(self, hidden: torch.Tensor) -> Iterator[Any]:
        for part in hidden.split(_LOGITS_AT_ONCE):
            yield from self._network.get_output_embeddings()(part).float().cpu().numpy()
