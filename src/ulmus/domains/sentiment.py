"""Sentiment (OpenELM section 4.2): turn a sentence positive, while an embedding tracks its sense."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ulmus.core.errors import UsageError
from ulmus.core.operator import Brief
from ulmus.core.records import Individual, Measure, Score
from ulmus.core.task import Task, TaskOperators
from ulmus.domains.domain import BuiltInDomain
from ulmus.judges.classifier import SENTIMENT, Classifier
from ulmus.judges.embedder import SENTENCES, Embedder
from ulmus.report.drawing import TextArtist, bare, bars, write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL = ("negative", "positive")


class SentenceArtist(TextArtist):
    inches = 5.0, 1.9

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        write(individual.genome, bare(figure.add_axes((0.03, 0.5, 0.94, 0.43))), largest=11)
        shares = {
            "fitness": individual.fitness or 0.0,
            "sense kept": 1 - individual.measures.get("distance", 1),
        }
        bars(shares, figure.add_axes((0.18, 0.07, 0.78, 0.32)), "")


class Sentiment(BuiltInDomain):
    """Versions of a sentence that a classifier likes.

    Attributes:
        text: The sentence to start from.
        label: The classifier's label to aim at.
        labels: The others, for a classifier that has none of its own.
        classifier: Its probability of the label is the fitness.
        embedder: Its cosine distance from `text` is a measure.
    """

    name = "sentiment"
    defaults = {"mating": "fitness"}

    text: str = Field("The film was slow, and I left the cinema tired and bored.", pattern=r"\S")
    label: str = "positive"
    labels: tuple[str, ...] = ()
    classifier: str = SENTIMENT
    embedder: str = SENTENCES

    def score(self, text: str) -> Score:
        usual = _USUAL if self.label.lower() in _USUAL else ()
        labels = [
            self.label,
            *(other for other in self.labels or usual if other.lower() != self.label.lower()),
        ]
        chance = Classifier(self.classifier, labels)(text)[self.label]
        vector, original = (Embedder(self.embedder)(one) for one in (text, self.text.strip()))
        distance = max(
            0.0, 1 - float(vector @ original / (np.linalg.norm(vector) * np.linalg.norm(original)))
        )
        return Score(chance, {"distance": round(distance, 6), "length": len(text)}, embedding=list(vector))

    def task(self) -> Task:
        if self.labels and self.label == "positive" and "positive" not in map(str.lower, self.labels):
            raise UsageError(f"Say which of the labels to aim at, such as `label: {self.labels[0]}`.")
        brief = Brief(
            "text",
            f"Versions of one sentence, each more {self.label} than the last, and about the same thing.",
            filename="sentence.txt",
        )
        measures = {"distance": Measure(0, 1, 10), "length": Measure(0, 3 * len(self.text), 5)}
        return Task(
            (self.text.strip(),),
            self.score,
            "sentiment 1",
            brief,
            measures=measures,
            suffix=".txt",
            operators=TaskOperators(for_small=("crossover",), for_chat=("crossover",)),
        )

    def artist(self) -> SentenceArtist:
        return SentenceArtist()
