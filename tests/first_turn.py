"""Calling an operator directly, with no run around it."""

from random import Random

import pytest


class FirstTurn:
    """What an operator asks, and the versions of the child that it would make of any one reply."""

    def __init__(self, function, parents, brief, seed=0):
        self._start = lambda: function(tuple(parents), brief, Random(seed))
        self.request = next(self._start())

    def read(self, reply):
        next(asking := self._start())
        with pytest.raises(StopIteration) as end:
            asking.send(reply)
        return [made] if isinstance(made := end.value.value, str) else made
