"""The best genome so far, as plain files in the run's folder."""

from pathlib import Path

from ulmus.core import bundle
from ulmus.core.records import Individual
from ulmus.run.run_files import remove_run_files, write_run_file


def best_path(folder: Path, best: Individual, suffix: str) -> Path:
    """The path of the best genome's file, or of its folder if it has several files."""
    return folder / "best" / (f"best_program{suffix}" if "" in best.files else "")


def save_best(folder: Path, best: Individual, suffix: str) -> None:
    """Write the best genome. An earlier best's files are removed, or moved to `kept/` if edited."""
    files = {
        f"best/{name or best_path(folder, best, suffix).name}": text
        for name, text in best.files.items()
        if not name or bundle.is_name(name)  # the run may be someone else's
    }
    remove_run_files(folder, "best", but=files)
    for name, text in files.items():
        write_run_file(folder, name, text.encode(errors="replace"))
