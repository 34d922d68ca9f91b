"""Measuring and removing what a candidate has written."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterable

from ulmus.sandbox.limits import MB, Limits


def unlinked(processes: Iterable[int], device: int | None = None) -> dict[int, int]:
    """Return the sizes, by inode, of the deleted files that these processes still hold open."""
    sizes = {}
    for process in processes:
        with contextlib.suppress(OSError):  # it has just died
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with contextlib.suppress(OSError):
                    file = os.stat(f"/proc/{process}/fd/{descriptor}")
                    if not file.st_nlink and device in (None, file.st_dev):
                        sizes[file.st_ino] = file.st_size
    return sizes


def excess(tops: Iterable[str], limits: Limits, besides: Iterable[int] = ()) -> str:
    """Say which limit the folders have passed, if any, counting further files of the sizes `besides`."""
    sizes, folders = list(besides), list(tops)
    for folder in folders:
        try:
            for entry in os.scandir(folder):
                sizes.append(entry.stat(follow_symlinks=False).st_size)
                folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
                if len(sizes) > limits.files:
                    return f"it made more than {limits.files} files"
        except (FileNotFoundError, NotADirectoryError):
            continue  # removed while we looked
        except OSError:
            return "it made a folder that cannot be measured"
    return f"it wrote more than {limits.scratch / MB:g} MB" if sum(sizes) > limits.scratch else ""


def remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # Python gives up on a tree that is very deep or has no permissions
        script = 'chmod -R u+rwx "$0" && find "$0" -delete'
        subprocess.run(["sh", "-c", script, path], check=True, env={"PATH": os.defpath})


def empty(folder: str) -> None:
    for name in os.listdir(folder):
        remove(os.path.join(folder, name))
