"""Jobs in flight, each on its way from a proposal through a reply and an evaluation to an individual.

Nothing here waits or works. What the log does not already hold is put in `batches` and `trials`, for
threads (`crew.py`) or for the user (ask and tell) to do. So a resumed run takes the same path as a new one.
"""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply
from ulmus.core.operator import Question
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.core.seeding import digest
from ulmus.runs.log import Log

T = TypeVar("T")
Waits = Generator[None, None, T]  # yields whenever it needs a batch or a trial to be done

MAX_GENOME = 1_000_000  # characters


@dataclass(frozen=True)
class Proposal:
    child: Question | str | CandidateError
    operator: str = "seed"
    parents: tuple[int, ...] = ()
    model: str | None = None


@dataclass(frozen=True)
class Batch:
    model: str
    questions: Mapping[int, Question]


@dataclass(frozen=True)
class Trial:
    """One genome to evaluate. Its key, and the random seed made from it, are the same for its twins."""

    key: str
    genome: str
    is_seed: bool


class Jobs:
    """`salt` is all that an evaluation depends on besides the genome. Ids from `stop` on are over budget."""

    def __init__(self, log: Log, *, salt: str, noisy: bool, stop: int) -> None:
        self.batches: deque[Batch] = deque()
        self.trials: deque[Trial] = deque()
        self._log, self._salt, self._noisy, self._stop = log, salt, noisy, stop
        self._start = len(log)
        self._proposals: dict[int, Proposal] = {}
        self._versions: dict[int, deque[str]] = {}  # the first is being evaluated
        self._outcomes: dict[int, tuple[str, Evaluation]] = {}
        self._waiting: dict[str, list[int]] = {}

    def start(self, proposals: Mapping[int, Proposal]) -> None:
        """Start a cohort. Its batch is asked for whole, even where the budget ends inside it."""
        questions: dict[str, dict[int, Question]] = {}
        for id, proposal in proposals.items():
            if self._start <= id < self._stop:
                self._proposals[id] = proposal
            if isinstance(proposal.child, Question):
                assert proposal.model is not None
                questions.setdefault(proposal.model, {})[id] = proposal.child
            elif id in self._proposals:
                self._try(id, [proposal.child] if isinstance(proposal.child, str) else proposal.child)
        for model, asked in questions.items():
            if all(self._log.reply(model, question.request) for question in asked.values()):
                self.replied(Batch(model, asked))
            elif asked.keys() & self._proposals.keys():
                self.batches.append(Batch(model, asked))

    def save_replies(self, batch: Batch, replies: Sequence[Reply]) -> None:
        """Any thread may call this, before the writer calls `replied`."""
        calls = zip(batch.questions.items(), replies, strict=True)
        self._log.add_replies(batch.model, ((id, question.request, reply) for (id, question), reply in calls))

    def replied(self, batch: Batch) -> None:
        for id, question in batch.questions.items():
            if id in self._proposals:
                reply = self._log.reply(batch.model, question.request)
                assert reply is not None
                self._try(id, _read(question, reply))

    def save_evaluation(self, trial: Trial, evaluation: Evaluation) -> None:
        """Any thread may call this, before the writer calls `evaluated`."""
        if evaluation.ok or not trial.is_seed:  # a seed's failure is the setup's, and will be mended
            self._log.add_evaluation(trial.key, evaluation)

    def evaluated(self, trial: Trial, evaluation: Evaluation) -> None:
        for id in self._waiting.pop(trial.key):
            self._settle(id, evaluation)

    def result(self, id: int) -> Waits[Individual]:
        """The job's individual. Ask in order, and log each before the next: that makes twins duplicates."""
        while id not in self._outcomes or id in self._versions:
            yield
        genome, evaluation = self._outcomes.pop(id)
        proposal = self._proposals.pop(id)
        if genome and not self._noisy and (original := self._log.original(genome)) is not None:
            evaluation = Evaluation(status=Status.DUPLICATE, feedback=f"the same as individual {original}")
        return Individual(
            id=id,
            genome=genome,
            parents=proposal.parents,
            operator=proposal.operator,
            model=proposal.model,
            **vars(evaluation),
        )

    def _try(self, id: int, versions: Sequence[str] | CandidateError) -> None:
        if isinstance(versions, CandidateError):
            self._outcomes[id] = "", Evaluation(status=versions.status, feedback=str(versions))
            return
        self._versions[id] = deque(versions)
        self._evaluate_next(id)

    def _evaluate_next(self, id: int) -> None:
        genome = self._versions[id][0]
        key = digest(self._salt, genome, id if self._noisy else None)
        if key in self._waiting:
            self._waiting[key].append(id)
        elif evaluation := self._log.evaluation(key):
            self._settle(id, evaluation)
        else:
            self._waiting[key] = [id]
            self.trials.append(Trial(key, genome, is_seed=not self._proposals[id].parents))

    def _settle(self, id: int, evaluation: Evaluation) -> None:
        """Keep the first version that is valid, or else the first version."""
        genome = self._versions[id].popleft()
        if evaluation.ok or id not in self._outcomes:
            self._outcomes[id] = genome, evaluation
        if evaluation.status in (Status.OK, Status.TIMEOUT) or not self._versions[id]:
            del self._versions[id]
        else:
            self._evaluate_next(id)


def _read(question: Question, reply: Reply) -> Sequence[str] | CandidateError:
    if reply.finish == "too_long":
        return CandidateError(reply.text, Status.TOO_LONG)
    if len(reply.text) > MAX_GENOME:
        return CandidateError(f"the reply has more than {MAX_GENOME:,} characters", Status.LIMIT)
    try:
        return question.read(reply)
    except CandidateError as error:
        return error
