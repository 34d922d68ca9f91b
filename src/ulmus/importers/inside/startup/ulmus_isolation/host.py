"""The host: the process that runs the candidate. It holds only what the evaluator has passed to it."""

from __future__ import annotations

import contextlib
import ctypes
import io
import marshal
import os
import select
import socket
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from . import confinement, proxies, random_state
from .evaluation import Evaluation
from .link import FORK, Link, adopt

ABANDON = b"a"  # on the control socket: a channel was closed in the middle of a call
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_LARGEST_PLAN = 2**17 - 2**10  # bytes


class Abandoned(BaseException):
    """The evaluator has stopped waiting for the call."""


class Host(Link):
    is_host = True

    def __init__(self, evaluation: Evaluation, control: socket.socket, channel: socket.socket) -> None:
        super().__init__(evaluation, control, channel)
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._files: set[str] = set()
        self._is_forking = False
        os.register_at_fork(after_in_child=self._after_fork)

    def run(self, channel: socket.socket) -> NoReturn:
        self.listen()
        self.serve(channel)
        while self._is_listening and not _has_hung_up(self._control, wait=None):  # it serves other threads
            pass
        os._exit(0)

    def serve(self, channel: socket.socket) -> None:
        with contextlib.suppress(Abandoned):
            super().serve(channel)

    def is_candidates_file(self, path: str) -> bool:
        return path in self._files or path.startswith(self.evaluation.program)

    def _perform(self, context: Any, action: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        context = context or {}
        for number, names in context.get("assigned", {}).items():
            self._namespaces[number].update(names)
        random_state.restore(context.get("generators", {}))
        for name in ("stdin", "stdout", "stderr"):
            if name in context:
                setattr(sys, name, _Stream(context[name]) if context[name] else getattr(sys, f"__{name}__"))
        if not self.evaluation.is_learning:
            return self._act(action, arguments, keywords)
        before = random_state.fingerprint()
        try:
            return self._act(action, arguments, keywords)
        finally:
            if random_state.fingerprint() != before:
                self.evaluation.permits("random")

    def _act(self, action: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        if action == "load":
            return self._load(*arguments)
        if action == "global":
            if arguments[1] not in self._namespaces[arguments[0]]:
                raise AttributeError(f"module {arguments[2]!r} has no attribute {arguments[1]!r}")
            return self._namespaces[arguments[0]][arguments[1]]
        if action == "files":
            return list(self.evaluation.files)
        return proxies.perform(self, action, *arguments, **keywords)

    def _load(self, number: int, dumped: bytes, given: dict[str, Any], process: Any, is_lazy: bool) -> Any:
        """Run the code. Gives the names that it defines, and the values that are wanted now."""
        code = marshal.loads(dumped)
        self._files.add(code.co_filename)
        sys.path[:], sys.argv, folder, variables, depth = process
        os.environ.update(variables)
        sys.setrecursionlimit(depth + 10)  # for the frames of this package
        if folder != self.evaluation.task:
            os.chdir(folder)
        name = given.get("__name__", "candidate")
        module = sys.modules.get(name)
        is_part = code.co_filename.startswith(self.evaluation.program + os.sep)
        if is_part and getattr(getattr(module, "__spec__", None), "origin", None) == code.co_filename:
            self._namespaces[number] = vars(module)  # another of the candidate's files has imported it
        else:
            if number not in self._namespaces:
                made = types.ModuleType(name)
                self._namespaces[number] = vars(made)
                if name == "__main__" or not getattr(module, "__spec__", None):
                    sys.modules[name] = made
            self._namespaces[number].update(given)
            exec(code, self._namespaces[number])
        found = {
            name: value
            for name, value in self._namespaces[number].items()
            if not name.startswith("__") and (name not in given or value is not given[name])
        }
        wanted = {name: value for name, value in found.items() if not is_lazy or _is_code(value)}
        return list(found), wanted, self._namespaces[number].get("__doc__")

    def _controlled(self, message: bytes, ends: list[socket.socket]) -> None:
        if not message:
            os._exit(0)
        if message == FORK:
            self._fork(*ends)
        elif message == ABANDON:
            for thread, channel in list(self._channels.items()):
                if _has_hung_up(channel):
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(Abandoned)
                    )
        else:
            super()._controlled(message, ends)

    def _fork(self, control: socket.socket, channel: socket.socket) -> None:
        """Fork this host, because a fork of the evaluator needs a candidate in the same state."""
        self._is_forking = True
        child = os.fork()
        self._is_forking = False
        if not child:
            self.connect(control, channel)
            channel.send(b".")
            self.run(channel)
        control.close()
        channel.close()

    def _after_fork(self) -> None:
        """Reconnect in a fork that the candidate made, which may call back on channels of its own."""
        if not self._is_forking:
            self.connect(self._control, None)
            self.objects.forget = lambda number, times: None  # type: ignore[method-assign]

    def _lost(self) -> NoReturn:
        if _has_hung_up(self._control):
            os._exit(0)
        raise BrokenPipeError


class _Stream(io.TextIOBase):
    """Stands in for one of the evaluator's standard streams."""

    def __init__(self, use: Callable[..., Any]) -> None:
        self._use = use

    def write(self, text: str) -> int:
        self._use("write", text)
        return len(text)

    def read(self, size: int | None = -1) -> Any:
        return self._use("read", size)

    def readline(self, size: int = -1) -> Any:  # type: ignore[override]
        return self._use("readline", size)


def _is_code(value: Any) -> bool:
    return isinstance(value, (type, types.FunctionType))


def _has_hung_up(end: socket.socket, wait: int | None = 0) -> bool:
    events = select.poll()
    events.register(end, select.POLLHUP)
    return bool(events.poll(wait))


def level_allocator() -> None:
    """Give glibc's allocator the thresholds that it would reach in time, in the evaluator and the host alike.

    Otherwise the one that has freed fewer large arrays maps each anew, and loses a comparison of speed.
    """
    if configure := getattr(ctypes.CDLL(None), "mallopt", None):
        configure(_MMAP_THRESHOLD, 2**25)
        configure(_TRIM_THRESHOLD, 2**26)


def main(descriptors: list[int]) -> NoReturn:
    """Wait for the evaluator to load the candidate, if it ever does, and then serve it."""
    try:
        control, channel = adopt(descriptors)
        if plan := control.recv(_LARGEST_PLAN):
            fields, seed = marshal.loads(plan)  # from the evaluator, before any candidate has run
            evaluation = Evaluation(fields)
            confinement.enter_scratch(evaluation)
            confinement.confine(evaluation)
            if seed is not None:
                random_state.seed(seed)
            host = proxies.host_link = Host(evaluation, control, channel)
            host.run(channel)
        os._exit(0)
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode())
    finally:
        os._exit(1)


def start(descriptors: list[int]) -> NoReturn:
    """Run `main` in a new interpreter, after closing the evaluator's descriptors that it inherited."""
    low = 3
    for kept in (*sorted(descriptors), 2**16):
        os.closerange(low, kept)
        low = kept + 1
    level_allocator()
    main(descriptors)
