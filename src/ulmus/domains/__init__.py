"""The built-in tasks. Each is a module with a pydantic class `Options` and a function `task(options)`."""

import importlib
from types import ModuleType

DOMAINS = {"sodarace": "ulmus.domains.sodarace"}


def load(name: str) -> ModuleType:
    return importlib.import_module(DOMAINS[name])
