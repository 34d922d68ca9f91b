"""Sends the candidate's code to its host at the moment when the evaluator would run it.

Imports, `runpy` and the like all end in the built-in `compile` and `exec`, so those two are replaced.
"""

from __future__ import annotations

import builtins
import functools
import json
import os
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .evaluation import VARIABLE, Evaluation
from .outcomes import Outcomes
from .timing import Timing

if TYPE_CHECKING:
    from .client import Client

_compile, _exec = compile, exec
_FUTURE = 0x1FE0000  # the flags that code inherits from its caller
_ONLY_PARSING = 0x400  # ast.PyCF_ONLY_AST
_SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_TELLING = 12  # characters, from which a text is taken to be the candidate's wherever it turns up


class Loader:
    def __init__(self, evaluation: Evaluation, texts: list[str]) -> None:
        self.evaluation, self.outcomes = evaluation, Outcomes(evaluation)
        self.client: Client | None = None
        self._texts = [_normal(text) for text in texts]
        self._compiled: list[types.CodeType] = []
        self._reseeded: set[str] = set()
        self._timing = Timing(evaluation) if evaluation.is_learning or evaluation.fields["timed"] else None

    def install(self) -> None:
        vars(builtins).update(compile=self._compile, exec=self._exec)
        for name in _SEEDERS if self.evaluation.is_simple else ("subprocess", *_SEEDERS):
            if name in sys.modules:
                self._imported(vars(sys.modules[name]))
        if self.evaluation.fields["watched"]:
            sys.addaudithook(self._audit)
        if self._timing and self.evaluation.is_learning:
            self._timing.watch_clocks()

    def uninstall(self) -> None:
        """Undo `install`, after an evaluator that is simple enough for its process to be reused."""
        vars(builtins).update(compile=_compile, exec=_exec)
        for name, seeder in _SEEDERS.items():
            if name in sys.modules and hasattr(seed := vars(sys.modules[name])[seeder], "__wrapped__"):
                vars(sys.modules[name])[seeder] = seed.__wrapped__
        if self.client:
            self.client.close()

    def connect(self, sockets: list[int], wait: Callable[[], int], seed: int | None) -> Client:
        from .client import Client

        self.client = Client(self.evaluation, self.outcomes, sockets, wait, seed)
        self.client.reseeded = self._reseeded
        if timing := self._timing:
            vars(self.client).update(
                request=timing.requests(self.client.request), _perform=timing.callbacks(self.client._perform)
            )
        return self.client

    def is_candidate(self, source: Any, filename: Any) -> bool:
        """Whether source is the candidate's: by its path, or by its text unless a task's file holds that."""
        path = os.fsdecode(filename)
        if path.startswith(self.evaluation.top) or not os.path.isabs(path):
            full = os.path.abspath(path)
            if full == self.evaluation.program or full.startswith(self.evaluation.program + os.sep):
                return True
        text = _normal(source)
        return bool(text) and text in self._texts and not self.is_old(path)

    def is_old(self, path: str) -> bool:
        try:
            return bool(os.stat(path).st_mtime_ns < self.evaluation.fields["began"])
        except (OSError, ValueError):
            return False

    def _compile(
        self,
        source: Any,
        filename: Any,
        mode: str,
        flags: int = 0,
        dont_inherit: bool = False,
        *more: Any,
        **options: Any,
    ) -> Any:
        flags |= 0 if dont_inherit else sys._getframe(1).f_code.co_flags & _FUTURE
        return self._checked(source, filename, mode, flags, *more, **options)

    def _checked(self, source: Any, filename: Any, mode: str, flags: int, *more: Any, **options: Any) -> Any:
        is_candidate = mode == "exec" and self.is_candidate(source, filename)
        try:
            code = _compile(source, filename, mode, flags, True, *more, **options)
        except SyntaxError as error:
            if is_candidate:
                self.evaluation.note("not loaded", "syntax", f"{type(error).__name__}: {error}")
            raise
        if is_candidate and isinstance(code, types.CodeType):
            self._compiled.append(code)
        return code

    def _exec(self, code: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> None:
        caller = sys._getframe(1)
        if globals is None:
            globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
        if isinstance(code, (str, bytes)):
            code = self._checked(code, "<string>", "exec", caller.f_code.co_flags & _FUTURE)
        path = getattr(code, "co_filename", "")
        if not any(code is one for one in self._compiled) and not path.startswith(self.evaluation.program):
            _exec(code, globals, locals, **options)
            self._imported(globals)
            return
        try:
            self._run(code, globals, locals, caller)
        except SystemExit:
            raise
        except BaseException as error:
            status = "limit" if isinstance(error, MemoryError) else "error"
            self.evaluation.note("not loaded", status, self.outcomes.describe(error))
            raise

    def _run(self, code: types.CodeType, globals: Any, locals: Any, caller: types.FrameType) -> None:
        self.evaluation.note("ran")
        is_mixed = globals is caller.f_globals and (locals is None or locals is globals)
        if is_mixed:
            self.evaluation.note("breach", "the evaluator runs the program among its own variables")
        if is_mixed or self.evaluation.mode == "shared":
            _exec(code, globals, locals)
        else:
            names = globals if locals is None else locals
            if names is not globals and globals is not caller.f_globals:
                names.update({**globals, **names})
            is_module = "__spec__" in names and caller.f_globals.get("__name__") != "runpy"
            (self.client or self._spawn()).load(code, names, is_module=is_module)

    def _spawn(self) -> Client:
        from .client import spawn_host

        return self.connect(*spawn_host(), None)

    def _imported(self, names: dict[str, Any]) -> None:
        name = names.get("__name__")
        if name == "subprocess" and "Popen" in names:
            self.outcomes.watch(names)
        elif name in _SEEDERS and _SEEDERS[name] in names and self.evaluation.could_permit("random"):
            seed = names[_SEEDERS[name]]

            @functools.wraps(seed)
            def seeding(*arguments: Any, **keywords: Any) -> Any:
                self._reseeded.add(name)
                return seed(*arguments, **keywords)

            names[_SEEDERS[name]] = seeding

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        """Record the ways of running the candidate that would bypass the host."""
        if event in _STARTS:
            frame: Any = sys._getframe().f_back
            if event == "os.posix_spawn" and frame.f_globals.get("__name__") == "subprocess":
                return
            while frame and str(frame.f_globals.get("__name__")).startswith(("subprocess", "asyncio", "os")):
                frame = frame.f_back
            if frame and frame.f_code.co_filename.startswith(self.evaluation.top):
                self.evaluation.note("started")
        elif event == "cpython.run_stdin":
            self.evaluation.note("breach", "the evaluator feeds code to another Python")
        elif event == "compile" and not self.is_old(str(details[1])):
            frame = sys._getframe().f_back
            known = frame.f_locals if frame and frame.f_code is self._checked.__code__ else {}
            if not known.get("is_candidate") and not known.get("flags", 0) & _ONLY_PARSING:
                self.check(details[0])

    def check(self, source: Any) -> None:
        """Record a breach if source that is about to run in this process holds the candidate's code."""
        if self._holds_candidate(source):
            self.evaluation.note("breach", "the evaluator runs a changed copy or a part of the program")

    def _holds_candidate(self, source: Any) -> bool:
        if type(source).__module__ == "ast":
            source = sys.modules["ast"].unparse(source)
        text = _normal(source)
        for own in filter(None, self._texts):
            shorter, longer = sorted((own, text), key=len)
            if own == text or (len(shorter) >= _TELLING and shorter in longer):
                return True
        lines = {line.strip() for own in self._texts for line in own.splitlines()}
        heads = {line for line in lines if line.startswith(("def ", "class ")) and "__" not in line}
        return any(line.strip() in heads for line in text.splitlines())


def _normal(source: Any) -> str:
    if isinstance(source, bytes):
        source = source.decode(errors="replace")
    return source.replace("\r\n", "\n").strip() if isinstance(source, str) else ""


def _read(path: str) -> str:
    with open(path, errors="replace", encoding="utf-8") as file:
        return file.read()


def join() -> None:
    """Set up isolation in a Python subprocess of the evaluator, as that subprocess starts."""
    evaluation = Evaluation(json.loads(os.environ[VARIABLE]))
    program = evaluation.program
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(program) for name in names]
    loader = Loader(evaluation, [_read(path) for path in paths or [program] if os.path.isfile(path)])
    script = sys.argv[0]
    text = _read(script) if os.path.isfile(script) else ""
    if evaluation.fields["watched"] and "--multiprocessing-fork" not in sys.argv:
        evaluation.note("joined")
    if not (text and loader.is_candidate(text, script)):
        if text and evaluation.fields["watched"] and not loader.is_old(script):
            loader.check(text)
        loader.install()
        return
    evaluation.note("ran")
    if evaluation.mode != "shared":
        from . import confinement

        evaluation.close_notes()
        confinement.confine(evaluation, filter(os.path.isfile, sys.argv))  # it is all the candidate's
