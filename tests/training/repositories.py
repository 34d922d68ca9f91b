"""Small git repositories, and git's own verdict on a patch."""

import os
import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet

from ulmus.training.dataset import Plan, build

MIT = "Permission is hereby granted, free of charge, to any\nperson obtaining a copy of this software"
_AUTHOR = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]


def git(folder, *arguments, **options):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", *_AUTHOR, "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, env=environment, **options).stdout


def repository(name, licence=MIT, *options):
    """With a first commit that gives no row."""
    (folder := Path(name)).mkdir(parents=True)
    git(folder, "init", "-b", "main", *options)
    commit(folder, {"LICENSE": licence}, f"Start {name}")
    return folder


def commit(folder, files, message="Change it for the better"):
    """A content of None deletes the file."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", message)


def counting(name, commits, start=0):
    folder = repository(name)
    for number in range(start, start + commits):
        commit(folder, {"count.py": f"def count(a, b):\n    total = a + b\n    return total * {number}\n"})
    return folder


def built(*folders, warn=print, **plan):
    census = build(list(map(Path, folders)), Path("set.parquet"), Plan(**plan), lambda line: None, warn)
    return pyarrow.parquet.read_table("set.parquet").to_pylist(), census


def applied(path, before, patch, context=3):
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(before.encode())
        flags = ["--whitespace=nowarn"] + ["--unidiff-zero"] * (not context)
        git(scratch, "apply", *flags, "-", input=patch.encode())
        return file.read_bytes().decode()
