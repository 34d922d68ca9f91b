"""What runs beside the candidate: load its source, call its functions, and report as plain data.

The candidate can tamper with all of this, so nothing outside trusts it.
"""

import contextlib
import importlib
import os
import random
import sys
import types
from typing import Any

import numpy.random

from ulmus.sandbox import plain

FILENAME = "<candidate>"


class Guest:
    def __init__(self) -> None:
        self.module = sys.modules["candidate"] = types.ModuleType("candidate")
        self.folder = ""  # where its files lie, if it has several

    def answer(self, message: bytes) -> bytes:
        """Carry out one request. The answer is [status, value], or [status, reason]."""
        try:
            action, *details = plain.loads(message)
            return plain.dumps(["ok", getattr(self, f"_{action}")(*details)])
        except SyntaxError as error:
            failure = [
                "syntax",
                f"{type(error).__name__}: {error.msg}{self._place(error.filename, error.lineno)}",
            ]
        except MemoryError:
            failure = ["limit", "it ran out of memory"]
        except BaseException as error:
            failure = ["error", f"{type(error).__name__}: {error}{self._where(error)}"]
        finally:
            with contextlib.suppress(Exception):
                sys.stdout.flush()
        return plain.dumps([failure[0], failure[1].replace(self.folder, "")])

    def _load(self, prelude: str, files: dict[str, str], seed: int) -> None:
        random.seed(seed)
        numpy.random.seed(seed)
        # Where a generator that is made with no seed gets its entropy.
        vars(numpy.random.bit_generator)["randbits"] = random.getrandbits
        if prelude:
            exec(prelude, vars(self.module))
        if "" in files:
            exec(compile(files[""], FILENAME, "exec"), vars(self.module))
            return
        self.folder = os.getcwd() + os.sep
        for name, text in files.items():
            os.makedirs(os.path.dirname(self.folder + name), exist_ok=True)
            with open(name, "w", encoding="utf-8") as file:
                file.write(text)
        sys.path.insert(0, self.folder)
        first = self.module.__file__ = self.folder + next(iter(files))
        exec(compile(next(iter(files.values())), first, "exec"), vars(self.module))

    def _call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> object:
        home, _, function = name.rpartition(".")
        module = importlib.import_module(home) if home and self.folder else self.module
        if not hasattr(module, function) or (home and not self.folder):
            raise NameError(f"the program defines no {name}()")
        return getattr(module, function)(*args, **kwargs)

    def _where(self, error: BaseException) -> str:
        where, trace = "", error.__traceback__
        while trace:
            where = self._place(trace.tb_frame.f_code.co_filename, trace.tb_lineno) or where
            trace = trace.tb_next
        return where

    def _place(self, path: str | None, line: int | None) -> str:
        if self.folder and path and path.startswith(self.folder):
            return f" (line {line} of {path})"
        return f" (line {line})" if path == FILENAME else ""
