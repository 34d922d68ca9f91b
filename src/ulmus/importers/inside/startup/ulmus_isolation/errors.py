"""Copies exceptions between the processes, with the candidate's lines in their tracebacks."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable
from typing import Any

_MOST_FRAMES = 30
_RAISE = compile("raise error", "", "exec")


def take_apart(error: BaseException, is_own: Callable[[str], bool]) -> list[Any]:
    """Return the arguments for `build`. Only frames in the candidate's own files are included."""
    frames, step = [], error.__traceback__
    while step:
        code = step.tb_frame.f_code
        frames += [(code.co_filename, code.co_name, step.tb_lineno or 1)] if is_own(code.co_filename) else []
        step = step.tb_next
    arguments = error.args
    if isinstance(error, OSError) and error.filename is not None:
        arguments = (*arguments[:2], error.filename)
    attributes = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    return [type(error), arguments, attributes, str(error), frames[-_MOST_FRAMES:]]


def build(
    is_own: Callable[[str], bool],
    kind: Any,
    arguments: tuple[Any, ...],
    attributes: dict[str, Any],
    message: str,
    frames: list[tuple[str, str, int]],
) -> BaseException:
    if not issubclass(type(kind), type) or not issubclass(kind, BaseException):
        raise TypeError("that is not a class of exceptions")
    error: BaseException = kind.__new__(kind)
    error.args = arguments
    if kind.__module__ == "builtins":  # the constructors of others are not run on what a candidate sends
        with contextlib.suppress(Exception):
            error = kind(*arguments)
    public = {name: value for name, value in attributes.items() if not name.startswith("_")}
    vars(error).update({name: value for name, value in public.items() if not hasattr(kind, name)})
    vars(error)["_ulmus_message"] = str(message)
    try:
        str(error)
    except Exception:  # it lacks something that only its constructor sets
        return build(is_own, stand_in(kind.__module__, kind.__name__, kind), (), public, message, frames)
    traceback = None
    for file, function, line in reversed(frames[-_MOST_FRAMES:]):
        if is_own(file):  # or the evaluator would quote any file to the model
            traceback = types.TracebackType(traceback, _frame(file, function, line), -1, line)
    return error.with_traceback(traceback)


def stand_in(module: str, name: str, base: Any) -> type:
    """Make an exception class that stands in for one of the other process's."""
    members = {"__module__": module, "__str__": lambda self: vars(self).get("_ulmus_message", "")}
    is_sound = issubclass(type(base), type) and issubclass(base, BaseException)
    return type(name.rpartition(".")[2], (base if is_sound else Exception,), members)


def _frame(file: str, function: str, line: int) -> types.FrameType:
    try:
        code = _RAISE.replace(co_filename=file, co_name=function, co_firstlineno=line)
        types.FunctionType(code, {"error": KeyError})()
    except KeyError as error:
        assert error.__traceback__ and error.__traceback__.tb_next
        return error.__traceback__.tb_next.tb_frame
    raise AssertionError
