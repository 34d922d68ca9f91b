"""The evaluator's end of the link to the host, which is the process that runs the candidate."""

from __future__ import annotations

import _thread
import builtins
import contextlib
import marshal
import operator
import os
import signal
import socket
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from . import proxies, random_state
from .evaluation import VARIABLE, Evaluation
from .host import ABANDON
from .link import FORK, Link, adopt, sockets
from .outcomes import Outcomes

_START = "import sys; sys.path[0] = {folder!r}; from ulmus_isolation import host; host.start({descriptors})"
_GIVEN = ("__name__", "__file__", "__package__", "__path__")
_THE_HOSTS_OWN = ("HOME", "TMPDIR", "TEMP", VARIABLE)


def spawn_host() -> tuple[list[int], Callable[[], int]]:
    """Start a host in a new interpreter. A subprocess may hold answers by now, so it must not fork one."""
    ours, theirs = sockets()
    descriptors = [end.fileno() for end in theirs]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, True)
    code = _START.format(folder=os.path.dirname(os.path.dirname(__file__)), descriptors=descriptors)
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, 2, 1),  # the evaluator may be reading this process's output for its result
    ]
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    process = os.posix_spawn(sys.executable, [sys.executable, "-c", code], environment, file_actions=actions)
    for end in theirs:
        end.close()
    return [end.detach() for end in ours], lambda: os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


