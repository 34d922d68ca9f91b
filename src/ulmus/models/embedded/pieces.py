"""One pass through a network: the new tokens of many rows side by side, with no padding.

Keys and values live in one pool of slots, a slot for each token. Rows that start alike share slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Piece:
    """Tokens that continue a sequence, and the slots of that whole sequence, with theirs at the end."""

    tokens: Sequence[int]
    slots: Indices


@dataclass(frozen=True)
class Group:
    """Consecutive tokens of a pass that attend together, so that slots which they share are read once."""

    slots: Indices  # in an order that follows from the pieces, whatever the slots' numbers
    behind: Indices  # (token, slot): how many positions back the slot is, or negative if it cannot be seen


class Runner(Protocol):
    """A network, and its pool."""

    slots: int

    def forward(
        self, pieces: Sequence[Piece], wanted: Sequence[int], exact: bool
    ) -> Iterator[NDArray[np.float32]]:
        """Fill the pieces' slots, and give the logits after the wanted tokens of the pass.

        Unless it is to be `exact`, a runner may round more coarsely than its number type does.
        """


def flatten(pieces: Sequence[Piece]) -> tuple[Indices, Indices, Indices]:
    """Each token of the pass, its position and its slot."""
    return (
        np.concatenate([piece.tokens for piece in pieces]),
        np.concatenate(
            [np.arange(len(piece.slots) - len(piece.tokens), len(piece.slots)) for piece in pieces]
        ),
        np.concatenate([piece.slots[-len(piece.tokens) :] for piece in pieces]),
    )


def groups(pieces: Sequence[Piece], size: int) -> Iterator[Group]:
    """The pass in groups of at most `size` tokens. A piece is split only if it is larger than that."""
    members: list[tuple[int, Indices]] = []
    for piece in pieces:
        for start in range(0, len(piece.tokens), size):
            count = min(size, len(piece.tokens) - start)
            if sum(tokens for tokens, _ in members) + count > size:
                yield _group(members)
                members = []
            members.append((count, piece.slots[: len(piece.slots) - len(piece.tokens) + start + count]))
    yield _group(members)


def _group(members: Sequence[tuple[int, Indices]]) -> Group:
    """Each member borrows the columns of the slots that it shares with the one before."""
    columns: list[Indices] = []
    fresh: list[Indices] = []
    width, before, its_columns = 0, np.empty(0, np.int64), np.empty(0, np.int64)
    for _, slots in members:
        shared = common_length(before, slots)
        its_columns = np.concatenate([its_columns[:shared], np.arange(width, width + len(slots) - shared)])
        columns.append(its_columns)
        fresh.append(slots[shared:])
        width, before = width + len(slots) - shared, slots
    behind = np.full((sum(count for count, _ in members), width), -1)
    row = 0
    for (count, slots), its_columns in zip(members, columns, strict=True):
        positions = np.arange(len(slots))
        behind[row : row + count, its_columns] = positions[-count:, None] - positions
        row += count
    return Group(np.concatenate(fresh), behind)


def common_length(one: Indices, other: Indices) -> int:
    length = min(len(one), len(other))
    differ = np.flatnonzero(one[:length] != other[:length])
    return int(differ[0]) if len(differ) else length


def pool_shape(config: object, memory: int, itemsize: int) -> tuple[int, int, int, int, int]:
    """(layer, key or value, head, slot, channel), to fill `memory` bytes, or to hold one long prompt."""
    layers, heads, width = (
        getattr(config, name) for name in ("num_hidden_layers", "num_attention_heads", "hidden_size")
    )
    channels = getattr(config, "head_dim", None) or width // heads
    heads = getattr(config, "num_key_value_heads", None) or heads
    least = min(getattr(config, "max_position_embeddings", 0), 8192)
    slots = min(2**18, memory // (layers * 2 * heads * channels * itemsize))
    return layers, 2, heads, max(least, slots), channels
