"""The decoder for every other architecture: `generate()` runs the network, and rows choose the tokens."""

import itertools
from collections.abc import Sequence
from threading import Event
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from ulmus.core.errors import Stopped
from ulmus.models.embedded.row import Row

_BATCH = 8


class GeneralDecoder:
    def __init__(self, network: Any) -> None:
        network.generation_config = GenerationConfig(pad_token_id=0)  # none of the checkpoint's own penalties
        self._network = network

    def decode(self, rows: Sequence[Row], cancel: Event) -> None:
        """Finish every row. Only prompts of one length go together, since not every network can pad."""
        ordered = sorted(rows, key=lambda row: row.prompt_length)
        for _, group in itertools.groupby(ordered, lambda row: row.prompt_length):
            alike = list(group)
            for start in range(0, len(alike), _BATCH):
                self._decode(alike[start : start + _BATCH], cancel)

    def _decode(self, rows: Sequence[Row], cancel: Event) -> None:
        def choose(tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            if cancel.is_set():
                raise Stopped
            certain = torch.full_like(logits, -torch.inf)
            for index, (row, output) in enumerate(zip(rows, logits.float().cpu().numpy(), strict=True)):
                if not row.finish:
                    row.take(output)
                certain[index, row.tokens[-1]] = 0
            return certain

        def finished(tokens: torch.Tensor, logits: object, **unused: object) -> torch.Tensor:
            return torch.tensor([bool(row.finish) for row in rows], device=tokens.device)

        prompts = torch.tensor([row.tokens for row in rows], device=self._network.device)
        self._network.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=False,
            max_new_tokens=max(row.room for row in rows),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )
