"""The `Result` of `optimize`: the best prompts, and the cheaper ones beside them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.elites import reading
from ulmus.elites.result import ElitesResult
from ulmus.pipelines.candidates import Candidate, candidate_of, prompts_of
from ulmus.pipelines.population import beside_the_best
from ulmus.pipelines.sizes import Size
from ulmus.run.log import Log

Builder = Callable[[Candidate], Callable[..., Any]]


@dataclass(frozen=True)
class TradeOff:
    """The best prompts at one length and price.

    Attributes:
        id: The individual's.
        prompts: The texts by name.
        score: The best's mean on the selection examples, less what this one lost to it where both were run.
        examples: How many this one was run on.
        length: The characters of all its prompts.
        tokens: What one example takes, in and out, without the metric's calls.
        dollars: What one example costs. It is None if no price is known, or the models are free.
    """

    id: int
    prompts: dict[str, str]
    score: float
    examples: int
    length: int
    tokens: float
    dollars: float | None
    _build: Callable[[], Callable[..., Any]] | None = field(repr=False, compare=False)

    @property
    def program(self) -> Callable[..., Any]:
        """The pipeline with these prompts: a DSPy program, or else a function of one example."""
        if not self._build:
            raise UlmusError(
                "A run's folder holds no code. Call `optimize` again as before, or use `prompts`."
            )
        return self._build()


class PipelineResult(ElitesResult):
    """A run of `optimize`. It has all that a `Result` has.

    Attributes:
        trade_offs: The best first, and then ever shorter or cheaper candidates, by falling score.
    """

    trade_offs: list[TradeOff]

    def __init__(self, folder: Path, build: Builder | None = None) -> None:
        super().__init__(folder)
        self._build, self._tallies = build, reading.of_a_pipeline(self._tallies)
        self.trade_offs = []
        with Log(folder) as log:
            confirmed = log.confirmation(self._count - 1)
            cases = {
                one.id: last.recent if (last := log.last_confirmation_of(one.id)) else one.cases
                for one in self.archive
            }
        if not (self.best and confirmed):
            return
        scores = {one.id: beside_the_best(cases[one.id], confirmed.recent) for one in self.archive}
        self.trade_offs.append(self._trade_off(self.best, confirmed.fitness, len(confirmed.recent)))
        sizes = [Size.of(self.best)]
        for one in sorted(self.archive, key=lambda one: -scores[one.id]):
            size = Size.of(one)
            if all(size.length < other.length or size.times(other) < 1 for other in sizes):
                self.trade_offs.append(self._trade_off(one, scores[one.id], len(cases[one.id])))
                sizes.append(size)

    @property
    def prompts(self) -> dict[str, str]:
        """The best texts, by name. A single prompt is called "prompt"."""
        return self._best_choice.prompts

    @property
    def program(self) -> Callable[..., Any]:
        """The pipeline with the best prompts: a DSPy program, or else a function of one example."""
        return self._best_choice.program

    @property
    def headline(self) -> str:
        """The best beside the seed, in a sentence."""
        return str(self._gain()["result"])

    def summary(self) -> dict[str, Any]:
        choices = [
            {name: one for name, one in vars(choice).items() if name[0] != "_"} for choice in self.trade_offs
        ]
        summary = super().summary()
        if summary["best"]:
            summary["best"]["path"] = str(self.folder / "best")
        return summary | {"trade_offs": choices}

    @property
    def _best_choice(self) -> TradeOff:
        if not self.trade_offs:
            raise UlmusError(
                "There is no best, since the run stopped before its seed was scored. Raise the cap."
            )
        return self.trade_offs[0]

    def _trade_off(self, one: Individual, score: float, examples: int) -> TradeOff:
        build = self._build
        built = (lambda: build(candidate_of(one))) if build else None
        length, tokens, dollars = Size.of(one)
        return TradeOff(one.id, prompts_of(one), score, examples, length, tokens, dollars or None, built)
