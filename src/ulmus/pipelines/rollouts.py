"""Getting a candidate's rollouts. Each is logged, none is paid for twice, and no outage is in any."""

from collections.abc import Sequence
from functools import partial

from ulmus.core.seeding import digest
from ulmus.elites.header import Header
from ulmus.models.hosted.faults import Fault
from ulmus.pipelines.attempts import Attempt, Attempts
from ulmus.pipelines.candidates import Candidate
from ulmus.pipelines.examples import Example
from ulmus.pipelines.outages import Outage
from ulmus.pipelines.rollout import Rollout
from ulmus.run.session import Session


class Rollouts:
    """`control` is a candidate with an example that it runs on. If that fails too, the setup is at fault."""

    def __init__(
        self, session: Session[Header], attempts: Attempts, control: tuple[Candidate, Example] | None = None
    ) -> None:
        self._session, self._attempts, self._control = session, attempts, control

    def logged(self, candidate: Candidate, example: Example) -> Rollout | None:
        found = self._session.log.evaluation(self._key(candidate, example))
        return Rollout.read(found) if found else None

    def run(self, candidate: Candidate, examples: Sequence[Example]) -> list[Rollout]:
        """An error counts against the candidate if it comes again, just after the control has worked."""
        if (doubtful := self.try_out(candidate, examples)) and self._control:
            self.repeat(*self._control, afresh=any(isinstance(one.error, Fault) for one in doubtful.values()))
            for at, again in self.try_out(candidate, examples).items():
                self._keep(candidate, examples[at], again.rollout)
        return [rollout for example in examples if (rollout := self.logged(candidate, example))]

    def repeat(self, candidate: Candidate, example: Example, *, afresh: bool = False) -> Rollout:
        """Run a logged pair again, until it works. Its calls are found in the log, unless `afresh`."""
        outage = self._outage()
        while not (
            attempt := self._attempts.run(candidate, [example], lambda *_: None, afresh=afresh)[0]
        ).stands:
            rejection = attempt.error if isinstance(attempt.error, Fault) else None
            outage.wait(attempt.outage or rejection or Fault(None, attempt.rollout.feedback))
        return attempt.rollout

    def try_out(self, candidate: Candidate, examples: Sequence[Example]) -> dict[int, Attempt]:
        """Run what is not logged, through any outage. Gives the attempts with an error, by position."""
        waiting = [at for at, example in enumerate(examples) if not self.logged(candidate, example)]
        latest, outage, is_down = dict[int, Attempt](), self._outage(), False
        while waiting:
            chosen = waiting[:1] if is_down else waiting  # a try may be billed, so one sees if it is back
            keep = partial(self._keep, candidate)
            attempts = self._attempts.run(
                candidate, [examples[at] for at in chosen], keep, retries=outage.tries
            )
            latest |= zip(chosen, attempts, strict=True)
            waiting = [at for at in (*waiting[len(chosen) :], *chosen) if latest[at].outage]
            if not (is_down := all(one.outage for one in attempts)):
                outage.note_progress()
            if waiting and self._session.header.settings.skip_failing and outage.is_past_patience:
                for at in waiting:
                    self._keep(candidate, examples[at], latest.pop(at).rollout)
                break
            if fault := next(filter(None, (one.outage for one in attempts)), None):
                outage.wait(fault)
        return {at: one for at, one in latest.items() if one.error}

    def _outage(self) -> Outage:
        return Outage(self._session.header.settings, self._session.pool.warn)

    def _keep(self, candidate: Candidate, example: Example, rollout: Rollout) -> None:
        self._session.log.add_evaluation(self._key(candidate, example), rollout.evaluation)

    def _key(self, candidate: Candidate, example: Example) -> str:
        return digest(self._session.header.evaluation_salt, list(candidate.items()), example.key)
