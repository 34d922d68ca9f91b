"""Telling whether two machines run the same Ulmus. The number alone does not, between releases."""

import functools
import hashlib
import importlib.metadata
from pathlib import Path


@functools.cache
def build() -> str:
    """The version, and a hash of the source."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    source = hashlib.sha256(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files))
    return f"{importlib.metadata.version('ulmus')}+{source.hexdigest()[:8]}"
