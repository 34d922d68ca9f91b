"""The models that draw terrains and mutate captions. The default one is tuned on first use, and kept."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ulmus import models
from ulmus.core.errors import UlmusError
from ulmus.core.model import ROOM_TO_REASON, Model, Reply, Request, is_instructed
from ulmus.llm_poet.settings import PoetHeader
from ulmus.llm_poet.terrains.dataset import write_set
from ulmus.models.spec import ModelSpec
from ulmus.report.meter import Meter
from ulmus.run.blocking import BlockingCaller
from ulmus.run.calling import Caller
from ulmus.run.log import Call
from ulmus.run.session import Session
from ulmus.training.finetune import finetune, is_finished

# A change to the terrains, the recipe or the prompt needs a new name.
TERRAIN_MODEL = "terrain-1"
_RECIPE = {"steps": 440, "batch": 4, "context": 128}
_HOSTED_TUNE = "openai:ft:"  # and then its base model, its owner and its id


@dataclass
class LoggedWriter:
    """A model, whose replies are logged."""

    name: str
    chats: bool  # whether it is to be asked in a chat
    tuned: bool  # on terrains
    model: Model
    caller: Caller
    sampling: dict[str, Any]

    @property
    def room(self) -> int:
        """The tokens to allow for a reply in a chat. A hosted model may reason first."""
        return ROOM_TO_REASON if self.model.hosted else 1000

    def ask(self, requests: Sequence[tuple[int, str, Request]]) -> list[Reply]:
        """Give a reply to each request, which comes after its job and its operator."""
        calls = [
            Call(job, operator, self.name, replace(one, **self.sampling)) for job, operator, one in requests
        ]
        size = max(1, len(calls)) if self.model.hosted else self.model.batch
        batches = (calls[start : start + size] for start in range(0, len(calls), size))
        with BlockingCaller(self.caller) as caller:
            return [reply for batch in batches for reply in caller.ask(self.model, batch)]


def load_writer(
    spec: ModelSpec | None, session: Session[PoetHeader], meter: Meter, *, asking: bool = True
) -> LoggedWriter:
    """Load a model, or with no spec the terrain model. It needs a key only if it is `asking`."""
    name, pool, settings = spec.name if spec else TERRAIN_MODEL, session.pool, session.header.settings
    [(spec, model)] = pool.load(
        [spec or ModelSpec.model_validate(f"hf:{terrain_model(meter)}")], settings, meter.announce
    )
    if asking:
        pool.check_keys()
    if settings.budget_dollars is not None:
        pool.check_prices(insist=True)
    here = name == TERRAIN_MODEL or Path(name.removeprefix("hf:"), models.FINETUNE).expanduser().is_file()
    tuned = here or name.startswith(_HOSTED_TUNE)
    sampling = spec.model_dump(include={"temperature", "top_p", "max_tokens"}, exclude_none=True)
    return LoggedWriter(name, is_instructed(model) and not here, tuned, model, session.caller, sampling)


def load_given_writer(session: Session[PoetHeader], meter: Meter) -> LoggedWriter:
    """Load the run's model. With none given, that is the default one, which the header then names."""
    if not session.header.settings.model:
        session.header = session.header.with_settings(model=(ModelSpec.model_validate(models.DEFAULT),))
    return load_writer(session.header.settings.model[0], session, meter)


def load_caption_writer(
    terrain_writer: LoggedWriter | None, session: Session[PoetHeader], meter: Meter, *, asking: bool = True
) -> LoggedWriter:
    """The model that mutates captions. One that was tuned on terrains only draws, so its base stands in."""
    settings = session.header.settings
    if settings.caption_model:
        return load_writer(settings.caption_model, session, meter, asking=asking)
    if terrain_writer and not terrain_writer.tuned:
        return terrain_writer
    spec = ModelSpec.model_validate(models.DEFAULT)
    if terrain_writer and terrain_writer.name.startswith(_HOSTED_TUNE):
        spec = settings.model[0].model_copy(update={"name": f"openai:{terrain_writer.name.split(':')[2]}"})
    return load_writer(spec, session, meter, asking=asking)


def terrain_model(meter: Meter) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ulmus")
    if not is_finished(folder := cache / TERRAIN_MODEL):
        meter.keep(
            f"Making the terrain model in {folder}. That is done once, and carries on if it is stopped."
        )
        try:
            cache.mkdir(parents=True, exist_ok=True)
            (data := cache / f"{TERRAIN_MODEL}.jsonl").unlink(missing_ok=True)  # of a try that was stopped
        except OSError as error:
            raise UlmusError(
                f"Cannot make {cache}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
            ) from None
        write_set(data, tests=4)  # nothing here shows the held-out loss
        finetune(
            data,
            folder,
            _RECIPE,
            meter.announce,
            lambda step, total: meter.count("tuning, step", step.number, total),
        )
    return folder
