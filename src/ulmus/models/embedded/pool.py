"""Who holds which slots, and the cache of prompts' blocks that takes up the rest."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from ulmus.models.embedded.pieces import Indices

Prefix = tuple[int, ...]  # whether it is computed exactly, and its tokens


class Pool:
    def __init__(self, slots: int) -> None:
        self._free = list(reversed(range(slots)))
        self._holders = np.zeros(slots, np.int64)
        self._blocks: OrderedDict[Prefix, Indices] = OrderedDict()  # by all the tokens to the block's end
        self.pinned: set[Prefix] = set()

    def take(self, count: int) -> Indices:
        while len(self._free) < count:
            self.give(self._blocks.pop(next(prefix for prefix in self._blocks if prefix not in self.pinned)))
        return self.share(np.array([self._free.pop() for _ in range(count)], np.int64))

    def share(self, slots: Indices) -> Indices:
        """Whoever takes or shares slots gives them back. They are free once all have."""
        self._holders[slots] += 1
        return slots

    def give(self, slots: Indices) -> None:
        self._holders[slots] -= 1
        self._free += slots[self._holders[slots] == 0][::-1].tolist()

    def block(self, prefix: Prefix) -> Indices | None:
        return self._blocks.get(prefix)

    def keep(self, prefix: Prefix, slots: Indices) -> None:
        self._blocks[prefix] = slots

    def touch(self, prefixes: Iterable[Prefix]) -> None:
        """The block that was touched longest ago is dropped first."""
        for prefix in prefixes:
            self._blocks.move_to_end(prefix)
