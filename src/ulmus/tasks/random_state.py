"""Keeps scorers from disturbing each other's draws from the global random generators.

Once a scorer on a thread is seen to seed them, scorers take turns. One keeps its turn until it waits for its
candidate or a model, and gets the generators back as it left them. If none seeds them, none ever waits.
"""

import contextlib
import ctypes
import importlib
import pickle
import random
import sys
import threading
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, Lost
from ulmus.core.records import Status

_WORDS = 624  # in the state of a Mersenne Twister
_BLOCKS = (1, 16, *[1024] * 32)  # of that many draws, that are searched for a later state: 20 million draws
_LOOKS = 3  # at an evaluation's first waits, for a scorer that puts the state back before it returns
_OWN_SEEDS = 2**32  # people choose seeds below this, and PyTorch and Ulmus above it
_POLL, _LONGEST_DRAW = 0.1, 5.0  # seconds

States = dict[str, Any]  # by library

_thread = threading.local()


def states() -> States:
    found: States = {"random": random.getstate(), "numpy": np.random.get_state(legacy=False)}
    if generator := _torch():
        found["torch"] = generator.get_state()
        if (cuda := sys.modules["torch"].cuda).is_initialized():
            found["cuda"] = cuda.get_rng_state_all()
    return found


def restore(saved: States) -> None:
    if "random" in saved:
        random.setstate(saved["random"])
    if "numpy" in saved:
        np.random.set_state(saved["numpy"])
    if "torch" in saved:
        _torch().set_state(saved["torch"])
    if "cuda" in saved:
        sys.modules["torch"].cuda.set_rng_state_all(saved["cuda"])


def start_of_draws(before: States) -> States:
    """Return the states from which `repeat_draws` gives another process this one's draws since `before`."""
    start = {name: before[name] for name in ("random", "numpy")}
    if generator := _torch():
        first = before.get("torch")
        if first is None and generator.initial_seed() >= _OWN_SEEDS:  # it has been imported, and not seeded
            first = sys.modules["torch"].Generator().manual_seed(generator.initial_seed()).get_state()
        if first is not None and not first.equal(generator.get_state()):
            start["torch"] = first.tolist()
    return start


def repeat_draws(start: States) -> None:
    if "torch" in start:
        torch = importlib.import_module("torch")
        start = start | {"torch": torch.tensor(start["torch"], dtype=torch.uint8)}
    restore(start)


def reseed(source: random.Random) -> None:
    random.seed(source.getrandbits(64))
    np.random.seed(source.getrandbits(32))
    if generator := _torch():
        generator.manual_seed(_OWN_SEEDS + source.getrandbits(62))


class ModuleGenerators:
    """The random generators that the user's modules keep as globals. Each worker starts with a copy."""

    def __init__(self, files: Container[str]) -> None:
        self._generators = {
            f"{name}.{variable}": value
            for name, module in sys.modules.copy().items()
            if type(module) is ModuleType and vars(module).get("__file__") in files
            for variable, value in vars(module).items()
            if type(value) in (random.Random, np.random.Generator, np.random.RandomState)
        }
        self._first = {name: pickle.dumps(generator) for name, generator in self._generators.items()}

    def drawn_from(self) -> set[str]:
        return {name for name, one in self._generators.items() if pickle.dumps(one) != self._first[name]}

    def reseed(self, names: Iterable[str]) -> None:
        for generator in filter(None, map(self._generators.get, names)):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)().state
            else:
                generator.seed()


def _torch() -> Any:
    module = sys.modules.get("torch")
    is_whole = not getattr(getattr(module, "__spec__", None), "_initializing", False)
    return getattr(module, "default_generator", None) if is_whole else None


@dataclass(eq=False)
class _Evaluation:
    turns: "Turns"
    clock: Clock
    has_company: bool = False  # another ran beside it, without turns
    looks: int = 0
    saved: States | None = None


