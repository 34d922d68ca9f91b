"""A POET run's settings, its presets, and holding a resumed run to them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import lowered
from ulmus.llm_poet.schedule import Schedule
from ulmus.llm_poet.terrains.terrain import NARROWEST, WIDEST, WIDTH
from ulmus.models.spec import ModelSpec, Service, decisive
from ulmus.run.header import is_poet, parsed
from ulmus.run.log import Log
from ulmus.run.settings import Placement, tidy, validate

GENERATORS = "llm", "cppn", "code"
OWN = "python"  # in place of the name of a generator or a learner
_MODELS = "model", "caption_model"

# A score of 1 is ten voxels. The thresholds of `hour` and `paper` are those of Oka et al. 2023.
_OF_THE_BOOK = {
    "population": 10,
    "transfer_every": 15,
    "reproduce_every": 30,
    "children": 10,
    "criterion": (1.0, 8.0),
}
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "iterations": 300,
        "population": 4,
        "transfer_every": 15,
        "reproduce_every": 30,
        "children": 8,
        "ready": 3.0,
        "criterion": (0.5, 5.0),
    },
    "hour": _OF_THE_BOOK | {"iterations": 1500, "ready": 5.0},
    "paper": _OF_THE_BOOK
    | {
        "iterations": 3000,
        "initial": 10,
        "transfer_every": 30,
        "children": 1,
        "ready": "half",
        "enhanced": False,
    },
}


class PoetSettings(Schedule):
    preset: str
    generator: Annotated[str, BeforeValidator(lowered)] = "llm"
    learner: str = "ppo"
    model: ModelSpec | None = None
    caption_model: ModelSpec | None = None
    robot: str | None = None  # as Evolution Gym's JSON
    width: int = Field(WIDTH, ge=NARROWEST, le=WIDEST)
    updates: int = Field(4, ge=1, le=1000)

    def idle(self) -> set[str]:
        """Those that the run does not use."""
        unused = {"robot", "updates"} if self.learner == OWN else set()
        return unused | ({"width"} if self.learner == self.generator == OWN else set())


SETTINGS = {*PoetSettings.model_fields, *Service.model_fields, *Placement.model_fields} - {"learner"}


class PoetHeader(BaseModel):
    algorithm: Literal["poet"] = "poet"
    settings: PoetSettings
    own: dict[str, str] = {}  # hashes of the user's generator, learner and seeds
    raised_from: int | None = None  # the iterations that were given, if orders have raised them since


def read_header(log: Log) -> PoetHeader | None:
    body = log.header()
    if body and not is_poet(body):
        raise UsageError(f"{log.folder} holds a run of `ulmus run`, and not of POET. Give another folder.")
    return parsed(PoetHeader, body, log.folder) if body else None


def tidied(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {tidy(name): value for name, value in given.items() if value is not None}
    if wrong := next((name for name in values if name not in SETTINGS), None):
        raise unknown("setting", wrong, SETTINGS)
    if "preset" in values:
        values["preset"] = lowered(values["preset"])
        if values["preset"] not in PRESETS:
            raise unknown("preset", values["preset"], PRESETS)
    return values


def settle(
    given: Mapping[str, Any], stored: PoetSettings | None, folder: Path, *, answered: bool = True
) -> PoetSettings:
    """What is left out is as the run has it. Its models may change until one has `answered`."""
    settings = validate(PoetSettings, (dict(stored) if stored else _preset(given)) | dict(given))
    if settings.generator not in (*GENERATORS, OWN):
        raise unknown("generator", settings.generator, GENERATORS)
    service = validate(Service, given).model_dump(exclude_none=True)
    specs = {
        name: ModelSpec.model_validate(dict(spec) | service).over(getattr(stored, name, None))
        for name in _MODELS
        if (spec := getattr(settings, name))
    }
    if service and not specs:
        raise UsageError("An address or a key is that of a hosted model, so give --model too.")
    if specs and settings.generator != "llm":
        raise UsageError(f"The generator {settings.generator} uses no model. Leave it out, or choose llm.")
    free = ("iterations", *(() if answered else _MODELS))
    for name, value in stored or ():
        if name not in free and decisive(value) != decisive(wanted := getattr(settings, name)):
            change = "another robot" if name == "robot" else f"{name} = {value}, not {wanted}"
            raise UsageError(
                f"The run in {folder} has {change}. Leave that setting out to resume, or give another --out."
            )
    return settings.model_copy(update=specs)


def _preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """Its thresholds are a robot's scores, and follow the width of the course."""
    preset = PRESETS[name := given.get("preset", "quick")] | {"preset": name}
    if given.get("learner") == OWN:
        if "criterion" not in given:
            raise UsageError("Give criterion=(low, high): the scores between too hard and too easy.")
        middle = sum(validate(PoetSettings, preset | {"criterion": given["criterion"]}).criterion) / 2
        return preset | {"ready": "half" if preset["ready"] == "half" else middle}
    share = validate(PoetSettings, preset | {"width": given.get("width", WIDTH)}).width / WIDTH
    ready = "half" if preset["ready"] == "half" else round(preset["ready"] * share, 6)
    return preset | {"ready": ready, "criterion": [round(bound * share, 6) for bound in preset["criterion"]]}
