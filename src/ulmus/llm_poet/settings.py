"""A POET run's settings, its presets and its header."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import lowered
from ulmus.llm_poet.schedule import Schedule
from ulmus.llm_poet.terrains.terrain import NARROWEST, WIDEST, WIDTH
from ulmus.models.spec import ModelSpec
from ulmus.run.config import read_config
from ulmus.run.header import RunHeader
from ulmus.run.settings import OWN, PathLike, RunSettings, tidy, validate

ASKING = "llm", "feedback"  # the built-in generators that ask a model
GENERATORS = *ASKING, "cppn", "code"  # of terrains
GYM_GENERATORS = *ASKING, "random"
LEARNERS = "ppo", "sb3"
MODELS = "model", "caption_model"

_FEEDBACK_BATCH = 2
_GYM_UPDATES = 16  # 2,048 steps in each environment, which hold a whole episode of most
_OF_TERRAINS, _OF_GYMNASIUM = ("caption_model", "robot", "width"), ("episodes", "sb3")

# A score of 1 is ten voxels. The thresholds of `quarter-hour` and `paper` are those of Oka et al. 2023.
_EVOLUTION_GYM = {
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
    "quarter-hour": _EVOLUTION_GYM | {"iterations": 1500, "ready": 5.0},
    "paper": _EVOLUTION_GYM
    | {
        "iterations": 3000,
        "initial": 10,
        "transfer_every": 30,
        "children": 1,
        "ready": "half",
        "enhanced": False,
    },
}


def _renamed(preset: str) -> str:
    """Runs of format 1 hold the preset `quarter-hour` under another name."""
    return "quarter-hour" if preset == "hour" else preset


class PoetSettings(Schedule, RunSettings):
    preset: Annotated[str, AfterValidator(_renamed)]
    generator: Annotated[str, BeforeValidator(lowered)] = "llm"
    learner: Annotated[str, BeforeValidator(lowered)] = "ppo"
    gymnasium: bool = False  # whether the environments are the user's Gymnasium ones
    caption_model: ModelSpec | None = None
    description: str = ""  # of the environments, for a model
    robot: str | None = None  # as Evolution Gym's JSON
    width: int = Field(WIDTH, ge=NARROWEST, le=WIDEST)
    updates: int = Field(4, ge=1, le=1000)
    episodes: int = Field(3, ge=1, le=1000)  # in a score
    sb3: dict[str, JsonValue] = Field(default_factory=dict)  # keywords for Stable-Baselines3's PPO

    @field_validator("sb3", mode="wrap")
    @classmethod
    def _fits_in_json(cls, value: object, check: ValidatorFunctionWrapHandler) -> object:
        try:
            return check(value)
        except ValidationError:
            raise ValueError(
                "It should be a dict of numbers, texts, lists and dicts, since the run stores it"
            ) from None

    @model_validator(mode="after")
    def _suits_the_environments(self) -> Self:
        if self.learner not in (*LEARNERS, OWN):
            raise unknown("learner", self.learner, LEARNERS)
        if self.learner == "sb3" and not self.gymnasium:
            raise UsageError("The learner sb3 needs a Gymnasium `environment`, given to ulmus.poet().")
        if self.sb3 and self.learner != "sb3":
            raise UsageError("Only the learner sb3 reads `sb3`. Give learner='sb3' too.")
        unread = _OF_TERRAINS if self.gymnasium else _OF_GYMNASIUM
        if given := [name for name in self.model_dump(exclude_defaults=True) if name in unread]:
            kind = "terrains" if self.gymnasium else "a Gymnasium `environment`"
            raise UsageError(f"`{given[0]}` is a setting for {kind}. Leave it out.")
        return self

    @model_validator(mode="after")
    def _suits_the_generator(self) -> Self:
        if self.generator not in (*(known := GYM_GENERATORS if self.gymnasium else GENERATORS), OWN):
            raise unknown("generator", self.generator, known)
        if len(self.model) > 1:
            raise UsageError("POET takes one model. Give a second one as caption_model.")
        if (self.api_base or self.api_key_env) and not (self.model or self.caption_model):
            raise UsageError("An address or a key is that of a hosted model, so give --model too.")
        if (self.model and self.generator not in (*ASKING, OWN)) or (
            self.caption_model and self.generator not in ASKING
        ):
            raise UsageError(
                f"The generator {self.generator} uses no model. Leave it out, or choose llm or feedback."
            )
        if self.description and self.generator != OWN and not self.gymnasium:
            raise UsageError("The generators of terrains do not read `description`. Leave it out.")
        return self

    @property
    def specs(self) -> list[ModelSpec]:
        return [*self.model, *filter(None, [self.caption_model])]

    @property
    def on_terrains(self) -> bool:
        """Whether its agents are the soft robots."""
        return self.learner != OWN and not self.gymnasium

    @property
    def follows_words(self) -> bool:
        """Whether a person's instruction reaches a model."""
        return self.generator in ASKING or bool(self.model)

    def idle(self) -> set[str]:
        """The settings that the run does not use."""
        unused = {"robot", "updates"} if self.learner == OWN else set()
        unused |= set() if self.generator == OWN or self.gymnasium else {"description"}
        unused |= {"gymnasium", *(_OF_TERRAINS if self.gymnasium else _OF_GYMNASIUM)}
        unused |= set() if self.learner == "sb3" else {"sb3"}
        return unused | ({"width"} if self.learner == self.generator == OWN else set())


SETTINGS = PoetSettings.model_fields.keys() - {"gymnasium"}


class PoetHeader(RunHeader):
    length_setting: ClassVar[str] = "iterations"
    unit: ClassVar[str] = "iterations"
    new_run: ClassVar[str] = "give another --out."

    algorithm: Literal["poet"] = "poet"
    settings: PoetSettings


def given_settings(given: Mapping[str, Any], config: PathLike | None) -> dict[str, Any]:
    """The settings that were given outright, over those of the file. An unknown one is refused."""
    values = read_config(Path(config)) if config else {}
    values |= {tidy(name): value for name, value in given.items() if value is not None}
    if wrong := next((name for name in values if name not in SETTINGS), None):
        raise unknown("setting", wrong, SETTINGS)
    if "preset" in values:
        values["preset"] = lowered(values["preset"])
        if values["preset"] not in PRESETS:
            raise unknown("preset", values["preset"], PRESETS)
    return values


def with_preset(given: Mapping[str, Any]) -> PoetSettings:
    """The settings of a new run."""
    usual: dict[str, Any] = {}
    if given.get("gymnasium"):
        usual = {"generator": "feedback" if given.get("model") else "random", "updates": _GYM_UPDATES}
    if lowered((usual | dict(given)).get("generator", "")) == "feedback":
        usual["batch"] = _FEEDBACK_BATCH
    return validate(PoetSettings, _preset(given) | usual | dict(given))


def _preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's settings. Its thresholds are a robot's scores, and follow the width of the course."""
    preset = PRESETS[name := given.get("preset", "quick")] | {"preset": name}
    if given.get("learner") == OWN or given.get("gymnasium"):
        if "criterion" not in given:
            raise UsageError("Give criterion=(low, high): the scores between too hard and too easy.")
        middle = sum(validate(PoetSettings, preset | {"criterion": given["criterion"]}).criterion) / 2
        return preset | {"ready": "half" if preset["ready"] == "half" else middle}
    share = validate(PoetSettings, preset | {"width": given.get("width", WIDTH)}).width / WIDTH
    ready = "half" if preset["ready"] == "half" else round(preset["ready"] * share, 6)
    return preset | {"ready": ready, "criterion": [round(bound * share, 6) for bound in preset["criterion"]]}
