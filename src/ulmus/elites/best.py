"""The best genome so far, as plain files in the run's folder."""

from pathlib import Path

from ulmus.core import bundle
from ulmus.core.records import Individual
from ulmus.run.run_files import remove_run_files, write_run_file


def best_path(folder: Path, best: Individual, suffix: str) -> Path:
    """A file, or for a genome of several files their folder."""
    return folder / "best" / (f"best_program{suffix}" if "" in best.files else "")


def save_best(folder: Path, best: Individual, suffix: str) -> None:
    """Files of an earlier best go, and one that a person has edited is moved to `kept/`."""
    files = {
        f"best/{name or best_path(folder, best, suffix).name}": text
        for name, text in best.files.items()
        if not name or bundle.is_name(name)  # the run may be someone else's
    }
    remove_run_files(folder, "best", but=files)
    for name, text in files.items():
        write_run_file(folder, name, text.encode(errors="replace"))
