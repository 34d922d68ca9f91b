"""An agent as bytes: a NumPy archive, which holds no code."""

import hashlib
import io
import zipfile

import numpy as np

from ulmus.core.errors import UlmusError
from ulmus.llm_poet.pairs import Arrays


def packed(agent: Arrays) -> bytes:
    """Pack an agent as bytes. Equal agents give equal bytes, since NumPy stamps no time on an archive."""
    try:
        arrays = {name: np.asarray(agent[name], order="C") for name in sorted(agent.keys())}
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    except (AttributeError, TypeError, ValueError) as error:
        raise UlmusError(
            f"The learner's train() should return a dict of NumPy arrays or numbers, by name: {error!s:.200}"
        ) from None
    return file.getvalue()


def unpacked(body: bytes) -> Arrays:
    try:
        with np.load(io.BytesIO(body), allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise UlmusError("The run's log is damaged: an agent cannot be read.") from None


def key_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]
