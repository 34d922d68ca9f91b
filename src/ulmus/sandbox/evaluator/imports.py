"""Imports from the user's folders without listing them, so that any listing seen is the evaluator's own.

Python lists each folder on its path, which would make any new file beside an evaluator a change of its data.
"""

from __future__ import annotations

import importlib.machinery as machinery
import importlib.util
import os
import sys
from typing import Any

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class _ProbingFinder(machinery.FileFinder):
    def find_spec(self, fullname: str, target: Any = None) -> machinery.ModuleSpec | None:
        base = os.path.join(self.path, fullname.rpartition(".")[2])
        is_folder = os.path.isdir(base)
        for stem, inside in [(os.path.join(base, "__init__"), [base])] * is_folder + [(base, None)]:
            for loader, suffixes in _LOADERS:
                for path in filter(os.path.isfile, (stem + suffix for suffix in suffixes)):
                    return importlib.util.spec_from_file_location(
                        fullname, path, loader=loader(fullname, path), submodule_search_locations=inside
                    )
        if not is_folder:
            return None
        portion = machinery.ModuleSpec(fullname, None)  # of a namespace package
        portion.submodule_search_locations = [base]
        return portion


def import_without_listing() -> None:
    """Install that import hook for every folder but those already on the path, which hold the libraries."""
    libraries = tuple(os.path.join(folder, "") for folder in sys.path if folder)

    def finder_for(folder: str) -> _ProbingFinder:
        if (
            sys.platform != "linux"
            or os.path.join(folder, "").startswith(libraries)
            or not os.path.isdir(folder)
        ):
            raise ImportError("left to Python's own finders")
        return _ProbingFinder(folder, *_LOADERS)

    sys.path_hooks.insert(0, finder_for)
