"""What a run of MAP-Elites stores about itself."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field, model_validator

from ulmus.core.patch import FileStyle, Hunk
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.elites import format_1
from ulmus.elites.arm_history import ArmHistory, FormerArms
from ulmus.elites.model_history import FormerService, ModelChoice, for_scoring, for_writing
from ulmus.elites.settings import Settings
from ulmus.elites.window import Window
from ulmus.models.spec import ModelSpec
from ulmus.operators import CONTROLS
from ulmus.operators.variation import Arm
from ulmus.run.header import RunHeader
from ulmus.tasks.fingerprint import fingerprint

PIPELINE = "pipeline"  # the `domain` of a run of `optimize`, whose log has the same form


class Identity(BaseModel):
    """The parts of a task that decide a run. Long ones are kept as hashes."""

    scorer: str
    seeds: str
    description: str
    instruction: str
    language: str
    minimize: bool
    noisy: bool

    @classmethod
    def of(cls, task: Task) -> "Identity":
        return cls(
            scorer=task.fingerprint,
            seeds=digest(list(task.seeds)),
            description=digest(task.brief.description),
            instruction=fingerprint(task.instruction),
            language=task.brief.language,
            minimize=task.brief.minimize,
            noisy=task.noisy,
        )


class HeldOut(BaseModel):
    """The fitness of the best seed and of the best by the held-out scorer, or None for a failure."""

    seed: float | None
    best: float | None
    best_id: int
    seed_id: int = 0
    feedback: dict[str, str]
    scorer: str  # its fingerprint. It may change, and the two are then scored again
    unverified: str = ""  # why the best's score is unverified, if it is
    examples: int = 0  # that a pipeline's two scores are the means of
    gain_interval: list[float] | None = None


class Pruned(BaseModel):
    """The hunks that a best's patch leaves out, and the scores of the rest, measured beside the seed's."""

    best_id: int
    hunks: tuple[Hunk, ...] = ()
    scores: tuple[float, ...] = ()  # none, if nothing is left out
    seed_scores: tuple[float, ...] = ()


class Header(RunHeader):
    """The header of a MAP-Elites run: its settings, its task, and what was settled on the way."""

    length_setting: ClassVar[str] = "budget"
    unit: ClassVar[str] = "children"
    new_run: ClassVar[str] = "start a new run with another --out, and --from this one to keep its elites."

    settings: Settings

    # The task
    name: str
    description: str = ""  # with its secrets masked. An older run gains it when it is resumed
    domain: str | None  # the built-in domain, if it is one
    options: dict[str, Any]  # that domain's own settings
    identity: Identity
    keyless_scorer: str = ""  # a fingerprint that is blind to keys
    evaluation_salt: str = ""  # in the key of each evaluation, and so in its random seed
    defaults: dict[str, str] = Field(default_factory=dict)  # hashes of what the task's own files set
    defaults_files: str = ""  # a hash of those files
    config: str | None = None
    origin: str | None = None  # the task's file or folder, relative to the run's folder
    suffix: str = ".py"
    filename: str = "program.py"  # as a diff names a genome
    styles: dict[str, FileStyle] = Field(default_factory=dict)  # of the files, if they are a repository's
    goal: Any = None
    own_controls: tuple[str, ...] = ()  # the user's operators that ask no model

    used: tuple[str, ...] = ()  # the only settings that a pipeline's run reads
    early_end: str = ""  # why it saw no use in more children, if its last session ended so

    # Settled when the seeds are scored
    inherited: int = 0  # how many of the seeds came from an earlier run
    untold: tuple[str, ...] = ()  # the measures that Ulmus adds to the scorer's
    embedding: int = 0  # the length of the seeds' embeddings
    cases: int = 0  # and of their scores on single examples

    # Settled before the first child
    arms: tuple[Arm, ...] = ()
    window: Window | None = None
    chosen: tuple[str, ...] = ()  # the settings that Ulmus chose, to suit the models
    # What a chat model is told of the limits and packages, from each of these ids on
    worlds: dict[int, str] = Field(default_factory=dict)

    # Only if the models have changed since
    former: tuple[FormerArms, ...] = ()
    former_services: tuple[FormerService, ...] = ()
    judged_with: ModelChoice | None = None  # the scorer's, if it had asked a model before they changed

    pruned: Pruned | None = None
    held_out: HeldOut | None = None
    set_aside: dict[str, float] | None = None  # how much of each cap is kept for the held-out score

    # Only for a task folder's run that began in format 1
    format_1_scorer: str = ""  # the fingerprint that its evaluator had then
    unverified: str = ""  # why its scores are unverified, which their rows do not say

    _migrate = model_validator(mode="before")(format_1.migrated)

    def has_scorer_of(self, today: "Header") -> bool:
        """Whether this run's scorer is today's, but for its keys. One that is unknown is taken to be."""
        is_alike = bool(self.keyless_scorer) and self.keyless_scorer == today.keyless_scorer
        return is_alike or self.identity.scorer in ("", today.identity.scorer)

    @property
    def seeks_a_map(self) -> bool:
        """Whether the niches are the user's. If they are only Ulmus's own, it is the best that matters."""
        return bool(self.embedding or set(self.settings.measures or ()) - set(self.untold))

    @property
    def names_operators(self) -> bool:
        """Whether the user chose the operators."""
        return bool(self.settings.operator) and "operator" not in self.chosen

    @property
    def only_controls(self) -> bool:
        """Whether operators are named, and none of them uses a model."""
        return bool(self.settings.operator) and set(self.settings.operator) <= {*CONTROLS, *self.own_controls}

    @property
    def has_model(self) -> bool:
        """Whether a model makes children, or will."""
        if self.arms:
            return any(arm.model for arm in self.arms)
        return not self.only_controls

    @property
    def can_cross(self) -> bool:
        """Whether a model, or an operator of the user's, can make a child of two parents."""
        return self.has_model or any(arm.crosses for arm in self.arms)

    @property
    def arm_history(self) -> ArmHistory:
        return ArmHistory(self.arms, self.former)

    @property
    def writers(self) -> tuple[ModelSpec, ...]:
        """The models that make children."""
        return for_writing(self.settings, self.former_services)

    @property
    def scoring_settings(self) -> Settings:
        """The settings under which the scorer asks its models."""
        return for_scoring(self.settings, self.former_services, self.judged_with)
