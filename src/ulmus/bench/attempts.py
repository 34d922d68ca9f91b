"""Asking an operator to fix each bug, with a run's machinery: its batches, its retries and its log."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from ulmus import models
from ulmus.core.clock import Clock
from ulmus.core.errors import Announce, UsageError, Warn, unknown
from ulmus.core.model import Model, Request, is_instructed, writes_diffs
from ulmus.core.operator import Asking, Brief, Operator, Parents
from ulmus.core.reasoning import without_reasoning
from ulmus.core.records import MAX_GENOME, Evaluation, Individual, Status
from ulmus.core.seeding import digest, stream
from ulmus.core.task import Task, TaskOperators
from ulmus.edits.commits import FIX
from ulmus.edits.python import function_in
from ulmus.elites.settings import Settings
from ulmus.models.spec import ModelSpec
from ulmus.operators import CONTROLS, OPERATORS
from ulmus.operators.conversation import Conversation
from ulmus.operators.prompts import note, room_for
from ulmus.operators.variation import Arm, Variation, choose_arms
from ulmus.run.calling import Caller
from ulmus.run.dispatcher import Dispatcher
from ulmus.run.folder import claim
from ulmus.run.jobs import Jobs, Proposal, Trial, Waits
from ulmus.run.log import Log
from ulmus.run.model_pool import ModelPool
from ulmus.run.spending import Spending
from ulmus.run.written_files import content_hash
from ulmus.training.bugs import Bug

_IN_FLIGHT = 64
_REHEARSED = 20


@dataclass(frozen=True)
class Attempt:
    bug: Bug
    child: Individual
    reply: str


def _write_again(parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    """The paper's prompt for a plain model: the code, a comment and `def`. A run's gives more away."""
    code = parents[0].genome
    request = Request(
        f"{code.rstrip()}\n\n{note(brief.instruction, brief)}def",
        stop=(r"\n[^\s)]",),
        ends=("\ndef ", "\nclass ", "\nif ", "\n#"),
        max_tokens=room_for(code),
        temperature=0.8,
        top_p=0.95,
    )
    return function_in("def", (yield request)) + "\n"


_TASK = Task(
    ("",), None, "", Brief(aim="none"), operators=TaskOperators({"complete": Operator(_write_again)})
)
_VARIATION = Variation(_TASK, MAX_GENOME)


@dataclass(frozen=True)
class Fixer:
    """An operator with its model."""

    arm: Arm
    loaded: Mapping[str, Model]
    seed: int

    @classmethod
    def of(cls, settings: Settings, announce: Announce, warn: Warn) -> "Fixer":
        if wrong := next((name for name in settings.operator if name not in OPERATORS), None):
            raise unknown("operator", wrong, OPERATORS.keys() - {"guided", "random"})
        if set(settings.operator) & CONTROLS.keys():
            return cls(Arm(settings.operator[0]), {}, settings.seed)
        pool = ModelPool(warn)
        used = pool.load(settings.model or [ModelSpec.model_validate(models.DEFAULT)], settings, announce)
        pool.check_keys()
        model = used[0][1]
        usual = "diff" if writes_diffs(model) else "rewrite" if is_instructed(model) else "complete"
        [arm] = choose_arms(settings.operator or [usual], used, _TASK, None)
        return cls(arm, pool.loaded, settings.seed)

    def attempts(
        self,
        bugs: Sequence[Bug],
        evaluate: Callable[[Trial, Clock], Evaluation],
        settings: Settings,
        out: Path | None,
        warn: Warn,
    ) -> Generator[Attempt, None, None]:
        """Make one attempt at each bug, in order. Replies that the folder holds are not asked for again."""
        shortest = sorted(bugs, key=lambda bug: len(bug.before))[:_REHEARSED]
        _VARIATION.rehearse([self.arm], list(map(_parent, shortest)), self.loaded, fit=1)
        with _log(out) as log:
            for name in self.loaded if out else ():
                _check_weights(name, log)
            caller = Caller(log, Spending(log), warn)
            # Ids start at 1, since a run's first child is refused if it does not fit the context.
            jobs = Jobs(
                caller, self.loaded, salt=evaluate.__name__, noisy=False, children=range(len(bugs) + 1)
            )
            dispatcher = Dispatcher(
                jobs, self.loaded, evaluate, workers=settings.workers or 1, timeout=settings.timeout
            )
            done: list[Attempt] = []
            try:
                for _ in self._steps(dict(enumerate(bugs, 1)), jobs, done.append):
                    yield from done
                    done.clear()
                    dispatcher.work()
                yield from done
            finally:
                dispatcher.stop(interrupted=isinstance(sys.exception(), KeyboardInterrupt | GeneratorExit))
                dispatcher.join()

    def _steps(self, bugs: Mapping[int, Bug], jobs: Jobs, report: Callable[[Attempt], None]) -> Waits[None]:
        size = max((model.batch for model in self.loaded.values()), default=1)
        conversations: dict[int, Conversation] = {}
        arm, started = self.arm, 1
        for id, bug in bugs.items():
            while started <= len(bugs) and started + size <= id + _IN_FLIGHT:
                cohort = range(started, started := min(started + size, len(bugs) + 1))
                conversations |= {job: self._start(job, bugs[job]) for job in cohort}
                yield from jobs.start(
                    {
                        job: Proposal(conversations[job], arm.operator, (0,), arm.model, alone=arm.hosted)
                        for job in cohort
                    }
                )
            child = yield from jobs.result(id)
            report(Attempt(bug, child, _said(conversations.pop(id))))

    def _start(self, job: int, bug: Bug) -> Conversation:
        is_vague = bug.message == FIX and self.arm.operator in ("rewrite", "replace")
        instruction = "Fix its bugs, and change nothing else." if is_vague else bug.message
        rng = stream(self.seed, job, "variation")
        return _VARIATION.vary(self.arm, (_parent(bug),), rng, instruction=instruction, filename=bug.path)


def _said(conversation: Conversation) -> str:
    """The model's last answer, if it gave one."""
    for request, reply in conversation.turns[-1:]:
        if reply.finish in ("stop", "length"):
            return without_reasoning(reply.text) if request.chat else reply.text
    return ""


def _parent(bug: Bug) -> Individual:
    return Individual(id=0, genome=bug.before, status=Status.OK, fitness=0.0)


def _check_weights(model: str, log: Log) -> None:
    """Refuse a model that was tuned again under its name, since replies are kept by that name."""
    if not model.startswith("hf:") or not (folder := Path(model.removeprefix("hf:")).expanduser()).is_dir():
        return
    files = sorted(path for path in folder.iterdir() if path.suffix in (".safetensors", ".bin"))
    now = np.array(list(bytes.fromhex(digest(list(map(content_hash, files))))), np.float64)
    if not np.array_equal(log.fitted(f"weights of {model}", lambda: now), now):
        raise UsageError(f"{log.folder} holds the replies of other weights of {model}. Give another --out.")


@contextlib.contextmanager
def _log(out: Path | None) -> Iterator[Log]:
    with tempfile.TemporaryDirectory(prefix="ulmus-") as scratch, claim(out or Path(scratch)) as log:
        if log.header():
            raise UsageError(f"{out} holds a run. Give the benchmark a folder of its own.")
        yield log
