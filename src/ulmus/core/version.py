"""Telling whether two machines run the same Ulmus. The number alone does not, between releases."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path


@functools.cache
def build(*packages: str) -> str:
    """The version, and a hash of the source: all of it, or that of some packages."""
    folders = (Path(__file__).parents[1] / package for package in packages or [""])
    files = sorted((file for folder in folders for file in folder.rglob("*.py")), key=Path.as_posix)
    source = hashlib.sha256(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files))
    return f"{importlib.metadata.version('ulmus')}+{source.hexdigest()[:8]}"
