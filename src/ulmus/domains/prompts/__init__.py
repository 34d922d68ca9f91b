"""Prompts (OpenELM section 6.3): instructions, scored by how well a model that follows them answers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from random import Random
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ulmus.core import bundle
from ulmus.core.abridging import abridged
from ulmus.core.errors import UsageError
from ulmus.core.fields import lowered
from ulmus.core.model import likely_tokens
from ulmus.core.operator import Asking, Brief, Parents, Template
from ulmus.core.records import Individual, Measure, Score
from ulmus.core.seeding import digest
from ulmus.core.task import Task, TaskOperators
from ulmus.domains.domain import BuiltInDomain, File
from ulmus.domains.prompts import examples as data
from ulmus.domains.prompts import metrics, wordings
from ulmus.domains.prompts.artist import PromptArtist
from ulmus.domains.prompts.setup import Setup, set_up
from ulmus.domains.prompts.template import as_text
from ulmus.judges.classifier import SENTIMENT, Classifier
from ulmus.judges.judge import Judge

_SHOWN, _MISTAKES = 5, 3  # examples in a request for an instruction
_KEPT = 200  # characters of each answer
_MUTATIONS = ("rephrase", "polite", "forceful", "reflect", "induce")

Genome = str | Mapping[str, str]


class Prompts(BuiltInDomain):
    """Prompts for a task that examples describe, by their length and sentiment.

    Attributes:
        examples: A CSV, JSON Lines or JSON file, or a run's folder. By default, pairs of animals.
        test_examples: A file of examples to hold out. By default, the share `hold_out` of the others.
        sample: How many examples score each prompt.
        template: A text with {slots}, or a LangChain template.
        prompt: What the slot `instruction` starts as, or the starting texts of several slots that evolve.
        answer: The column that holds the right answer.
        metric: "logprob", "exact", a function of the answer and the example, or a Python file with one.
        classifier: The model that gives the sentiment, or "none" for a map by length alone.
        longest: Characters at the top of the map.
        mutating: A domain whose mutation prompt is the one to evolve.
    """

    name = "prompts"
    operators = _MUTATIONS
    defaults = {"budget": 100}
    files = ("examples", "test_examples")
    scripts = ("metric",)

    examples: File | None = None
    test_examples: File | None = None
    hold_out: float = Field(0.25, ge=0, lt=1)
    sample: int = Field(32, ge=1, le=10_000)
    template: Annotated[str, BeforeValidator(as_text)] | None = None
    prompt: str | dict[str, str] | None = None
    answer: str | None = None
    metric: str | metrics.Metric | None = None
    classifier: str = SENTIMENT
    longest: int | None = Field(None, ge=10)
    mutating: Annotated[Literal["images"], BeforeValidator(lowered)] | None = None

    def score(self, genome: Genome) -> Score:
        text = " ".join(self._slots(genome).values())
        measures: dict[str, float] = {"length": len(text)}
        if self._has_sentiment:
            measures["sentiment"] = Classifier(self.classifier, ("negative", "positive"))(text)["positive"]
        scored = self._setup.split.scored
        cases, answers = self._try(genome, scored, self._metric)
        worst = (self._mistake(number, answers) for number in _worst(cases)[:_MISTAKES])
        return Score(
            fmean(cases),
            measures,
            "It did worst on these examples, shown with the right output:\n" + "\n".join(worst),
            {"answers": answers},
            cases=cases,
        )

    def held_out(self, genome: Genome) -> Score:
        """On the examples that the search never sees. Where answers are words, it counts the right ones."""
        examples = self._setup.split.held_out
        cases, answers = self._try(genome, examples, self._metric)
        if callable(self._metric) or not self._setup.is_table:
            return Score(fmean(cases))
        right = cases if answers else self._try(genome, examples, "exact")[0]
        return Score(fmean(cases), feedback=f"{sum(right):,.0f} of {len(right):,} right")

    def task(self) -> Task:
        if self.instruction and not (self.prompt or self.seeds):
            raise UsageError(
                "`instruction` is what the mutating model is told. Give the prompt to start from as `prompt`."
            )
        setup = self._setup
        seed = bundle.join(setup.start if len(setup.start) > 1 else {"": next(iter(setup.start.values()))})
        blanks = {name: f"<{name}>" for name in setup.template.slots}
        evolving = " and ".join(blanks[name] for name in setup.start)
        brief = Brief(
            "text",
            f"The text is a part of a prompt for a language model. It fills {evolving} "
            f"here, so that the model answers well:\n\n{setup.template.fill(blanks)}",
            template=self._demonstration,
            filename="prompt.txt",
        )
        longest = self.longest or max(300, 2 * len(seed))
        sentiment = {"sentiment": Measure(0, 1, 5)} if self._has_sentiment else {}
        return Task(
            (seed,),
            self.score,
            digest("prompts 1", vars(setup.split), self.metric if isinstance(self._metric, str) else None),
            brief,
            measures={"length": Measure(0, longest, 10), **sentiment},
            suffix=".txt",
            selection="weighted",
            held_out=self.held_out if setup.split.held_out else None,
            operators=TaskOperators(
                for_small=(*_MUTATIONS, "guided"),
                for_chat=_MUTATIONS[:4],
                founders=("rephrase",) if self.mutating else ("induce", "guided"),
            ),
        )

    def artist(self) -> PromptArtist:
        return PromptArtist()

    def hooks(self) -> tuple[Callable[..., Any], ...]:
        return (self._metric,) if callable(self._metric) else ()

    def induce(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        shown = self._some_examples(rng)
        ask = wordings.induced(shown, chat=brief.instructed)
        return (yield from _in_a_slot(parents[0], brief, rng, lambda text: ask))

    def rephrase(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        return (yield from _reworded("rephrase", parents, brief, rng))

    def polite(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        return (yield from _reworded("polite", parents, brief, rng))

    def forceful(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        return (yield from _reworded("forceful", parents, brief, rng))

    def reflect(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """It sees some of the examples on which the parent did worst."""
        worst = _worst(parents[0].cases)[: 3 * _MISTAKES] or range(len(self._setup.split.scored))
        answers = (
            parents[0].data.get("answers", [])
            if brief.instructed and isinstance(parents[0].data, dict)
            else []
        )
        mistakes = [
            self._mistake(number, answers) for number in rng.sample(worst, min(_MISTAKES, len(worst)))
        ]
        ask = partial(wordings.reflected, mistakes=mistakes, wish=brief.instruction, chat=brief.instructed)
        return (yield from _in_a_slot(parents[0], brief, rng, ask))

    def _demonstration(self, parent: Individual, rng: Random) -> Template:
        """For `guided` and `random`: one more example, with its answer, at the end of a slot."""
        _, end = rng.choice(list(bundle.spans(parent.genome).values()))
        return Template(f"{parent.genome[:end]}\n", (self._some_examples(rng),), parent.genome[end:])

    def _some_examples(self, rng: Random) -> tuple[str, ...]:
        pool = self._setup.split.shown
        return tuple(map(self._setup.shown, rng.sample(pool, min(_SHOWN, len(pool)))))

    def _try(
        self, genome: Genome, examples: Sequence[data.Example], metric: str | metrics.Metric | None
    ) -> tuple[list[float], list[str]]:
        """The score on each example, and the answers if the model was asked for any."""
        setup, judge = self._setup, Judge()
        slots = self._slots(genome)
        prompts = [setup.template.fill({**example, **slots}) for example in examples]
        wanted = [example[setup.answer] for example in examples]
        if metric == "logprob" or (metric is None and judge.has_logprobs):
            return judge.logprobs(list(zip(prompts, wanted, strict=True))), []
        answers = judge.answer(prompts, max_tokens=32 + 2 * likely_tokens(max(wanted, key=len)))
        metric = metrics.draws_the_disc if metric is None and self.mutating else metric
        if callable(metric):
            cases = [float(metric(said, dict(row))) for said, row in zip(answers, examples, strict=True)]
        else:
            cases = [float(metrics.same(said, right)) for said, right in zip(answers, wanted, strict=True)]
        return cases, [abridged(said, _KEPT) for said in answers[:1000]]

    def _slots(self, genome: Genome) -> dict[str, str]:
        names = list(self._setup.start)
        slots = {names[0]: genome} if isinstance(genome, str) else dict(genome)
        if list(slots) != names:
            raise UsageError(
                f"Each seed needs a text for each of these slots: {', '.join(names)}. Use `prompt`."
            )
        return {name: text.strip() for name, text in slots.items()}

    def _mistake(self, number: int, answers: Sequence[str]) -> str:
        said = f"\nThe model said: {answers[number]}" if number < len(answers) else ""
        return self._setup.shown(self._setup.split.scored[number]) + said

    @property
    def _has_sentiment(self) -> bool:
        return self.classifier.lower() != "none"

    @cached_property
    def _setup(self) -> Setup:
        return set_up(self)

    @cached_property
    def _metric(self) -> str | metrics.Metric | None:
        if not isinstance(self.metric, str):
            return self.metric
        return (
            name if (name := lowered(self.metric)) in ("logprob", "exact") else metrics.from_file(self.metric)
        )


def _worst(cases: Sequence[float]) -> list[int]:
    """The examples on which it fell short of its best, the worst first."""
    order, top = sorted(range(len(cases)), key=cases.__getitem__), max(cases, default=0.0)
    return [number for number in order if cases[number] < top] or order


def _reworded(style: str, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    ask = partial(wordings.reworded, style, wish=brief.instruction, chat=brief.instructed)
    return _in_a_slot(parents[0], brief, rng, ask)


def _in_a_slot(
    parent: Individual, brief: Brief, rng: Random, ask: Callable[[str], Asking[str]]
) -> Asking[str]:
    """Asks for a new text for one of the parent's slots. A small model rewrites the first line alone."""
    name = rng.choice(list(slots := parent.files))
    old = slots[name] if brief.instructed else slots[name].partition("\n")[0]
    new = yield from ask(old)
    return bundle.join(slots | {name: new + slots[name][len(old) :]})
