"""A classifier as fitness or as a measure (OpenELM section 4.2)."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from ulmus.core.errors import UsageError
from ulmus.core.model import Request
from ulmus.judges import context
from ulmus.judges.judge import Judge

SENTIMENT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@dataclass(frozen=True)
class Classifier:
    """Call it with a text to get the probability of each label.

    Args:
        model: An `hf:` model that classifies sequences; by default, into "negative" and "positive". One
            that was trained on entailment takes any labels, and so does a hosted chat model.
        labels: By default the model's own, in lower case. For entailment, write claims about the text.
    """

    model: str = SENTIMENT
    labels: Sequence[str] = ()

    def __call__(self, text: str) -> dict[str, float]:
        here = context.current()
        model = here.model("classifier", self.model)
        if model.hosted:
            if len(set(self.labels)) < 2:
                raise UsageError(f"{model.name} has no labels of its own. Give it two or more `labels`.")
            return Judge(self.model).choose(text, "Which of these fits that text best?", self.labels)
        [reply] = here.ask("classifier", model, [Request(text, labels=tuple(self.labels), max_tokens=0)])
        return dict(zip(json.loads(reply.text), reply.values, strict=True))