class Client(Link):
    is_host = False

    def __init__(
        self,
        evaluation: Evaluation,
        outcomes: Outcomes,
        descriptors: list[int],
        wait: Callable[[], int],
        seed: int | None,
    ) -> None:
        super().__init__(evaluation, *adopt(descriptors))
        self.reseeded: set[str] = set()  # the generators that the evaluator has seeded since it last asked
        self._outcomes, self._wait, self._seed = outcomes, wait, seed
        self._is_started = False
        self._files: set[str] = set()
        self._namespaces: list[tuple[dict[str, Any], dict[str, Any]]] = []  # each as it is, and as it was
        self._streams = {name: getattr(sys, f"__{name}__") for name in ("stdin", "stdout", "stderr")}
        if os.getpid() != evaluation.main_process:
            self._streams.update(stdin=None, stdout=None)  # its host does not have those
        self._variables = dict(getattr(os.environ, "_data", {}))
        self._for_forks: dict[int, list[socket.socket]] = {}
        if not evaluation.is_simple:
            os.register_at_fork(
                before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._in_fork
            )

    def load(self, code: types.CodeType, names: dict[str, Any], *, is_module: bool) -> None:
        """Run the code in the host, and add what it defines to `names`."""
        self._start()
        self._files.add(code.co_filename)
        known = [number for number, (other, _) in enumerate(self._namespaces) if other is names]
        number = known[0] if known else len(self._namespaces)
        given = {name: value for name, value in names.items() if name in _GIVEN or not name.startswith("__")}
        variables = {
            os.fsdecode(name): os.fsdecode(value)
            for name, value in getattr(os.environ, "_data", {}).items()
            if self._variables.get(name) != value and os.fsdecode(name) not in _THE_HOSTS_OWN
        }
        process = list(map(str, sys.path)), list(sys.argv), os.getcwd(), variables, sys.getrecursionlimit()
        defined, values, doc = self.request("load", number, marshal.dumps(code), given, process, is_module)
        if self.evaluation.is_learning:
            self.evaluation.files.update(self.request("files"))
        module = names.get("__name__", "")
        for name, value in values.items():
            if type(name) is str and not name.startswith("__"):
                names[name] = value
                if isinstance(value, proxies.Proxy):
                    value._ulmus.label, value._ulmus.module = name, module
        names["__doc__"] = doc if type(doc) is str else None
        if is_module:
            defined = [name for name in defined if type(name) is str and not name.startswith("__")]
            names["__getattr__"] = self._reader(number, module, defined)
            names["__dir__"] = lambda: sorted({*names, *defined})
        self._namespaces[number : number + 1] = [(names, dict(names))]

    def call(self, function: proxies.Proxy, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if function._ulmus.kind == "class":
            self.evaluation.permits("objects")
        try:
            result = self.request("call", function, *arguments, **keywords)
        except BaseException as error:
            self._outcomes.raised(function._ulmus.label, error)
            raise
        self._outcomes.returned()
        return result

    def close(self) -> None:
        for end in (self._control, *self._channels.values()):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def is_candidates_file(self, path: str) -> bool:
        return path in self._files or os.path.normpath(path).startswith(self.evaluation.program)

    def _start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._control.send(marshal.dumps([self.evaluation.fields, self._seed]))

    def _reader(self, number: int, module: str, defined: list[str]) -> Callable[[str], Any]:
        """Make a module's `__getattr__`, which fetches data on use, as it may be large or may change."""

        def read(name: str) -> Any:
            if name == "__all__":  # `import *` must not replace the evaluator's own names
                taken = {*sys._getframe(1).f_globals, *vars(builtins)}
                return [name for name in defined if not name.startswith("_") and name not in taken]
            if name.startswith("__"):
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            value = self.request("global", number, name, module)
            if isinstance(value, proxies.Proxy):
                value._ulmus.label, value._ulmus.module = name, module
            return value

        return read

    def _context(self) -> Any:
        context: dict[str, Any] = {}
        for number, (names, before) in enumerate(self._namespaces):
            if len(names) != len(before) or not all(map(operator.is_, names.values(), before.values())):
                assigned = {
                    name: value for name, value in names.items() if before.get(name, before) is not value
                }
                context.setdefault("assigned", {})[number] = assigned
                before.clear()
                before.update(names)
        for name, sent in self._streams.items():
            if (stream := getattr(sys, name)) is not sent:
                self._streams[name] = stream
                context[name] = self._stream(name, stream)
        if self.reseeded and self.evaluation.could_permit("random"):
            context["generators"] = {name: random_state.state(name) for name in self.reseeded}
            self.reseeded.clear()
        return context or None

    def _stream(self, name: str, stream: Any) -> Callable[[str, Any], Any] | None:
        """Return the function through which the host uses a standard stream, or None if it uses its own."""
        is_real = stream is getattr(sys, f"__{name}__")
        if is_real and (name == "stderr" or self._seed is not None):
            return None
        # A subprocess may be given the answers on its input, and may give the score on its output.
        needs_permit = name == "stdin" or is_real
        if needs_permit and not self.evaluation.could_permit(name):
            return None

        def use(method: str, argument: Any) -> Any:
            if needs_permit:
                self.evaluation.permits(name)
            if name != "stdin":
                return stream.write(argument)
            return stream.readline(argument) if method == "readline" else stream.read(argument)

        return use

    def _abandon(self, channel: socket.socket) -> None:
        channel.close()
        self._send_control(ABANDON, [])

    def _lost(self) -> NoReturn:
        """Exit in the way that the host did, as the candidate would have ended this process."""
        code = 1
        with contextlib.suppress(ChildProcessError):
            code = self._wait()
        if code < 0:
            with contextlib.suppress(OSError, ValueError):
                signal.signal(-code, signal.SIG_DFL)
            os.kill(os.getpid(), -code)
        os._exit(code if code > 0 or os.getpid() == self.evaluation.main_process else 1)

    def _before_fork(self) -> None:
        self._start()
        ours, theirs = sockets()
        self._send_control(FORK, theirs)
        ours[1].recv(1)
        self._for_forks[_thread.get_ident()] = ours

    def _after_fork(self) -> None:
        for end in self._for_forks.pop(_thread.get_ident()):
            end.close()

    def _in_fork(self) -> None:
        was_listening, self._wait = self._is_listening, lambda: 1
        self.connect(*self._for_forks.pop(_thread.get_ident()))
        if was_listening:
            self.listen()
