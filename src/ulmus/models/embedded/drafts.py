"""Guessing a reply's next tokens from what is already written. A child mostly copies its parent."""

from collections.abc import Sequence

import numpy as np

_DECAY = 0.9  # of a match, for each token further back
_LONGEST = 24
_PRIMED = 24  # tokens at the end of the prompt that count toward the first match


class Lookup:
    """Scores each earlier position by how well the text before it matches the text's present end.

    The match need not be exact, so a copy in which one digit changed is still followed.
    """

    def __init__(self, prompt: Sequence[int], room: int) -> None:
        self._tokens = np.zeros(len(prompt) + room + 1, np.int64)
        self._scores = np.zeros(len(self._tokens) + 1)
        self._length = max(0, len(prompt) - _PRIMED)
        self._tokens[: self._length] = prompt[: self._length]
        self._source = 0  # the position that is expected to be copied next
        self._hits, self._tries = 1.0, 2.0
        for token in prompt[self._length :]:
            self.append(token, counts=False)

    def append(self, token: int, *, counts: bool = True) -> None:
        if (n := self._length) == len(self._tokens):  # a form may force more than there is room for
            return
        if counts:
            self._hits = 0.95 * self._hits + (self._tokens[self._source] == token)
            self._tries = 0.95 * self._tries + 1
        self._scores[1 : n + 1] = _DECAY * self._scores[:n] + (self._tokens[:n] == token)
        self._tokens[n] = token
        self._length = n + 1
        self._source = n - int(self._scores[n::-1].argmax())  # the latest of the best

    def guess(self, worth: float) -> list[int]:
        """As many tokens as are each accepted with a chance above `worth`, going by recent guesses."""
        chance = min(self._hits / self._tries, 0.99)
        count = min(_LONGEST, int(np.log(worth) / np.log(max(chance, 1e-9))))
        copied = self._tokens[self._source : self._length][:count]
        return list(np.resize(copied, count if len(copied) else 0).tolist())  # a copy of the end repeats
