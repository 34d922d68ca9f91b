"""Letting a run's embedded models learn from the children that enter its map."""

from ulmus.core.errors import needs_extra
from ulmus.core.model import Model
from ulmus.elites.settings import Settings
from ulmus.run.log import Log


def teach(models: dict[str, Model], settings: Settings, log: Log, first: int) -> None:
    """Replace each embedded model by one that learns from the log, whose first child has the id `first`."""
    assert settings.learn_every is not None
    for number, name in enumerate(models, 1):
        if name.startswith("hf:"):
            with needs_extra("--learn-every", "train"):
                from ulmus.training.learner import Curriculum, LearningModel
            curriculum = Curriculum(
                first, settings.learn_every, settings.learn_steps, settings.learning_rate, settings.seed
            )
            folder = log.location / ("adapters" if number == 1 else f"adapters-{number}")
            models[name] = LearningModel(models[name], curriculum, log, folder)
