"""Weights that were laid out for our kernels, kept on disk beside the Hub's downloads and mapped from there.

A start that finds them needs neither torch nor the checkpoint's own weights. An entry is named after a stamp
of all that it was made from, so one that is out of date is never found. It goes when the next is written.
"""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np
import transformers
from huggingface_hub import constants

from ulmus.models.embedded.loading import DIFF_MARK
from ulmus.models.embedded.native.caching import VERSION
from ulmus.models.embedded.native.processor import WIDE
from ulmus.models.embedded.native.weights import Recipe, Weights

_INDEX, _DRAFT = "index.json", "draft"
# How the names of a model's files end. Its folder may also hold logs and notes.
_MODEL_FILES = (
    *(".safetensors", ".bin", "config.json", ".index.json", DIFF_MARK),
    *("tokenizer.json", ".model", "vocab.json", "merges.txt"),
)


def folder() -> Path:
    return Path(constants.HF_ASSETS_CACHE, "ulmus", "weights")


def stamp_of(sources: Sequence[Path]) -> str:
    """Changes with the folders' model files, and with the code that reads them."""
    files = sorted(path for source in sources for path in source.glob("*") if path.is_file())
    states = [
        (path, (state := path.stat()).st_size, state.st_mtime_ns, state.st_ctime_ns)
        for path in files
        if path.name.endswith(_MODEL_FILES)
    ]
    return hashlib.sha256(repr((states, VERSION, transformers.__version__)).encode()).hexdigest()[:24]


class Entry:
    """One model's weights at one precision, and notes on the model.

    Args:
        sources: The folders that the model is made from.
    """

    def __init__(self, sources: Sequence[Path], stamp: str, *, exact: bool) -> None:
        self._sources, self._stamp = sources, stamp
        self._path = folder() / f"{stamp}-{'exact' if exact else 'int8'}-{WIDE}"

    def read(self) -> tuple[Weights, Any] | None:
        """The weights and the notes, or None if they are not there whole."""
        try:
            index = json.loads((self._path / _INDEX).read_bytes())
            arrays = {name: np.asarray(np.load(self._path / f"{name}.npy", "r")) for name in index["arrays"]}
            return Weights.of(arrays), index["notes"]
        except (OSError, ValueError, KeyError, EOFError):
            return None

    def write(self, recipe: Recipe, notes: object) -> tuple[Weights, Any] | None:
        """Store them, unless another process just has, and read them back. Raises OSError."""
        folder().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder() / "lock"):
            if found := self.read():
                return found
            for other in folder().glob("*/"):
                if other == self._path or not _is_current(other):
                    shutil.rmtree(other, ignore_errors=True)
            (draft := folder() / _DRAFT).mkdir()
            index = {"sources": list(map(str, self._sources)), "arrays": list(recipe), "notes": notes}
            try:
                for name in recipe:
                    with (draft / f"{name}.npy").open("wb") as file:
                        _write_array(file, recipe, name)
                (draft / _INDEX).write_text(json.dumps(index))
                draft.rename(self._path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return self.read()


def _is_current(entry: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, KeyError):
        sources = json.loads((entry / _INDEX).read_bytes())["sources"]
        return entry.name.startswith(stamp_of(list(map(Path, sources))))
    return False


def _write_array(file: BinaryIO, recipe: Recipe, name: str) -> None:
    """A layer at a time, and through to the disk: a power cut could else leave a whole file of zeros."""
    for number, make in enumerate(recipe[name]):
        entry = np.asarray(make(), order="C")
        if not number:
            header = {
                "descr": entry.dtype.str,
                "fortran_order": False,
                "shape": (len(recipe[name]), *entry.shape),
            }
            np.lib.format.write_array_header_1_0(file, header)
        file.write(entry.reshape(-1).data)
    file.flush()
    os.fsync(file.fileno())
