"""The fast decoder: shared prefixes, no padding, and drafts that are verified in one pass."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np

from ulmus.core.errors import Stopped
from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.hardware import Hardware
from ulmus.models.embedded.pieces import Indices, Piece, Runner, common_length
from ulmus.models.embedded.pool import Pool, Prefix
from ulmus.models.embedded.row import Row


@dataclass
class _Active:
    row: Row
    slots: Indices  # of all its tokens but the last, which has yet to be fed


class PackedDecoder:
    """A batch's result depends on that batch alone, never on what the cache held.

    That is because a cached block is always computed by itself, so it has the same bits however it came.
    """

    def __init__(self, runner: Runner, hardware: Hardware) -> None:
        self.runner, self._hardware, self.drafts = runner, hardware, True
        self.longest, self._pool = runner.slots, Pool(runner.slots)
        self._exact = True  # whether the rows at hand are
        self.passes = self.tokens_fed = 0

    def decode(self, rows: Sequence[Row], cancel: Event) -> None:
        """Finish every row. Those that do not fit in the pool together wait for others to end."""
        rows = sorted(rows, key=lambda row: row.tokens)  # prompts that start alike become neighbours
        holding: list[_Active] = []
        try:
            for exact in (False, True):
                self._exact, waiting = exact, deque(row for row in rows if row.exact == exact)
                while waiting or holding:
                    self._admit(waiting, holding, cancel)
                    self._step(holding, cancel)
                    holding = self._release(holding)
        except BaseException:
            self.forget()
            raise

    def adapt(self, adapter: Adapter) -> None:
        self.runner.adapt(adapter)
        self.forget()

    def forget(self) -> None:
        """Empty the cache."""
        self._pool = Pool(self.runner.slots)

    def _prefixes(self, row: Row) -> list[Prefix]:
        """The prompt's whole blocks. Its last token stays out, since that one's logits are needed."""
        block = self._hardware.block
        return [(row.exact, *row.tokens[:stop]) for stop in range(block, row.prompt_length, block)]

    def _reserved(self, row: Row) -> int:
        """The most slots that the row can come to hold outside its blocks."""
        return (row.prompt_length - 1) % self._hardware.block + row.room

    def _admit(self, waiting: deque[Row], holding: list[_Active], cancel: Event) -> None:
        """Read the prompts of as many waiting rows as are sure to fit."""
        pieces: list[Piece] = []
        before: _Active | None = None
        while waiting:
            row, prefixes = waiting[0], self._prefixes(waiting[0])
            reserved = sum(self._reserved(one) for one in (row, *(active.row for active in holding)))
            if (
                holding
                and reserved + len(self._pool.pinned.union(prefixes)) * self._hardware.block
                > self.runner.slots
            ):
                break
            waiting.popleft()
            self._pool.pinned.update(prefixes)
            slots = self._read_blocks(prefixes, cancel)
            prompt = np.array(row.tokens[:-1], np.int64)
            shared = common_length(np.array(before.row.tokens[:-1]), prompt) if before else 0
            # Past the blocks, only slots that are filled in this very pass are shared.
            if before and len(slots) < shared and len(self._prefixes(before.row)) == len(prefixes):
                slots = before.slots[:shared]
            own = len(slots)
            slots = np.concatenate([self._pool.share(slots), self._pool.take(len(prompt) - own)])
            pieces += [Piece(row.tokens[own:-1], slots)] if own < len(prompt) else []
            holding.append(before := _Active(row, slots))
        if pieces:
            self._read(pieces, cancel)

    def _read_blocks(self, prefixes: Sequence[Prefix], cancel: Event) -> Indices:
        slots, size = np.empty(0, np.int64), self._hardware.block
        for prefix in prefixes:
            cached = self._pool.block(prefix)
            slots = np.concatenate([slots, self._pool.take(size) if cached is None else cached])
            if cached is None:
                self._read([Piece(prefix[-size:], slots)], cancel)
                self._pool.keep(prefix, slots[-size:].copy())
        self._pool.touch(reversed(prefixes))  # a block outlives those that follow it
        return slots

    def _step(self, writing: Sequence[_Active], cancel: Event) -> None:
        """Feed each row its last token and a draft, and keep as much of the draft as the row then chooses.

        Children of one parent often start alike, and until they part they are fed as one.
        """
        worth = len(writing) / (len(writing) + self._hardware.step_cost)
        alike: dict[tuple[bytes, tuple[int, ...]], list[_Active]] = {}
        for active in writing:
            tokens = active.row.tokens[-1], *(active.row.draft(worth) if self.drafts else ())
            alike.setdefault((active.slots[-1:].tobytes(), tokens), []).append(active)
        pieces = [
            Piece(tokens, np.concatenate([twins[0].slots, self._pool.take(len(tokens))]))
            for (_, tokens), twins in alike.items()
        ]
        self._begin_pass(pieces, cancel)
        logits = self.runner.predict(pieces, self._exact)
        for twins, piece in zip(alike.values(), pieces, strict=True):
            outputs, known = [next(logits) for _ in piece.tokens], len(twins[0].slots)
            for active in twins:
                row = active.row
                for token, output in zip(piece.tokens, outputs, strict=True):
                    if row.finish or row.tokens[-1] != token:
                        break
                    row.take(output)
                active.slots = piece.slots[: len(row.tokens) - 1]
                self._pool.share(active.slots[known:])
            self._pool.give(piece.slots[known:])

    def _release(self, holding: Sequence[_Active]) -> list[_Active]:
        """Give back the slots of finished rows."""
        kept = [active for active in holding if not active.row.finish]
        for active in holding:
            if active.row.finish:
                self._pool.give(active.slots)
        if len(kept) < len(holding):
            self._pool.pinned = {prefix for active in kept for prefix in self._prefixes(active.row)}
        return kept

    def _read(self, pieces: Sequence[Piece], cancel: Event) -> None:
        self._begin_pass(pieces, cancel)
        self.runner.read(pieces, self._exact)

    def _begin_pass(self, pieces: Sequence[Piece], cancel: Event) -> None:
        if cancel.is_set():
            raise Stopped
        self.passes += 1
        self.tokens_fed += sum(len(piece.tokens) for piece in pieces)
