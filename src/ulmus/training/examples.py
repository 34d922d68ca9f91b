"""What a model is trained on: a prompt, and the completion on which alone it is scored."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ulmus.models.embedded.pieces import Indices, common_length
from ulmus.training.pairs import Pair

_UNSCORED = -100  # as transformers marks it


@dataclass(frozen=True)
class Example:
    tokens: Indices
    start: int  # of the scored ones
    forced: Sequence[int] = ()  # later positions that are not scored, since the model had no choice there

    @property
    def scored(self) -> int:
        return len(self.tokens) - self.start - len(self.forced)


def encode(pairs: Sequence[Pair], tokenizer: Any) -> list[Example]:
    """The prompt gets the tokens that the engine gives it, and the completion those that would follow."""

    def tokens(texts: list[str], *, start: bool) -> list[Indices]:
        found = tokenizer(texts, add_special_tokens=start, return_attention_mask=False, verbose=False)
        return [np.array(ids, np.int64) for ids in found["input_ids"]]

    end = np.array([tokenizer.eos_token_id])
    prompts = tokens([pair.prompt + pair.cue for pair in pairs], start=True)
    wholes = tokens([pair.prompt + pair.cue + pair.completion for pair in pairs], start=True)
    examples = []
    for pair, prompt, whole in zip(pairs, prompts, wholes, strict=True):
        if common_length(prompt, whole) < len(prompt):  # a token spans the two
            whole = np.concatenate([prompt, *tokens([pair.completion], start=False)])
        start = common_length(prompt, *tokens([pair.prompt], start=True)) if pair.cue else len(prompt)
        examples.append(Example(np.concatenate([whole, end]), max(1, start)))
    return examples


@dataclass(frozen=True)
class Collator:
    """It pads on the right, where no scored token sees it, so no mask is needed."""

    trims: bool  # whether the network can leave out the prompt's logits, a fifth of a small one's work

    @classmethod
    def of(cls, network: Any) -> Self:
        return cls("logits_to_keep" in inspect.signature(network.forward).parameters)

    def __call__(self, examples: Sequence[Example]) -> dict[str, Any]:
        length, first = max(len(one.tokens) for one in examples), min(one.start for one in examples)
        tokens, labels = (
            np.zeros((len(examples), length), np.int64),
            np.full((len(examples), length), _UNSCORED),
        )
        for row, one in enumerate(examples):
            tokens[row, : len(one.tokens)] = one.tokens
            labels[row, one.start : len(one.tokens)] = one.tokens[one.start :]
            labels[row, list(one.forced)] = _UNSCORED
        inputs = {
            "input_ids": torch.from_numpy(tokens),
            "labels": torch.from_numpy(labels),
            "use_cache": False,
        }
        return inputs | ({"logits_to_keep": length - first + 1} if self.trims else {})


def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
    """Nats for each scored token, of these or of a larger batch with so many."""
    targets = labels[:, labels.shape[1] - outputs.logits.shape[1] + 1 :].to(outputs.logits.device)
    scored = targets != _UNSCORED
    total = torch.nn.functional.cross_entropy(
        outputs.logits[:, :-1][scored].float(), targets[scored], reduction="sum"
    )
    return total / (scored.sum() if num_items_in_batch is None else num_items_in_batch)
