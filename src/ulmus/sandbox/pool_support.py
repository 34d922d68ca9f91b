"""Patches `multiprocessing` and joblib so that they work inside the sandbox. Nothing here confines.

They keep their locks and shared memory in /dev/shm, which holds other programs' data, so these move to the
scratch folder. A private /dev/shm would need user namespaces, which Docker and Ubuntu forbid.

A copy of this file is the `sitecustomize` of each interpreter that a candidate starts, so it imports only
the standard library.
"""

import importlib.machinery
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_SEMAPHORE_SIZE = 64  # bytes; no C library's sem_t is larger


def _shared_path(name: str) -> str:
    return os.path.join(_SHARED, "shm-" + name.replace("/", ""))


def _semaphores_in_scratch(module: Any) -> None:
    import ctypes
    import mmap

    native, libc = module.SemLock, ctypes.CDLL(None)
    # Given no name, the native class takes the address of any semaphore.
    at_address = vars(native)["_rebuild"]

    def mapped(name: str | None, flags: int) -> Any:
        if name is None:
            return ctypes.c_char.from_buffer(mmap.mmap(-1, _SEMAPHORE_SIZE))
        file = os.open(_shared_path(name), os.O_RDWR | flags, 0o600)
        try:
            os.ftruncate(file, _SEMAPHORE_SIZE)
            return ctypes.c_char.from_buffer(mmap.mmap(file, _SEMAPHORE_SIZE))
        finally:
            os.close(file)

    class SemLock(native):  # type: ignore[misc,valid-type]
        name = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            kept = None if unlink else name
            memory = mapped(kept, os.O_CREAT | os.O_EXCL)
            if libc.sem_init(ctypes.byref(memory), 1, value):
                raise ValueError(f"a semaphore cannot have the value {value}")
            return cls._around(memory, kind, maxvalue, kept)

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
            return cls._around(mapped(name, 0), kind, maxvalue, name)

        @classmethod
        def _around(cls, memory: Any, kind: int, maxvalue: int, name: str | None) -> Any:
            lock = at_address(cls, ctypes.addressof(memory), kind, maxvalue, None)
            lock.memory, lock.name = memory, name
            return lock

    module.SemLock, module.sem_unlink = SemLock, lambda name: os.unlink(_shared_path(name))


def _shared_memory_in_scratch(module: Any) -> None:
    module.shm_open = lambda name, flags, mode=0o777: os.open(_shared_path(name), flags, mode)
    module.shm_unlink = lambda name: os.unlink(_shared_path(name))


def _heap_in_scratch(module: Any) -> None:
    module.Arena._dir_candidates = []


def _children_load_this_file(module: Any) -> None:
    module._args_from_interpreter_flags = lambda: ["-B"]  # the server's own -S would be passed on


def _spawn_for_a_fork_server(module: Any) -> None:
    """Use spawn instead: a fork server listens on a socket, which most kernels cannot confine."""
    module.Popen = importlib.import_module("multiprocessing.popen_spawn_posix").Popen


def _without_a_leak_check(module: Any) -> None:
    module._USE_PSUTIL = False  # it reads /proc, and a worker dies if it cannot


_SHARED = ""  # the scratch folder
_CHANGES: dict[str, Callable[[Any], None]] = {
    "_multiprocessing": _semaphores_in_scratch,
    "_posixshmem": _shared_memory_in_scratch,
    "multiprocessing.heap": _heap_in_scratch,
    "multiprocessing.util": _children_load_this_file,
    "multiprocessing.popen_forkserver": _spawn_for_a_fork_server,
    "joblib.externals.loky.process_executor": _without_a_leak_check,
    "loky.process_executor": _without_a_leak_check,
}


class _Changing:
    """Loads a module as its own loader does, and then changes it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _CHANGES[module.__name__](module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in _CHANGES:
            return None
        finders = importlib.machinery.BuiltinImporter, importlib.machinery.PathFinder
        spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec:
            spec.loader = _Changing(spec.loader)  # type: ignore[assignment]
        return spec


def install(scratch: str) -> None:
    """Patch each module when it is first imported, so that a candidate with no pool pays nothing."""
    global _SHARED
    _SHARED = os.environ["JOBLIB_TEMP_FOLDER"] = scratch
    sys.meta_path.insert(0, _Finder)


if __name__ == "sitecustomize":
    install(os.path.dirname(os.path.dirname(__file__)))
