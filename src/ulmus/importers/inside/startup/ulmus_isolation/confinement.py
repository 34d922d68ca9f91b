"""The Landlock layer that keeps a candidate from the evaluator's files, memory and descriptors."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from typing import Any

from .evaluation import VARIABLE, Evaluation

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE, _CONTROL_DEVICE = 1, 2, 4, 8, 1 << 14, 1 << 15
_READ = _EXECUTE | _READ_FILE
_ON_FILES = _READ | _WRITE_FILE | _TRUNCATE | _CONTROL_DEVICE
_RULE = struct.Struct("=Qi")

_syscall = ctypes.CDLL(None, use_errno=True).syscall


def _call(*arguments: Any) -> int:
    result: int = _syscall(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


_VERSION = _call(_CREATE_RULESET, None, 0, 1)
_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15}.get(_VERSION, 16 + (_VERSION >= 9))
_HANDLED = (1 << _RIGHTS) - 1 - _LIST  # imports need to list folders
_SCOPED = 0b11 if _VERSION >= 6 else 0  # signals and abstract sockets stay inside
_ATTRIBUTES = struct.pack("QQQ", _HANDLED, 0, _SCOPED)


def confine(evaluation: Evaluation, also: Iterable[str] = ()) -> None:
    """Add the layer to a process with one thread. It only restricts, so it may name more than is allowed."""
    fields = evaluation.fields
    # In /proc, Landlock refuses a process's memory and descriptors to any process with more layers.
    read = [*fields["system"], evaluation.program, *evaluation.files, *also]
    write = [evaluation.scratch, *fields["devices"], *fields["writable"]]
    if evaluation.mode == "exploring":
        read += [evaluation.task, *fields["linked"], *fields["read"]]
        write += fields["write"]
    if evaluation.is_learning:
        _note_files(evaluation)
    ruleset = _call(_CREATE_RULESET, _ATTRIBUTES, len(_ATTRIBUTES), 0)
    for paths, access in ((read, _READ), (write, _HANDLED)):
        for path in paths:
            try:
                place = os.open(path, os.O_PATH)
            except OSError:
                continue
            if _syscall(_ADD_RULE, ruleset, 1, _RULE.pack(access, place), 0):  # it is not a folder
                _call(_ADD_RULE, ruleset, 1, _RULE.pack(access & _ON_FILES, place), 0)
            os.close(place)
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    os.environ.pop(VARIABLE, None)
    os.environ["HOME"] = os.environ["TMPDIR"] = os.environ["TEMP"] = evaluation.scratch
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = evaluation.scratch


def enter_scratch(evaluation: Evaluation) -> None:
    """Work in the candidate's own folder, where links make relative paths find the files that it may read."""
    start = evaluation.task + os.sep
    names = {path[len(start) :].partition(os.sep)[0] for path in evaluation.files if path.startswith(start)}
    for name in os.listdir(evaluation.task) if evaluation.is_learning else names:
        with contextlib.suppress(FileExistsError):
            os.symlink(start + name, os.path.join(evaluation.scratch, name))
    os.chdir(evaluation.scratch)


def _note_files(evaluation: Evaluation) -> None:
    """Note the files of the task and of the grants that the seed tries to use."""
    evaluation.open_notes()
    fields = evaluation.fields

    def within(path: str, folders: Iterable[str]) -> list[str]:
        return [folder for folder in folders if (path + os.sep).startswith(folder + os.sep)]

    def note(event: str, details: tuple[Any, ...]) -> None:
        if event not in ("open", "ctypes.dlopen", "import", "sqlite3.connect"):
            return
        given = details[event == "import"]
        if not isinstance(given, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(given))
        real = os.path.realpath(path)
        if within(path, [evaluation.scratch]) and not within(real, [evaluation.scratch]):
            path = evaluation.task + path[len(evaluation.scratch) :]
        if event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR):
            for grant in within(real, fields["write"]):
                evaluation.note("writes", grant)
        elif not os.path.isfile(path):
            return
        elif within(path, [evaluation.task]):
            evaluation.files.add(path)
            evaluation.note("reads", os.path.relpath(path, evaluation.task))
        elif within(real, [*fields["read"], *fields["write"]]) and not within(real, fields["system"]):
            package = os.path.dirname(real).removesuffix(os.sep + "__pycache__")
            is_module = real.endswith((".py", ".pyc")) and os.path.exists(
                os.path.join(package, "__init__.py")
            )
            evaluation.files.add(path)
            evaluation.note("reads", package if is_module else real)

    sys.addaudithook(note)
