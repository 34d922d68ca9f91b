"""`ulmus dataset diffs` beside `git log -p`, each by its own command, so start-up counts.

With no repository given it makes one, whose files are this Python's standard library, edited at random.
"""

import argparse
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from random import Random

import pyarrow.parquet

_ROUNDS = 5
_COMMIT = b"commit refs/heads/main\ncommitter A <a@example.org> 1 +0000\ndata 11\nMove a line\n"


def made(folder: Path, commits: int) -> Path:
    rng = Random(0)
    paths = [
        path
        for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        if path.stat().st_size < 60_000
    ]
    files = {path.name: path.read_bytes().splitlines(keepends=True) for path in paths}
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
    with subprocess.Popen(["git", "-C", folder, "fast-import", "--quiet"], stdin=subprocess.PIPE) as git:
        for _ in range(commits):
            git.stdin.write(_COMMIT)
            for name in rng.sample(list(files), 2):
                lines = files[name]
                lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
                text = b"".join(lines)
                git.stdin.write(b"M 100644 inline %s\ndata %d\n%s\n" % (name.encode(), len(text), text))
    subprocess.run(["git", "-C", folder, "repack", "-adfq"], check=True)
    return folder


def timed(*command: object) -> tuple[float, float]:
    """Seconds, and the MB of its largest process."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="*", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        to = Path(scratch, "set.parquet")
        for folder in parser.parse_args().repositories or [made(Path(scratch, "made"), 4000)]:
            build = sys.executable, "-m", "ulmus", "dataset", "diffs", folder, "--any-licence", "--to", to
            for label, flags in (("the paper's filters", ()), ("all Python", ("--language", "python"))):
                rounds = [
                    (timed("git", "-C", folder, "log", "-p"), timed(*build, *flags)) for _ in range(_ROUNDS)
                ]
                theirs, ours = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))
                memory = max(pair[1][1] for pair in rounds)
                rows = pyarrow.parquet.read_metadata(to).num_rows
                print(
                    f"dataset, {folder.name}, {label} ({rows} rows): "
                    f"{ours:.2f} s in {memory:.0f} MB; git log -p: {theirs:.2f} s; "
                    f"{ours / theirs:.1f}x its time (target under 3x)",
                    flush=True,
                )


if __name__ == "__main__":
    main()
