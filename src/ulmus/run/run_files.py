"""The files that Ulmus keeps up to date in a run's folder, such as the best program and the report.

The user cannot give them other names, so whatever else stands in the way is moved to `kept/`, with a warning.
The run may be someone else's, so no link is followed.
"""

import contextlib
import itertools
import os
from collections.abc import Collection
from functools import partial
from pathlib import Path

from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.report.meter import warn
from ulmus.run.output_files import drafted, explained
from ulmus.run.written_files import WrittenFiles


def write_run_file(folder: Path, name: str, content: bytes) -> Path:
    """Write a file in a run's folder, and give its path. `name` is relative, with slashes."""
    path, written = _inside(folder, name), WrittenFiles(folder)
    with explained(path):
        is_same = _holds(path, content)
        if is_same and written.is_untouched(name):
            return path
        for parent in reversed(Path(name).parents[:-1]):  # not the run's folder, which may have been renamed
            if (folder / parent).is_file():
                _keep(folder, parent.as_posix())
            (folder / parent).mkdir(exist_ok=True)
        if os.path.lexists(path) and not is_same and not written.is_untouched(name):
            _keep(folder, name)
        with drafted(path, partial(written.expect, name)) as file:
            file.write(content)
    return path


def remove_run_files(folder: Path, under: str, but: Collection[str]) -> None:
    """Take away what Ulmus wrote in that part of the folder, and the folders that this leaves empty."""
    written = WrittenFiles(folder)
    for name in written.names():
        top, _, rest = name.partition("/")
        if top != under or name in but or not bundle.is_name(rest):
            continue
        with explained(path := _inside(folder, name)):
            if written.is_untouched(name):
                path.unlink()
            elif os.path.lexists(path):
                _keep(folder, name)
            written.forget(name)
        with contextlib.suppress(OSError):
            for parent in Path(name).parents[:-2]:
                (folder / parent).rmdir()


def _holds(path: Path, content: bytes) -> bool:
    is_plain = path.is_file() and not path.is_symlink()
    return is_plain and path.stat().st_size == len(content) and path.read_bytes() == content


def _keep(folder: Path, name: str) -> None:
    places = (_inside(folder, f"kept/{number}/{name}") for number in itertools.count(1))
    place = next(place for place in places if not os.path.lexists(place))
    for parent in reversed(place.relative_to(folder).parents[:-1]):
        (folder / parent).mkdir(exist_ok=True)
    (folder / name).rename(place)
    warn(f"{folder / name} was edited, or is not known to be from Ulmus, so it is kept as {place}.")


def _inside(folder: Path, name: str) -> Path:
    if any((folder / parent).is_symlink() for parent in Path(name).parents[:-1]):
        raise UsageError(f"{folder / name} lies behind a link, which may lead anywhere. Remove the link.")
    return folder / name
