"""Passes through a Llama-style network on a CPU, with our own kernels and without torch."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.native import attention, byte_products, products
from ulmus.models.embedded.native.attention import Columns, Heads
from ulmus.models.embedded.native.forward import PAGE, Factors, Plan, Workspace, forward
from ulmus.models.embedded.native.processor import LANES, WIDE
from ulmus.models.embedded.native.products import TILE
from ulmus.models.embedded.native.threads import Threads
from ulmus.models.embedded.native.vectors import Floats, aligned
from ulmus.models.embedded.native.weights import LINEARS, Weights, joined
from ulmus.models.embedded.pieces import Group, Indices, Piece, PoolShape, flatten, parts

_ROWS = 22 * TILE  # tokens in one call of the kernels, so that their inputs stay in the second-level cache


class NativeRunner:
    """A token's logits have the same bits whatever else is in its pass.

    Args:
        usual: The weights for a pass that need not be exact.
        exact: If those are in 8 bits, what gives the exact ones. It is called when they are first needed.
    """

    def __init__(
        self, usual: Weights, exact: Callable[[], Weights] | None, shape: PoolShape, hardware: Hardware
    ) -> None:
        self._usual, self._exact, self._shape = usual, exact and functools.cache(exact), shape
        self.slots = hardware.slots(shape, 4)
        places = -(-self.slots // PAGE) * PAGE * shape.layers * shape.heads
        self._entries, self._units = aligned(2, places, shape.channels), aligned(places, 2)
        self._threads = Threads()
        self._vocabulary, hidden = usual.embeddings.shape
        qkv, both = (WIDE * matrix.shape[1] for matrix in (usual.matrices.qkv, usual.matrices.gate_and_up))
        queries = qkv - 2 * shape.heads * shape.channels
        self._repeats = queries // shape.channels // shape.heads
        deepest = max(hidden, queries, both // 2)
        spare = max(deepest * WIDE, attention.spare_size(self.slots + TILE, shape.channels))
        self._space = Workspace(
            x=aligned(_ROWS, hidden),
            normal=aligned(_ROWS, hidden),
            qkv=aligned(_ROWS, qkv),
            mixed=aligned(_ROWS, queries),
            both=aligned(_ROWS, both),
            gated=aligned(_ROWS, both // 2),
            narrow=aligned(_ROWS, 0),
            rounded=aligned(byte_products.rounded_size(_ROWS, deepest), dtype=np.int32),
            spare=aligned(self._threads.count, spare),
        )
        self.adapt({})

    def adapt(self, adapter: Adapter) -> None:
        space, keys = self._space, self._shape.heads * self._shape.channels
        outputs = (
            (space.mixed.shape[1], keys, keys),
            space.x.shape[1:],
            space.gated.shape[1:] * 2,
            space.x.shape[1:],
        )
        inputs = (rows.shape[1] for rows in (space.normal, space.mixed, space.normal, space.gated))
        self._changes: Factors = tuple(
            _change(adapter, self._shape.layers, dict(zip(names, widths, strict=True)), depth)
            for names, widths, depth in zip(LINEARS.values(), outputs, inputs, strict=True)
        )
        self._space = space._replace(narrow=aligned(_ROWS, max(up.shape[2] for _, up in self._changes)))

    def read(self, pieces: Sequence[Piece], exact: bool) -> None:
        for _ in self._run(pieces, exact, wants_logits=False):
            pass

    def predict(self, pieces: Sequence[Piece], exact: bool) -> Iterator[Floats]:
        for logits in self._run(pieces, exact, wants_logits=True):
            yield from logits[:, : self._vocabulary]

    def _run(self, pieces: Sequence[Piece], exact: bool, *, wants_logits: bool) -> Iterator[Floats]:
        weights = self._exact() if exact and self._exact else self._usual
        in_8_bits, (tokens, positions, slots) = self._exact and not exact, flatten(pieces)
        angles = positions.astype(np.float32)[:, None] * weights.rope_rates
        rotations = np.hstack([np.cos(angles), np.sin(angles)]) * weights.rope_scale
        pool = Heads(self._entries.view(np.int32) if in_8_bits else self._entries, self._units)
        for own, groups in parts(pieces, LANES // self._repeats, _ROWS):
            count = own.stop - own.start
            self._space.x[:count] = weights.embedded(tokens[own])
            plan = Plan(self._places(slots[own]), rotations[own], *self._columns(groups))
            logits = np.empty((count * wants_logits, WIDE * weights.matrices.head.shape[1]), np.float32)
            self._threads.run(
                forward, weights.matrices, weights.vectors, self._changes, pool, plan, self._space, logits
            )
            yield logits

    def _places(self, slots: Indices) -> Indices:
        """A page of slots lies together for all layers, so memory is touched only as slots come into use."""
        return slots + slots // PAGE * (PAGE * (self._shape.layers * self._shape.heads - 1))

    def _columns(self, groups: Sequence[Group]) -> tuple[Indices, Columns]:
        sizes = [(group.tokens, -(-len(group.slots) // TILE) * TILE) for group in groups]
        assert max(size for _, size in sizes) <= self.slots + TILE  # the kernels check no bounds
        bounds = np.cumsum([(0, 0), *sizes], axis=0)
        # What pads a group is its first slot again, seen by no lane.
        slots = np.repeat([group.slots[0] for group in groups], np.diff(bounds[:, 1]))
        firsts, stops = np.zeros((2, len(slots)), np.int64)
        for group, start in zip(groups, bounds[:, 1].tolist(), strict=False):
            own = slice(start, start + len(group.slots))
            slots[own], firsts[own], stops[own] = group.slots, group.firsts, group.stops
        return bounds, Columns(self._places(slots), firsts * self._repeats, stops * self._repeats)


def _change(adapter: Adapter, layers: int, outputs: dict[str, int], inputs: int) -> tuple[Floats, Floats]:
    """The two factors of the change to one kind of matrix, from the first layer that the adapter changes."""
    changed: list[list[tuple[Any, Any]]] = []
    for layer in range(layers):
        names = {f"model.layers.{layer}.{name}": width for name, width in outputs.items()}
        if changed or names.keys() & adapter.keys():
            nothing = {name: (np.zeros((0, inputs)), np.zeros((width, 0))) for name, width in names.items()}
            changed.append([adapter.get(name, empty) for name, empty in nothing.items()])
    rank = max((len(joined([down for down, _ in factors])) for factors in changed), default=0)
    downs, ups = np.zeros((len(changed), rank, inputs)), np.zeros((len(changed), sum(outputs.values()), rank))
    for number, factors in enumerate(changed):
        used = row = 0
        for down, up in factors:
            downs[number, used : used + len(down)] = down
            ups[number, row : row + len(up), used : used + len(down)] = up
            used, row = used + len(down), row + len(up)
    return products.pack(downs.astype(np.float32)), products.pack(ups.astype(np.float32))
