"""The decoder for every other architecture: `generate()` runs the network, and rows choose the tokens."""

import functools
from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from ulmus.core.errors import Stopped
from ulmus.models.embedded.adapters import Adapter, Hooks
from ulmus.models.embedded.loading import context_of
from ulmus.models.embedded.row import Row
from ulmus.models.embedded.torch_runner import attention_for_any_shape

_MOST_ROWS = 32
_MOST_PROMPT_TOKENS = 8192  # of a batch, padding included, since they are all read in one pass
_MOST_TOKENS = 32_768  # with the replies, for the memory of their keys and values
_PROBE = 100, 101, 102  # any ordinary tokens


class GeneralDecoder:
    def __init__(self, network: Any) -> None:
        network.generation_config = GenerationConfig(pad_token_id=0)  # none of the checkpoint's own penalties
        self._network, self._hooks = network, Hooks(network)
        self.longest = self._longest_padded = context_of(network)
        config = network.config.get_text_config()
        if (rope := getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
            # Past this, the longest row would change how the positions of all the others are counted.
            self._longest_padded = rope.get("original_max_position_embeddings", 0)

    def adapt(self, adapter: Adapter) -> None:
        self._hooks.adapt(adapter)

    def decode(self, rows: Sequence[Row], cancel: Event) -> None:
        for batch in self._batches(rows):
            self._decode(batch, cancel)

    def _batches(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        """Prompts of about one length go together, so that there is little padding."""
        batch: list[Row] = []
        for row in sorted(rows, key=lambda row: (row.prompt_length, row.room)):
            if batch and not self._may_join(row, batch):
                yield batch
                batch = []
            batch.append(row)
        yield from [batch] * bool(batch)

    def _may_join(self, row: Row, batch: Sequence[Row]) -> bool:
        count = len(batch) + 1
        end = row.prompt_length + max(one.room for one in (row, *batch))  # a finished row is still computed
        if (
            count > _MOST_ROWS
            or count * row.prompt_length > _MOST_PROMPT_TOKENS
            or count * end > _MOST_TOKENS
        ):
            return False
        if row.prompt_length == batch[0].prompt_length:
            return self._can_batch
        return end <= self._longest_padded and self._can_pad

    @functools.cached_property
    def _can_batch(self) -> bool:
        """In transformers' RWKV, for one, the rows of a batch change each other."""
        return self._is_unchanged_beside([9] * len(_PROBE))

    @functools.cached_property
    def _can_pad(self) -> bool:
        """Some networks ignore the mask, or count the padding's positions."""
        return self._is_unchanged_beside([9] * min(27, self.longest - 2))

    def _is_unchanged_beside(self, other: Sequence[int]) -> bool:
        """Whether a short prompt gets the same logits, for two steps, alone and in a batch with this one."""
        outputs = []

        def keep(logits: torch.Tensor) -> list[int]:
            outputs.append(logits[-1].float())
            return [7] * len(logits)

        self._generate([_PROBE], 2, keep, lambda: [False])
        self._generate([other, _PROBE], 2, keep, lambda: [False, False])
        alone, beside = torch.stack(outputs).split(2)
        tolerance = 1e-3 if self._network.dtype == torch.float32 else 0.1  # rounding reaches 0.03
        return bool((beside - alone).abs().mean() <= tolerance * alone.std())

    def _decode(self, rows: Sequence[Row], cancel: Event) -> None:
        def choose(logits: torch.Tensor) -> list[int]:
            if cancel.is_set():
                raise Stopped
            for row, output in zip(rows, logits.float().cpu().numpy(), strict=True):
                if not row.finish:
                    row.take(output)
            return [row.tokens[-1] for row in rows]

        steps = max(row.room for row in rows)
        self._generate(
            [row.tokens for row in rows], steps, choose, lambda: [bool(row.finish) for row in rows]
        )

    def _generate(
        self,
        prompts: Sequence[Sequence[int]],
        steps: int,
        choose: Callable[[torch.Tensor], list[int]],
        finished: Callable[[], list[bool]],
    ) -> None:
        """Pad the prompts on the left, and continue them with the tokens that `choose` gives."""
        device, width = self._network.device, max(map(len, prompts))
        padded = torch.tensor([[-1] * (width - len(one)) + list(one) for one in prompts], device=device)

        def certain(tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            chosen = torch.tensor(choose(logits), device=device)
            return torch.full_like(logits, -torch.inf).scatter_(1, chosen[:, None], 0)

        with attention_for_any_shape():
            self._network.generate(
                padded.clamp(min=0),
                attention_mask=(padded >= 0).long(),
                do_sample=False,
                max_new_tokens=steps,
                logits_processor=LogitsProcessorList([certain]),
                stopping_criteria=StoppingCriteriaList(
                    [lambda *_, **__: torch.tensor(finished(), device=device)]
                ),
            )
