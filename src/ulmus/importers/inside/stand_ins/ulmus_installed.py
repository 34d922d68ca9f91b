"""Letting an installed package take the place of its stand-in, which comes first on Python's path."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator

_HERE = os.path.dirname(os.path.abspath(__file__))


def prefer_installed(name: str) -> None:
    """Replace a stand-in with the installed package, if there is one. Call it as the stand-in is imported."""
    elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    for finder in sys.meta_path:  # `pip install -e` may have added one
        spec = getattr(finder, "find_spec", lambda *_: None)(name, elsewhere)
        if spec and spec.loader and spec.origin and not spec.origin.startswith(_HERE):
            sys.modules[name] = package = importlib.util.module_from_spec(spec)
            with _without_dotenv():
                spec.loader.exec_module(package)
            return


@contextlib.contextmanager
def _without_dotenv() -> Iterator[None]:
    """Disable `load_dotenv`, with which ShinkaEvolve would load the models' keys as it is imported.

    That import may come before the confinement. The package keeps the function that does nothing.
    """
    try:
        dotenv = vars(importlib.import_module("dotenv"))
    except ImportError:
        dotenv = {}
    real, dotenv["load_dotenv"] = dotenv.get("load_dotenv"), lambda *_, **__: False
    try:
        yield
    finally:
        dotenv["load_dotenv"] = real
