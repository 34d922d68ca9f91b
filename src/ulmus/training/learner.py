"""A model that learns during a run (OpenELM section 7), from its replies that entered the archive."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np
import torch

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Model, Reply, Request
from ulmus.models.embedded.adapters import Adapter
from ulmus.models.embedded.hardware import TURN
from ulmus.models.embedded.model import EmbeddedModel
from ulmus.run.log import Log
from ulmus.training.examples import Example
from ulmus.training.lessons import Lessons

_BATCH = 4
_CHOICE = 4  # a lesson's examples are the best of so many times as many recent entrants


@dataclass(frozen=True)
class Curriculum:
    first: int  # the id of the run's first child
    every: int  # adapter n learns from the children before n times this many
    steps: int
    rate: float
    seed: int


class LearningModel:
    """A request names its adapter, which is learnt from the log when it is first needed."""

    hosted = False

    def __init__(self, model: Model, curriculum: Curriculum, log: Log, folder: os.PathLike[str]) -> None:
        if not isinstance(model, EmbeddedModel):
            raise UsageError(
                f"{model.name} is a Python object, and cannot learn. Give the model by its name."
            )
        self._model, self._curriculum, self._log = model, curriculum, log
        self._lessons = Lessons(model.name.removeprefix("hf:"), folder, curriculum.rate, curriculum.seed)
        self.name, self.batch, self.small, self.chats = model.name, model.batch, model.small, model.chats
        self.writes_diffs = model.writes_diffs
        self._latest: tuple[int, Adapter | None] = 0, None

    def overflow(self, request: Request) -> str | None:
        return self._model.overflow(request)

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        replies: list[Reply] = []
        with TURN:
            for version, alike in itertools.groupby(requests, lambda request: request.adapter):
                replies += self._model.generate(list(alike), cancel, self._adapter(version, cancel))
        return replies

    def _adapter(self, version: int, cancel: Event) -> Adapter | None:
        if version and version != self._latest[0]:
            try:
                for lesson in self._lessons.missing(version):
                    self._lessons.give(lesson, self._batches(lesson), cancel)
            except torch.OutOfMemoryError:
                raise UlmusError(
                    f"The device ran out of memory while {self.name} was learning, which takes a second "
                    "copy of it. Free some and run the same command, or start a run with a smaller model."
                ) from None
            self._latest = version, self._lessons.adapter(version)
        return self._latest[1] if version else None

    def _batches(self, lesson: int) -> list[list[Example]]:
        """Of the recent entrants, those that added most to the QD score. None if no entrant is new."""
        curriculum = self._curriculum
        stop, wanted = curriculum.first + lesson * curriculum.every, curriculum.steps * _BATCH
        recent = self._log.successes(self.name, stop, _CHOICE * wanted)
        if not recent or recent[0].id < stop - curriculum.every:
            return []
        best = sorted(recent, key=lambda one: -one.gain)[: min(wanted, -(-len(recent) // 2))]
        transcripts = (self._model.transcript(one.request, one.reply) for one in best)
        examples = [
            one
            for tokens, start, forced in transcripts
            if (one := Example(np.array(tokens), start, forced)).scored
        ]
        return [examples[step :: curriculum.steps] for step in range(min(curriculum.steps, len(examples)))]
