"""Networks that read a text and write none: classifiers and embedders."""

import copy
import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import Any, Self

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from ulmus.core.errors import UsageError, Warn
from ulmus.core.model import Reply, Request
from ulmus.models.embedded import hardware
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.models.spec import ModelSpec

_LONGEST = 512  # tokens; a longer text is read in parts
_SPARE = 16  # tokens in a part, which may be split differently once it stands alone
_DIGITS = 6


def load_classifier(spec: ModelSpec, warn: Warn) -> "Classifying":
    def dtype_for(config: Any) -> torch.dtype:
        if not any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
            raise UsageError(
                f"{spec.name} is not a classifier: it has no head for classifying sequences. Name a model "
                "that has, or a hosted one."
            )
        return torch.float32

    return Classifying(spec.name, transformers.AutoModelForSequenceClassification, dtype_for)


def load_embedder(spec: ModelSpec, warn: Warn) -> "Embedding":
    return Embedding(spec.name, transformers.AutoModel, lambda config: torch.float32)


class _Encoder:
    """Each text is read by itself, so that its result never depends on another."""

    batch, small, chats, hosted = 1, True, False, False

    def __init__(self, name: str, kind: Any, dtype_for: Callable[[Any], torch.dtype]) -> None:
        self.name = name
        device = hardware.detect().device
        self._network, self._tokenizer = load_checkpoint(name.removeprefix("hf:"), device, dtype_for, kind)
        self._longest = min(_LONGEST, self._tokenizer.model_max_length)

    def overflow(self, request: Request) -> None:
        return None

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def _parts(self, text: str, claims: Sequence[str] = ()) -> list[str]:
        """The text, or if it does not fit beside the longest claim, parts of it of about equal length."""
        with hardware.TURN:
            encode = partial(self._tokenizer.encode, add_special_tokens=False, verbose=False)
            beside = max(map(len, map(encode, claims)), default=0)
            room = self._longest - beside - self._tokenizer.num_special_tokens_to_add(pair=bool(claims))
            if len(tokens := encode(text)) <= room:
                return [text]
            count = math.ceil(len(tokens) / max(room - _SPARE, self._longest // 2))
            return [self._tokenizer.decode(part.tolist()) for part in np.array_split(tokens, count)]

    @torch.no_grad()
    def _read(self, *texts: Any, **options: Any) -> tuple[Any, int]:
        with hardware.TURN:
            tokens = self._tokenizer(
                *texts, truncation=True, max_length=self._longest, return_tensors="pt", **options
            )
            return self._network(**tokens.to(self._network.device)), int(tokens["attention_mask"].sum())


class Classifying(_Encoder):
    """One that was trained on entailment takes any labels, as claims about the text. Others have theirs."""

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        return [self._classify(request.prompt, request.labels) for request in requests]

    def _classify(self, text: str, labels: Sequence[str]) -> Reply:
        own = [label.lower() for _, label in sorted(self._network.config.id2label.items())]
        if "entailment" in own:
            if len(labels) < 2:
                raise UsageError(f"{self.name} has no labels of its own. Give it two or more `labels`.")
            readings = [self._entailed(part, labels, own) for part in self._parts(text, labels)]
        else:
            if lacking := [label for label in labels if label.lower() not in own]:
                raise UsageError(
                    f"{self.name} has no label {lacking[0]!r}, but only: {', '.join(own)}. For labels "
                    "of your own, name a model that was trained on entailment (NLI), or a hosted one."
                )
            labels = labels or own
            chosen = [own.index(label.lower()) for label in labels]
            outputs = map(self._read, self._parts(text))
            readings = [(output.logits[0].softmax(dim=0)[chosen], count) for output, count in outputs]
        chances, counts = zip(*readings, strict=True)
        mean = torch.stack(chances).mean(dim=0).cpu().numpy()
        return Reply(json.dumps(labels), prompt_tokens=sum(counts), values=_plain(mean))

    def _entailed(self, text: str, claims: Sequence[str], own: Sequence[str]) -> tuple[torch.Tensor, int]:
        output, count = self._read([text] * len(claims), list(claims), padding=True)
        odds, yes = output.logits.log_softmax(dim=1), own.index("entailment")
        return (odds[:, yes] - odds[:, torch.arange(len(own)) != yes].logsumexp(1)).softmax(dim=0), count


class Embedding(_Encoder):
    """The mean of a text's token features, at unit length, as sentence-transformers pools them."""

    _projection: NDArray[np.float64] | None = None

    def features(self, text: str) -> NDArray[np.float64]:
        """A row for each token."""
        parts = (self._read(part)[0].last_hidden_state[0].cpu().numpy() for part in self._parts(text or " "))
        return np.vstack(list(parts), dtype=np.float64)

    def projected(self, projection: NDArray[np.float64]) -> Self:
        """One that gives each component's maximum over the tokens. Row 0 is the features' mean."""
        twin = copy.copy(self)
        twin._projection = projection
        return twin

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        return [self._embed(self.features(request.prompt)) for request in requests]

    def _embed(self, features: NDArray[np.float64]) -> Reply:
        if self._projection is None:
            vector = features.mean(axis=0) / np.linalg.norm(features.mean(axis=0))
        else:
            vector = ((features - self._projection[0]) @ self._projection[1:].T).max(axis=0)
        return Reply("", prompt_tokens=len(features), values=_plain(vector))


def _plain(values: NDArray[np.floating]) -> list[float]:
    return list(values.astype(np.float64).round(_DIGITS).tolist())
