"""The best genome so far, as plain files in the run's folder."""

import contextlib
from pathlib import Path

from ulmus.api.files import replacing
from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.core.records import Individual


def best_path(folder: Path, best: Individual, suffix: str) -> Path:
    """A file, or for a genome of several files their folder."""
    return folder / "best" / (f"best_program{suffix}" if "" in best.files else "")


def save_best(folder: Path, best: Individual, suffix: str) -> None:
    for name, text in best.files.items():
        if not name or bundle.is_name(name):  # the run may be someone else's
            path = best_path(folder, best, suffix) / name
            if any(parent.is_symlink() for parent in path.parents if folder in parent.parents):
                raise UsageError(f"{path} lies behind a link, which may lead anywhere. Remove the link.")
            with contextlib.suppress(OSError):  # writing says what is wrong
                path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, follow_links=False) as file:
                file.write(text.encode(errors="replace"))
