"""A whole data set as tokens, in a temporary file, and the order in which it is taught."""

import hashlib
import itertools
import tempfile
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ulmus.core.errors import Announce, UsageError
from ulmus.models.embedded.pieces import Indices
from ulmus.training.examples import Example, encode, stressed
from ulmus.training.pairs import TextPair

_PAGE = 256
_CHARACTERS = 16  # for each token, past which a row is not even tokenized; code has about 3.5
_MOST_HELD_OUT = 64  # rows that the held-out loss is taken on
_SPARE = 20  # with no test split, one row in so many is held out
_SORTED_STEPS = 8
_STRESSED = 2**30  # a bit that no token uses


class Corpus:
    """The rows that fit the context."""

    def __init__(self, pairs: Iterable[TextPair], tokenizer: Any, context: int, announce: Announce) -> None:
        self.read = 0
        lengths, starts, held_out = array("q"), array("q"), array("b")
        fingerprint, pairs = hashlib.sha256(), iter(pairs)
        with tempfile.TemporaryFile() as file:
            while page := list(itertools.islice(pairs, _PAGE)):
                self.read += len(page)
                page = [one for one in page if len(one.prompt) + len(one.completion) <= _CHARACTERS * context]
                for pair, example in zip(page, encode(page, tokenizer) if page else (), strict=True):
                    if example.start < len(example.tokens) <= context:
                        marked = example.tokens.astype(np.int32)
                        marked[[at for at in stressed(pair, tokenizer) if at < len(marked)]] |= _STRESSED
                        file.write(tokens := marked.tobytes())
                        fingerprint.update(tokens + f"{example.start} {pair.held_out}".encode())
                        lengths.append(len(example.tokens))
                        starts.append(example.start)
                        held_out.append(pair.held_out)
                announce(f"Reading the data: {len(lengths):,} of {self.read:,} rows fit so far")
            if all(held_out):
                raise UsageError(
                    f"None of the {self.read:,} rows is in the training split and fits a context of "
                    f"{context:,} tokens. Raise --context, or give shorter rows."
                )
            file.flush()
            self._tokens = np.memmap(file, np.int32, "r")
        self.digest = fingerprint.hexdigest()[:32]
        self.lengths, self._starts, self._ends = np.array(lengths), np.array(starts), np.cumsum(lengths)
        rows = np.random.default_rng(0).permutation(len(lengths))
        is_test = np.array(held_out, bool)[rows]
        if not is_test.any():
            is_test[: min(_MOST_HELD_OUT, len(rows) // _SPARE)] = True
        self.train, self.test = rows[~is_test], rows[is_test]

    def example(self, row: int, *, plain: bool = False) -> Example:
        end = self._ends[row]
        marked = self._tokens[end - self.lengths[row] : end].astype(np.int64)
        positions = () if plain else np.flatnonzero(marked & _STRESSED).tolist()
        return Example(marked & ~_STRESSED, int(self._starts[row]), stressed=positions)

    def held_out(self) -> "Rows":
        return Rows(self, self.test[:_MOST_HELD_OUT], plain=True)

    def schedule(self, steps: int, batch: int, seed: int) -> "Rows":
        """The rows of each step in turn, whatever the number of processes. A step's are of like lengths."""
        rng, count = np.random.default_rng(seed), steps * batch
        epochs = [rng.permutation(self.train) for _ in range(-(-count // len(self.train)))]
        order = np.concatenate(epochs)[:count]
        for start in range(0, count, _SORTED_STEPS * batch):
            rows = order[start : start + _SORTED_STEPS * batch]
            by_length = rows[np.argsort(self.lengths[rows], kind="stable")]
            rows[:] = rng.permutation(by_length.reshape(-1, batch)).ravel()
        return Rows(self, order)


@dataclass(frozen=True)
class Rows:
    """A data set, as torch takes one."""

    corpus: Corpus
    rows: Indices
    plain: bool = False  # with no token stressed

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Example:
        return self.corpus.example(int(self.rows[index]), plain=self.plain)
