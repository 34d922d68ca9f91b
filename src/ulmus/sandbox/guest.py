"""What runs beside the candidate: load its source, call its functions, and report as plain data.

The candidate can tamper with all of this, so nothing outside trusts it.
"""

import contextlib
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

    def answer(self, message: bytes) -> bytes:
        """Carry out one request. The answer is [status, value], or [status, reason]."""
        try:
            action, *details = plain.loads(message)
            return plain.dumps(["ok", getattr(self, f"_{action}")(*details)])
        except SyntaxError as error:
            failure = ["syntax", f"{type(error).__name__}: {error.msg} (line {error.lineno})"]
        except MemoryError:
            failure = ["limit", "it ran out of memory"]
        except BaseException as error:
            failure = ["error", f"{type(error).__name__}: {error}{_where(error)}"]
        finally:
            with contextlib.suppress(Exception):
                sys.stdout.flush()
        return plain.dumps(failure)

    def _load(self, prelude: str, source: str, seed: int) -> None:
        random.seed(seed)
        numpy.random.seed(seed)
        # Where a generator that is made with no seed gets its entropy.
        vars(numpy.random.bit_generator)["randbits"] = random.getrandbits
        if prelude:
            exec(prelude, vars(self.module))
        exec(compile(source, FILENAME, "exec"), vars(self.module))

    def _call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> object:
        if not hasattr(self.module, name):
            raise NameError(f"the program defines no {name}()")
        return getattr(self.module, name)(*args, **kwargs)


def _where(error: BaseException) -> str:
    where, trace = "", error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == FILENAME:
            where = f" (line {trace.tb_lineno})"
        trace = trace.tb_next
    return where
