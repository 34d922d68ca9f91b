"""The `Result` of `optimize`: the best prompts, and the cheaper ones beside them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.elites.result import ElitesResult
from ulmus.pipelines.candidates import Candidate, candidate_of
from ulmus.pipelines.sizes import Size

Builder = Callable[[Candidate], Callable[..., Any]]


@dataclass(frozen=True)
class TradeOff:
    """The best prompts at one length and price.

    Attributes:
        id: The individual's.
        prompts: The texts by name.
        score: The mean on the selection examples that it was given, which flatters it.
        examples: How many those were.
        length: The characters of all its prompts.
        tokens: What one example takes, in and out, without the metric's calls.
        dollars: What one example costs. It is 0 if no price is known.
    """

    id: int
    prompts: dict[str, str]
    score: float
    examples: int
    length: int
    tokens: float
    dollars: float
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
        trade_offs: The best first, and then each shorter or cheaper candidate that none as cheap beats.
    """

    def __init__(self, folder: Path, build: Builder | None = None) -> None:
        super().__init__(folder)
        self._build = build
        examples = self._confirmation["examples"] if self._confirmation else 0
        self.trade_offs = [self._trade_off(self.best, examples)] if self.best else []
        sizes = [Size.of(self.best)] if self.best else []
        for one in self.archive:
            size = Size.of(one)
            if all(size.length < other.length or size.times(other) < 1 for other in sizes):
                self.trade_offs.append(self._trade_off(one, len(one.cases)))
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
        return super().summary() | {"trade_offs": choices}

    @property
    def _best_choice(self) -> TradeOff:
        if not self.trade_offs:
            raise UlmusError(
                "There is no best, since the run stopped before its seed was scored. Raise the cap."
            )
        return self.trade_offs[0]

    def _trade_off(self, one: Individual, examples: int) -> TradeOff:
        build = self._build
        built = (lambda: build(candidate_of(one))) if build else None
        return TradeOff(one.id, one.files, one.fitness or 0.0, examples, *Size.of(one), built)
