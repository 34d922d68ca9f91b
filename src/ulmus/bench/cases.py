"""The bugs to fix: 4-Parity's, a file's, or those made from a tree of Python."""

import contextlib
import itertools
import json
import os
import sysconfig
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from ulmus.core.errors import UsageError
from ulmus.core.tables import Columns
from ulmus.edits.python import is_new_code
from ulmus.run.output_files import replacing
from ulmus.sandbox import Program
from ulmus.training.bugs import GITHUB_KINDS, Bug, make_bugs
from ulmus.training.pairs import holds_diffs, is_held_out
from ulmus.training.parquet import rows_of

_COLUMNS = Columns(
    ("prompt_code", "correct_code"),
    "Give the columns prompt_code and correct_code, and task if you like.",
    verbatim=True,
)
_MAX_FILE = 1_000_000  # bytes of a source file
_NOT_SOURCE = {"site-packages", "dist-packages", "node_modules", "__pycache__"}
_NOT_LIBRARY = {"test", "tests", "idle_test"}  # of the standard library, which some systems leave out


def parity(bugs: int) -> str:
    """The 4-Parity function with bugs: the first four misname a bit each, and the fifth is the modulus."""
    bits = ", ".join(f"{'c' if bit <= bugs else 'b'}{bit}" for bit in range(1, 5))
    return (
        "def parity(b1, b2, b3, b4):\n"
        '    """Give 1 if an odd number of the bits are set, and 0 if an even number are."""\n'
        f"    bit_sum = sum([{bits}])\n"
        f"    return bit_sum % {3 if bugs == 5 else 2}\n"
    )


PARITY = [Bug(str(bugs), parity(bugs), parity(0), "parity.py") for bugs in range(1, 6)]


def is_parity(program: Program) -> bool:
    answers = [(program.call("parity", *bits), sum(bits) % 2) for bits in itertools.product((0, 1), repeat=4)]
    return all(isinstance(given, int | float) and given == right for given, right in answers)


def read_bugs(data: Path | None, each: int, max_length: int, seed: int) -> tuple[list[Bug], int]:
    """Give bugs in a random order, and how many were too long. A tree gives `each` of each kind."""
    found = (
        _made(data, each, seed)
        if data is None or data.is_dir() or data.suffix == ".py"
        else _read(data, max_length)
    )
    bugs, long = [], 0
    for bug in found:
        if max(len(bug.before), len(bug.after)) <= max_length:
            bugs.append(bug)
        else:
            long += 1
    if not bugs:
        reason = (
            f"All {long:,} are longer than --max-length"
            if long
            else "It needs rows, or .py files with short functions; a bare clone has none"
        )
        raise UsageError(f"{data or 'The standard library'} gives no bug to fix. {reason}.")
    return Random(seed).sample(bugs, len(bugs)), long


def save_bugs(bugs: Sequence[Bug], to: Path) -> None:
    if to.suffix.lower() != ".json":
        raise UsageError(f"The bugs are saved as JSON, so {to} should end in .json.")
    rows = [
        {
            "prompt_code": bug.before,
            "correct_code": bug.after,
            "task": bug.kind,
            "path": bug.path,
            "message": bug.message,
        }
        for bug in bugs
    ]
    with replacing(to) as file:
        file.write(json.dumps(rows, indent=1).encode())


def _read(path: Path, max_length: int) -> Iterator[Bug]:
    if holds_diffs(path):
        yield from _held_out(path, max_length)
        return
    for row in rows_of(path, _COLUMNS, "task"):
        texts = (row[name].replace("\r\n", "\n") for name in _COLUMNS.needed)
        own = {name: row[name] for name in ("path", "message") if row.get(name)}
        yield Bug(row.get("task", "").strip().lower() or "bug", *texts, **own)


def _held_out(path: Path, max_length: int) -> Iterator[Bug]:
    """The test split's edits of Python files, but for short ones whose own answer would not be valid."""
    columns, rows = Columns(("path", "before", "after", "message"), "Make it with `ulmus dataset diffs`."), 0
    for row in rows_of(path, columns, "kind", "split"):
        if is_held_out(row, path) and row["before"] and row["path"].endswith(".py"):
            bug = Bug(row.get("kind", "commit"), row["before"], row["after"], row["path"], row["message"])
            if len(bug.after) > max_length or is_new_code(bug.after, bug.before):
                rows += 1
                yield bug
    if not rows:
        raise UsageError(f"The test split of {path} has no edit of a Python file. Build it with --hold-out.")


def _made(tree: Path | None, each: int, seed: int) -> Iterator[Bug]:
    if tree and not tree.exists():
        raise UsageError(f"There is no {tree}. Check the path.")
    root = tree or Path(sysconfig.get_path("stdlib"))
    skipped = _NOT_SOURCE | (set() if tree else _NOT_LIBRARY)
    files = {root.name: root} if root.is_file() else {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in skipped and not name.startswith(".")]
        paths = (Path(folder, name) for name in names if name.endswith(".py"))
        files |= {path.relative_to(root).as_posix(): path for path in paths}

    def read(name: str) -> str:
        with contextlib.suppress(OSError, SyntaxError, UnicodeError):
            if files[name].is_file() and files[name].stat().st_size <= _MAX_FILE:
                with tokenize.open(files[name]) as file:
                    return file.read()
        return ""

    return make_bugs(list(files), read, each * len(GITHUB_KINDS), GITHUB_KINDS, Random(seed))
