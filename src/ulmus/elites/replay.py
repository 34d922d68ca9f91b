"""Making a run again from its logged replies, with no model."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Reply, Request
from ulmus.elites.header import Header, read_header
from ulmus.elites.settings import CHANGEABLE
from ulmus.models.spec import Sampling
from ulmus.run.database import NotStarted
from ulmus.run.log import Log, request_key
from ulmus.tasks.source import TaskSource


@dataclass
class RecordedModel:
    name: str
    log: Log
    batch: int = 1  # the replayed run's own header decides these
    small: bool = False
    chats: bool = True
    hosted: bool = False

    def overflow(self, request: Request) -> None:
        return None

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        replies = [
            reply for request in requests if (reply := self.log.reply(request_key(self.name, request)))
        ]
        if len(replies) < len(requests):
            raise UlmusError(
                f"The replay needs a reply that {self.log.folder} does not hold: the task or its "
                "scores differ from that run's. To go on with the model, run again without --replay."
            )
        return [replace(reply, dollars=0.0) for reply in replies]


@dataclass(frozen=True)
class Original:
    """A run, and the settings that make it again."""

    log: Log
    settings: Mapping[str, Any]
    header: Header

    @property
    def may_vary(self) -> bool:
        """Whether its scores varied, or its scorer called a model."""
        confirmed = self.log.confirmation()
        return self.header.identity.noisy or self.log.has_judged() or bool(confirmed and confirmed.has_varied)


@contextlib.contextmanager
def replaying(folder: Path, source: TaskSource, given: Mapping[str, Any]) -> Iterator[Original]:
    with Log(folder) as log:
        header = read_header(log)
        if header.domain != source.domain:
            raise UsageError(f"{folder} is a run of {header.name}. Give that task to replay it.")
        if header.window is None:
            raise NotStarted(folder)
        stored = {name: value for name, value in header.settings if name not in CHANGEABLE} | source.storable(
            header.options
        )
        if fixed := sorted(name for name in (*stored, "budget") if given.get(name) is not None):
            raise UsageError(f"A replay takes its settings from {folder}. Leave out: {', '.join(fixed)}.")
        recorded = functools.cache(
            lambda name: RecordedModel(name, log)
        )  # the judge may be one of the models
        scoring = header.scoring_settings  # the arms hold all else that decides what a model is asked
        stored |= {name: getattr(scoring, name) for name in Sampling.model_fields}
        specs = {spec.name: spec.decisive("weight") for spec in scoring.model}
        specs |= {arm.model: {} for arm in header.lineups.arms if arm.model and arm.model not in specs}
        stored["model"] = [{**spec, "name": recorded(name)} for name, spec in specs.items()]
        if judge := header.settings.judge:
            stored["judge"] = {**judge.decisive(), "name": recorded(judge.name)}
        changes = {name: value for name, value in given.items() if value is not None}
        yield Original(log, {**stored, "budget": log.progress(len(log) - 1).evaluated, **changes}, header)
