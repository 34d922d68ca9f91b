"""Running a benchmark, and what share of its attempts succeeded, with intervals."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ulmus.bench import cases
from ulmus.bench.attempts import Attempt, Fixer
from ulmus.core.clock import Clock
from ulmus.core.confirmation import wilson_interval
from ulmus.core.errors import Announce, CandidateError, Warn
from ulmus.core.records import Evaluation, Status
from ulmus.core.seeding import digest
from ulmus.edits import unified
from ulmus.edits.python import is_new_code, parse
from ulmus.elites.settings import Settings
from ulmus.run.jobs import Trial
from ulmus.sandbox import MB, Limits, open_sandbox
from ulmus.tasks.scoring import failure
from ulmus.training.bugs import Bug


@dataclass(frozen=True)
class Benchmark:
    settings: Settings
    out: Path | None
    announce: Announce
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
        """Try `samples` bugs of each kind, going round them, or else each bug once. No code is run."""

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
        """Try the bugs and report. With `alike`, all attempts at one bug are one observation."""
        fixer = Fixer.of(self.settings, self.announce, self.warn)
        kinds: dict[str, _Tally] = defaultdict(_Tally)
        total, failures = _Tally(), Counter[str]()
        with contextlib.closing(
            fixer.attempts(bugs, evaluate, self.settings, self.out, self.warn)
        ) as attempts:
            for done, attempt in enumerate(attempts, 1):
                bug, is_diff = attempt.bug, fixer.arm.operator == "diff"
                verdicts = {
                    "correct": [is_correct(attempt)],
                    "valid": [is_new_code(attempt.child.genome, bug.before)],
                    "headers": unified.right_headers(attempt.reply, bug.before) if is_diff else [],
                }
                for tally in (kinds[bug.kind], total):
                    tally.add(bug if alike else done, verdicts)
                failures.update([attempt.child.status] * (not attempt.child.ok))
                self.count(done, len(bugs))
        return {
            "model": fixer.arm.model,
            "operator": fixer.arm.operator,
            "temperature": fixer.arm.temperature,
            "seed": fixer.seed,
            "digest": digest([(bug.before, bug.after, bug.message) for bug in dict.fromkeys(bugs)]),
            "rows": [{"task": kind, **tally.shares()} for kind, tally in kinds.items()],
            "all": total.shares(),
            "failures": dict(failures.most_common()),
        }


class _Tally:
    def __init__(self) -> None:
        self._verdicts: dict[str, list[bool]] = defaultdict(list)
        self._observations: dict[str, set[object]] = defaultdict(set)

    def add(self, observation: object, verdicts: Mapping[str, list[bool]]) -> None:
        for name, given in verdicts.items():
            self._verdicts[name] += given
            self._observations[name].update([observation] * bool(given))

    def shares(self) -> dict[str, Any]:
        return {"samples": len(self._verdicts["correct"])} | {
            name: share(sum(given), len(given), len(self._observations[name]))
            for name, given in self._verdicts.items()
        }


def share(count: int, of: int, independent: int) -> dict[str, float] | None:
    """The share `count` of `of`, with Wilson's interval for so many independent observations."""
    if not of:
        return None
    low, high = wilson_interval(mean := count / of, independent)
    return {"count": count, "of": of, "share": mean, "low": low, "high": high}
