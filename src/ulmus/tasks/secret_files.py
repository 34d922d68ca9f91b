"""Finding the secrets that stand in a task's files, so that they are masked if anything quotes them.

The search is bounded, and starts with the likeliest files, so its time does not grow with the folder.
"""

import contextlib
import heapq
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from ulmus.core import secret_shapes, secrets

_MOST_ENTRIES, _MOST_IN_A_FOLDER = 10_000, 2000  # that are listed
_MOST_FILES, _MOST_BYTES, _LARGEST = 500, 2_000_000, 200_000  # that are read
_MOST_IN_A_FILE, _MOST_SECRETS = 50, 200  # more are data, and each makes masking a little slower

_FOR_SECRETS = re.compile(
    r"\.env.*|.*\.(env|pem|key)|env\.(sh|local)|id_(rsa|ed25519|ecdsa)|\.(netrc|pgpass|npmrc|pypirc)"
    r"|(.*[_.-])?(token|(api)?keys?|secrets?|credentials?|passw(or)?ds?)([_.-].*)?",
    re.IGNORECASE,
)
_SETTINGS = {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".sh", ".bat", ".ps1"}
_CODE = {".py", ".ipynb", ".js", ".ts", ".r", ".jl", ".rb", ".go", ".rs", ".java", ".c", ".cpp", ".h"}
_TEXT = {".json", ".txt", ".md", ".xml", ""}
_NOT_THE_USERS = {".git", "__pycache__", "node_modules", "site-packages", "openevolve_output"}
_VARIABLE = re.compile(r"^(?:export )?(\w{1,100}) ?= ?[\"']?([^\n\"']*?)[\"']?(?: #.*)?$", re.MULTILINE)


def secrets_in(places: Iterable[Path]) -> list[str]:
    """Find the secrets in these files, and in the small files of settings, code and text in these folders."""
    found: dict[str, None] = {}
    left = _MOST_BYTES
    for path in map(Path, heapq.nlargest(_MOST_FILES, _files(places), key=_rank)):
        with contextlib.suppress(OSError):
            if _rank(str(path)) and path.is_file() and (size := path.stat().st_size) <= min(left, _LARGEST):
                left -= size
                text = path.read_text(encoding="utf-8-sig", errors="replace")
                found |= dict.fromkeys(itertools.islice(_in_file(path, text), _MOST_IN_A_FILE))
    return list(found)[:_MOST_SECRETS]


def _files(places: Iterable[Path]) -> Iterator[str]:
    """Yield the files in these places, the least deep first. A link to a folder is not followed."""
    folders, left = deque(map(str, places)), _MOST_ENTRIES
    while folders and left > 0:
        if not os.path.isdir(folder := folders.popleft()):
            yield folder
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = sorted(itertools.islice(listing, _MOST_IN_A_FOLDER), key=lambda entry: entry.name)
            left -= len(entries)
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif entry.name not in _NOT_THE_USERS:
                    folders.append(entry.path)


def _rank(path: str) -> int:
    """How likely the file is to hold a secret. With 0, it is not read."""
    suffix = os.path.splitext(name := os.path.basename(path))[1].lower()
    if _FOR_SECRETS.fullmatch(name):
        return 4
    return 3 if suffix in _SETTINGS else 2 if suffix in _CODE else int(suffix in _TEXT)


def _in_file(path: Path, text: str) -> Iterator[str]:
    is_code = path.suffix.lower() in _CODE
    yield from secrets.inside(text, is_code=is_code)
    if is_code or not _FOR_SECRETS.fullmatch(path.name):
        return
    if variables := dict(_VARIABLE.findall(text)):
        yield from secrets.among(variables)
    if len(words := text.split()) <= _MOST_IN_A_FILE:  # a key on its own, as in token.txt
        bare = (word for word in words if re.fullmatch(r"[\w.~+/-]{16,}=*", word))
        yield from filter(secret_shapes.looks_random, bare)
        if len(words) == 1 and not variables and secret_shapes.is_secret_variable(path.stem, words[0]):
            yield words[0]
