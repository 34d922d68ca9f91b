"""Who holds which slots, and the cache of prompts' blocks that takes up the rest."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from ulmus.models.embedded.pieces import Indices

Prefix = tuple[int, ...]  # whether it is computed exactly, and its tokens


class Pool:
    def __init__(self, slots: int) -> None:
        self._free = list(reversed(range(slots)))
        self._blocks: OrderedDict[Prefix, Indices] = OrderedDict()  # by all the tokens to the block's end
        self.pinned: set[Prefix] = set()

    def take(self, count: int) -> Indices:
        while len(self._free) < count:
            self.give(self._blocks.pop(next(prefix for prefix in self._blocks if prefix not in self.pinned)))
        taken = self._free[len(self._free) - count :]
        del self._free[len(self._free) - count :]
        return np.array(taken[::-1], np.int64)

    def give(self, slots: Indices) -> None:
        self._free += slots[::-1].tolist()

    def block(self, prefix: Prefix) -> Indices | None:
        return self._blocks.get(prefix)

    def keep(self, prefix: Prefix, slots: Indices) -> None:
        self._blocks[prefix] = slots

    def touch(self, prefixes: Iterable[Prefix]) -> None:
        """The block that was touched longest ago is dropped first."""
        for prefix in prefixes:
            self._blocks.move_to_end(prefix)