class Turns:
    """Makes the scorers of one session take turns, once any of them has seeded the global generators."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._are_seeded = False
        self._free: set[_Evaluation] = set()  # that began before that was known
        self._holder: _Evaluation | None = None
        self._owner: _Evaluation | None = None  # whose states the generators are in
        # From states that no scorer would choose, any seeding shows as a jump.
        self._callers = states()
        reseed(random.Random(repr([_plain(state) for state in self._callers.values()])))
        self._first, self._last = states(), _Marks.now()

    def close(self) -> None:
        """Restore the caller's state in the generators that nothing drew from."""
        with self._changed:
            self._look()
            now = states()
            untouched = (name for name in self._callers if _plain(now[name]) == _plain(self._first[name]))
            restore({name: self._callers[name] for name in untouched})
            self._last = _Marks.now()  # or a scorer that is just ending would take that for seeding

    @contextlib.contextmanager
    def scoring(self, clock: Clock) -> Iterator[None]:
        """Wrap an evaluation. Raises `Lost`, to have it repeated, if another may have changed its draws."""
        evaluation = _thread.evaluation = _Evaluation(self, clock)
        with self._changed:
            if not self._are_seeded:
                self._free.add(evaluation)
                for one in self._free:
                    one.has_company |= len(self._free) > 1
        try:
            if evaluation not in self._free:
                self._take(evaluation)
            yield
        except CandidateError as error:
            if error.status != Status.TIMEOUT:
                self._check(evaluation)
            raise
        else:
            self._check(evaluation)
        finally:
            _thread.evaluation = None
            with self._changed:
                self._free.discard(evaluation)
                self._owner = None if self._owner is evaluation else self._owner
                self._give_up(evaluation)

    @contextlib.contextmanager
    def waiting(self, evaluation: _Evaluation) -> Iterator[None]:
        if evaluation in self._free and evaluation.looks < _LOOKS:
            evaluation.looks += 1
            self._look()
        had_turn = self._give_up(evaluation)
        try:
            yield
        finally:
            if had_turn:
                self._take(evaluation)

    def _take(self, evaluation: _Evaluation) -> None:
        """Wait for this evaluation's turn, and restore its states. An overdue scorer holds up nobody."""
        with evaluation.clock.paused(), self._changed:
            while any(one and not one.clock.is_overdue() for one in (self._holder, *self._free)):
                self._changed.wait(_POLL)
            self._holder = evaluation
            if self._owner is not evaluation:
                if self._owner:
                    self._owner.saved = states()
                if evaluation.saved:
                    restore(evaluation.saved)
                else:  # or it would draw what another is about to
                    reseed(random.SystemRandom())
                self._owner = evaluation

    def _give_up(self, evaluation: _Evaluation) -> bool:
        with self._changed:
            if had_turn := self._holder is evaluation:
                self._holder = None
            self._changed.notify_all()
            return had_turn

    def _check(self, evaluation: _Evaluation) -> None:
        if evaluation in self._free and self._look() and evaluation.has_company:
            raise Lost("Scorers that seed the global random generators kept disturbing each other.")

    def _look(self) -> bool:
        """Whether the generators have ever been seeded."""
        with self._changed:
            if not self._are_seeded:
                before, self._last = self._last, _Marks.now()
                self._are_seeded = self._last.were_seeded(before)
            return self._are_seeded


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Wrap a wait for a candidate or a model, during which another scorer may have its turn."""
    evaluation: _Evaluation | None = getattr(_thread, "evaluation", None)
    with evaluation.turns.waiting(evaluation) if evaluation else contextlib.nullcontext():
        yield


class _Marks(NamedTuple):
    """Enough of the generators' states to tell seeding from drawing, and quicker to read than `states`."""

    python: tuple[int, ...]  # a Mersenne Twister's words, and its position in them
    numpy: bytes | str  # the same, or a description if the user has put in another kind of generator
    torch: int  # its seed

    @classmethod
    def now(cls) -> "_Marks":
        bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        is_locked = bits.lock.acquire(timeout=_LONGEST_DRAW)  # NumPy draws without the interpreter's lock
        try:
            is_usual = type(bits) is np.random.MT19937
            numpy = (
                ctypes.string_at(bits.ctypes.state_address, 4 * (_WORDS + 1))
                if is_usual
                else repr(bits.state)
            )
        finally:
            if is_locked:
                bits.lock.release()
        return cls(
            random.getstate()[1], numpy, generator.initial_seed() if (generator := _torch()) else _OWN_SEEDS
        )

    def were_seeded(self, before: "_Marks") -> bool:
        if before.torch != self.torch < _OWN_SEEDS or (
            self.python != before.python and not _follows(before.python, self.python)
        ):
            return True
        if self.numpy == before.numpy:
            return False
        if isinstance(self.numpy, str) or isinstance(before.numpy, str):
            return True
        return not _follows(np.frombuffer(before.numpy, np.uint32), np.frombuffer(self.numpy, np.uint32))


def _follows(before: Any, after: Any) -> bool:
    """Whether draws alone lead from one state of a Mersenne Twister to the other."""
    old, new = before[:-1], after[:-1]
    if np.array_equal(old, new):
        return bool(after[-1] >= before[-1])
    twister: Any = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": new, "pos": 0}}
    sought = twister.random_raw(2)
    twister.state = {"bit_generator": "MT19937", "state": {"key": old, "pos": _WORDS}}
    return any((twister.random_raw((blocks, _WORDS))[:, :2] == sought).all(1).any() for blocks in _BLOCKS)


def _plain(state: Any) -> object:
    if isinstance(state, dict | list):
        return list(map(_plain, state.values() if isinstance(state, dict) else state))
    return state.tolist() if hasattr(state, "tolist") else state
