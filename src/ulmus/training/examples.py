"""What a model is trained on: a prompt, and the completion on which alone it is scored."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ulmus.models.embedded.pieces import Indices, common_length
from ulmus.training.pairs import TextPair

_UNSCORED = -100  # as transformers marks it


@dataclass(frozen=True)
class Example:
    tokens: Indices
    start: int  # of the scored ones
    forced: Sequence[int] = ()  # later positions that are not scored, since the model had no choice there
    stressed: Sequence[int] = ()  # positions that are scored several times over

    @property
    def scored(self) -> int:
        return len(self.tokens) - self.start - len(self.forced)


def encode(pairs: Sequence[TextPair], tokenizer: Any) -> list[Example]:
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


def stressed(pair: TextPair, tokenizer: Any) -> list[int]:
    """The positions of the tokens that hold its stressed offsets. A tokenizer in pure Python cannot tell."""
    if not (pair.stressed and tokenizer.is_fast):
        return []
    prompt = pair.prompt + pair.cue
    encoding = tokenizer(prompt + pair.completion, verbose=False)
    found = (encoding.char_to_token(len(prompt) + offset) for offset in pair.stressed)
    return [position for position in found if position is not None]


@dataclass(frozen=True)
class Collator:
    """It pads on the right, where no scored token sees it, so no mask is needed."""

    trims: bool  # whether the network can leave out the prompt's logits, a fifth of a small one's work
    stress: int = 1  # the labels have so many layers, of which all but the first hold only stressed tokens

    @classmethod
    def of(cls, network: Any, stress: int = 1) -> Self:
        return cls("logits_to_keep" in inspect.signature(network.forward).parameters, stress)

    def __call__(self, examples: Sequence[Example]) -> dict[str, Any]:
        length, first = max(len(one.tokens) for one in examples), min(one.start for one in examples)
        tokens, labels = (
            np.zeros((len(examples), length), np.int64),
            np.full((len(examples), self.stress, length), _UNSCORED),
        )
        for row, one in enumerate(examples):
            tokens[row, : len(one.tokens)] = one.tokens
            labels[row, 0, one.start : len(one.tokens)] = one.tokens[one.start :]
            labels[row, 0, list(one.forced)] = _UNSCORED
            labels[row][1:, list(one.stressed)] = labels[row, 0, list(one.stressed)]
        inputs = {
            "input_ids": torch.from_numpy(tokens),
            "labels": torch.from_numpy(labels),
            "use_cache": False,
        }
        # Positions, and not a count: for a slice, torch copies the output layer once for each row.
        return inputs | ({"logits_to_keep": torch.arange(first - 1, length)} if self.trims else {})


def loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any = None) -> torch.Tensor:
    """Nats for each scored token, of these or of a larger batch with so many."""
    targets = labels[..., labels.shape[-1] - outputs.logits.shape[1] + 1 :].to(outputs.logits.device)
    targets = torch.nn.functional.pad(targets, (0, 1), value=_UNSCORED)  # cutting the logits would copy them
    times = (targets != _UNSCORED).sum(1).flatten()
    nats = torch.nn.functional.cross_entropy(
        outputs.logits.flatten(0, 1).float(), targets[:, 0].flatten(), reduction="none"
    )
    return (nats * times).sum() / (times.sum() if num_items_in_batch is None else num_items_in_batch)
