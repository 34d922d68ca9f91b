"""Running a benchmark, and what share of its attempts succeeded, with intervals."""

import contextlib
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ulmus.api.bench import cases
from ulmus.api.bench.attempts import Attempt, Fixer
from ulmus.api.scoring import failure
from ulmus.api.settings import Settings
from ulmus.api.source import Warn
from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError
from ulmus.core.records import Evaluation, Status
from ulmus.edits import unified
from ulmus.edits.python import code_of, parse
from ulmus.runs.jobs import Trial
from ulmus.sandbox import MB, Limits, open_sandbox
from ulmus.training.bugs import Bug

_Z = 1.959964  # of a 95 % interval


@dataclass(frozen=True)
class Bench:
    settings: Settings
    out: Path | None
    tell: Callable[[str], None]
    count: Callable[[int, int], None]  # attempts done, and in all
    warn: Warn

    def parity(self, samples: int) -> dict[str, Any]:
        limits, unconfined = Limits(memory=self.settings.memory * MB), self.settings.allow_unconfined

        def on_all_inputs(trial: Trial, clock: Clock) -> Evaluation:
            try:
                with sandbox.load(trial.genome, timeout=clock.start()) as program:
                    return Evaluation(status=Status.OK, fitness=float(cases.is_parity(program)))
            except CandidateError as error:
                return failure(error)

        with contextlib.closing(open_sandbox(limits, allow_unconfined=unconfined, warn=self.warn)) as sandbox:
            bugs = [bug for bug in cases.PARITY for _ in range(samples)]
            report = self._run(bugs, on_all_inputs, lambda attempt: attempt.child.fitness == 1, alike=False)
        rows = [{"bugs": int(row.pop("task")), **row} for row in report["rows"]]
        return {"benchmark": "parity", **report, "rows": rows}

    def bugs(self, found: Sequence[Bug], samples: int | None) -> dict[str, Any]:
        """So many samples for each kind of bug, going round its bugs; or one for each bug. Nothing is run."""

        def if_it_parses(trial: Trial, clock: Clock) -> Evaluation:
            return Evaluation(status=Status.OK if parse(trial.genome) else Status.SYNTAX)

        def is_exact(attempt: Attempt) -> bool:
            return attempt.child.genome.rstrip() == attempt.bug.after.rstrip() != ""

        kinds = [[bug for bug in found if bug.kind == kind] for kind in sorted({bug.kind for bug in found})]
        bugs = [
            bug for kind in kinds for bug in itertools.islice(itertools.cycle(kind), samples or len(kind))
        ]
        return {"benchmark": "bugs", **self._run(bugs, if_it_parses, is_exact, alike=True)}

    def _run(
        self,
        bugs: Sequence[Bug],
        evaluate: Callable[[Trial, Clock], Evaluation],
        is_correct: Callable[[Attempt], bool],
        *,
        alike: bool,
    ) -> dict[str, Any]:
        """With `alike`, the bugs are a sample of others, so all attempts at one are one observation."""
        fixer = Fixer.of(self.settings, self.tell, self.warn)
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        failures: Counter[str] = Counter()
        with contextlib.closing(
            fixer.attempts(bugs, evaluate, self.settings, self.out, self.warn)
        ) as attempts:
            for done, attempt in enumerate(attempts, 1):
                before = attempt.bug.before
                headers = unified.right_headers(attempt.reply, before) if fixer.arm.operator == "diff" else []
                counts[attempt.bug.kind].update(
                    samples=1,
                    correct=int(is_correct(attempt)),
                    valid=int(_is_new_code(attempt.child.genome, before)),
                    hunks=len(headers),
                    headers=sum(headers),
                )
                failures.update([attempt.child.status] * (not attempt.child.ok))
                self.count(done, len(bugs))
        distinct = Counter(bug.kind for bug in (set(bugs) if alike else bugs))
        return {
            "model": fixer.arm.model,
            "operator": fixer.arm.operator,
            "rows": [{"task": kind, **_shares(counts[kind], distinct[kind])} for kind in counts],
            "all": _shares(sum(counts.values(), Counter()), distinct.total()),
            "failures": dict(failures.most_common()),
        }


def _is_new_code(child: str, parent: str) -> bool:
    """Whether it parses, and differs in more than comments and layout."""
    new, old = (code_of(text.encode(errors="replace")) for text in (child, parent))
    return bool(new) and new != old


def _shares(counts: Counter[str], independent: int) -> dict[str, Any]:
    return {
        "samples": counts["samples"],
        "correct": share(counts["correct"], counts["samples"], independent),
        "valid": share(counts["valid"], counts["samples"], independent),
        "headers": share(counts["headers"], counts["hunks"], min(independent, counts["hunks"])),
    }


def share(count: int, of: int, independent: int) -> dict[str, float] | None:
    """With Wilson's interval, for so many independent observations."""
    if not of:
        return None
    mean, spread = count / of, _Z**2 / independent
    centre = (mean + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (mean * (1 - mean) + spread / 4)) / (1 + spread)
    low, high = (0.0 if count == 0 else centre - half), (1.0 if count == of else centre + half)
    return {"count": count, "of": of, "share": mean, "low": low, "high": high}
