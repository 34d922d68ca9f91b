"""How many of a frontier model's programs run in the sandbox.

python -m benchmarks.real_programs edits.jsonl.xz --python ENV

The data holds one edit a line, from CodeEvolve's published runs: `run`, `child`, `seconds` and `failure`.
"""

import argparse
import json
import lzma
import random
from collections import Counter
from pathlib import Path

from ulmus import CandidateError
from ulmus.sandbox import limits_for, open_sandbox

ENTRY_POINTS = {"circle_packing_square": "circle_packing26", "second_autocorr_ineq": "run"}  # by task
QUICK = 20  # seconds, in the original run


def sample(path: Path, count: int) -> list[dict]:
    with lzma.open(path) as lines:
        edits = [edit for edit in map(json.loads, lines) if edit.get("seconds") is not None]
    quick = [edit for edit in edits if edit["child"] and not edit["failure"] and edit["seconds"] <= QUICK]
    return random.Random(0).sample(quick, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--python", help="an environment with JAX, Optax, SciPy and Numba")
    parser.add_argument("--sandbox", default="kernel")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--timeout", type=float, default=300)
    given, outcomes = parser.parse_args(), Counter()
    with open_sandbox(
        limits_for(4096), given.sandbox, allow_unconfined=False, warn=print, python=given.python
    ) as sandbox:
        for edit in sample(given.data, given.count):
            entry = ENTRY_POINTS[edit["run"].split("/")[1]]
            try:
                with sandbox.load(edit["child"], timeout=given.timeout) as program:
                    program.call(entry)
                outcome = "ran"
            except CandidateError as error:
                outcome = f"{error.status}: {error}"
            outcomes[outcome] += 1
            print(edit["id"], entry, outcome, flush=True)
    for outcome, count in outcomes.most_common():
        print(f"{count:4} {outcome}")


if __name__ == "__main__":
    main()
