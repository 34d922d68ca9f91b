"""One pass through a network: the new tokens of many rows side by side, with no padding.

Keys and values live in one pool of slots, a slot for each token. Rows that start alike share slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ulmus.models.embedded.adapters import Adapter

Indices = NDArray[np.int64]

_MOST_SLOTS = 2**18
_LONG_PROMPT = 8192


@dataclass(frozen=True)
class Piece:
    """Tokens that continue a sequence, and the slots of that whole sequence, with theirs at the end."""

    tokens: Sequence[int]
    slots: Indices


@dataclass(frozen=True)
class Group:
    """Consecutive tokens of a pass that attend together, so that slots which they share are read once.

    The tokens that see a slot are always consecutive, and each finds its own slots in the order of its text.
    """

    tokens: int  # how many
    slots: Indices  # in an order that follows from the pieces, whatever the slots' numbers
    positions: Indices  # of each slot in its text
    firsts: Indices  # for each slot, the first of the group's tokens that sees it
    stops: Indices  # and the token after the last


class Runner(Protocol):
    """A network, and its pool. Unless a pass is to be `exact`, it may round more coarsely than it can."""

    slots: int

    def read(self, pieces: Sequence[Piece], exact: bool) -> None:
        """Fill the pieces' slots."""

    def predict(self, pieces: Sequence[Piece], exact: bool) -> Iterator[NDArray[np.float32]]:
        """Give the logits after each token. Its slot is filled by then."""

    def adapt(self, adapter: Adapter) -> None:
        """Use this adapter in place of the last one."""


@dataclass(frozen=True)
class PoolShape:
    """What a slot holds: a key and a value for each of these."""

    layers: int
    heads: int
    channels: int
    least_slots: int  # enough for one long prompt

    @classmethod
    def of(cls, config: Any) -> Self:
        heads = config.num_attention_heads
        return cls(
            config.num_hidden_layers,
            getattr(config, "num_key_value_heads", None) or heads,
            getattr(config, "head_dim", None) or config.hidden_size // heads,
            min(getattr(config, "max_position_embeddings", 0), _LONG_PROMPT),
        )

    def fitting(self, memory: int, itemsize: int) -> int:
        """How many slots fit in that many bytes."""
        return min(_MOST_SLOTS, memory // (2 * self.layers * self.heads * self.channels * itemsize))


def flatten(pieces: Sequence[Piece]) -> tuple[Indices, Indices, Indices]:
    """Each token of the pass, its position and its slot."""
    lengths = [(len(piece.slots) - len(piece.tokens), len(piece.slots)) for piece in pieces]
    return (
        np.array([token for piece in pieces for token in piece.tokens]),
        np.array([position for start, stop in lengths for position in range(start, stop)]),
        np.concatenate([piece.slots[-len(piece.tokens) :] for piece in pieces]),
    )


def groups(pieces: Sequence[Piece], size: int) -> Iterator[Group]:
    """The pass in groups of at most `size` tokens. A piece is split only if it is larger than that."""
    members: list[tuple[int, Indices]] = []
    tokens = 0
    for piece in pieces:
        for start in range(0, len(piece.tokens), size):
            count = min(size, len(piece.tokens) - start)
            if (tokens := tokens + count) > size:
                yield _group(members)
                members, tokens = [], count
            members.append((count, piece.slots[: len(piece.slots) - len(piece.tokens) + start + count]))
    yield _group(members)


def parts(pieces: Sequence[Piece], group_size: int, size: int) -> Iterator[tuple[slice, list[Group]]]:
    """The pass in parts of at most `size` tokens, to bound its memory: each part's tokens and groups."""
    part: list[Group] = []
    start = stop = 0
    for group in groups(pieces, group_size):
        if stop + group.tokens - start > size:
            yield slice(start, stop), part
            part, start = [], stop
        part.append(group)
        stop += group.tokens
    yield slice(start, stop), part


def _group(members: Sequence[tuple[int, Indices]]) -> Group:
    """Each member, a number of tokens and their text's slots, borrows what it shares with the last."""
    shares = [0, *(common_length(one[1], other[1]) for one, other in pairwise(members))]
    slots = np.concatenate([its[shared:] for (_, its), shared in zip(members, shares, strict=True)])
    positions, firsts, stops = np.empty((3, len(slots)), np.int64)
    counting = np.arange(len(slots))
    columns = np.empty(len(slots), np.int64)  # of the member at hand, by position
    token = width = 0
    for (count, its), shared in zip(members, shares, strict=True):
        fresh = slice(width, width := width + len(its) - shared)
        columns[shared : len(its)], positions[fresh] = counting[fresh], counting[shared : len(its)]
        firsts[fresh] = token
        firsts[width - count : width] += counting[:count]
        stops[columns[: len(its)]] = token = token + count
    return Group(token, slots, positions, firsts, stops)


def common_length(one: Indices, other: Indices) -> int:
    length = min(len(one), len(other))
    differ = one[:length] != other[:length]
    return first if length and differ[first := int(differ.argmax())] else length
