"""Putting a low-rank adapter (Hu et al. 2021) on a network."""

import warnings
from functools import partial
from typing import Any

import peft

from ulmus.core.errors import UsageError

SCALE = 2  # of the product of its two matrices


def with_adapter(network: Any, rank: int, targets: list[str] | str = "all-linear") -> Any:
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=SCALE * rank, target_modules=targets)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # which it sets right by itself
            adapted: Any = peft.get_peft_model(network, config)
    except ValueError as error:
        raise UsageError(f"A {network.config.model_type} network takes no adapter: {error!s:.200}") from None
    # Or peft would ask the Hub, at each checkpoint, whether the vocabulary has changed.
    adapted.save_pretrained = partial(adapted.save_pretrained, save_embedding_layers=False)
    return adapted
