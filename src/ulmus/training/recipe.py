"""The settings of a fine-tune."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Recipe(BaseModel):
    """The defaults suit a short LoRA run."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str
    full: bool = False  # all weights are trained, and not an adapter
    rank: int = Field(16, ge=1, le=1024)
    steps: int = Field(200, ge=1, le=10**7)
    batch: int = Field(8, ge=1, le=2**16)  # rows in a step, over all processes
    context: int = Field(1024, ge=2, le=2**20)  # tokens; a longer row is left out
    learning_rate: float = Field(1e-3, gt=0, le=1)
    weight_decay: float = Field(0.0, ge=0, le=1)
    warmup: float = Field(0.05, ge=0, lt=1)  # the share of the steps in which the rate rises
    edit_weight: int = Field(5, ge=1, le=100)  # of the token at which new lines depart from the old ones
    seed: int = Field(0, ge=0, lt=2**32)


FULL_RATE = 1e-4  # an adapter's would wreck the weights themselves

# OpenELM 4.1 and A.1. It gives no batch: 2.925 billion tokens in 5,572 steps are 256 whole contexts in each.
PRESETS: dict[str, dict[str, Any]] = {
    "short": {},
    "paper": {
        "full": True,
        "steps": 5572,
        "batch": 256,
        "context": 2048,
        "learning_rate": 1e-5,
        "weight_decay": 2e-2,
        "warmup": 895 / 5572,
        "edit_weight": 1,
    },
}
