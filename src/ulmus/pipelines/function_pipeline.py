"""A pipeline that is a function of the prompts and an example. By default it asks the one prompt."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.domains.prompts.metrics import same
from ulmus.pipelines import columns
from ulmus.pipelines.candidates import Candidate, texts_of
from ulmus.pipelines.examples import as_text
from ulmus.pipelines.pipeline import Verdict, called, verdict_in, verdict_of_metric
from ulmus.pipelines.prompt import Ask, Prompt
from ulmus.pipelines.settings import Options
from ulmus.pipelines.slots import Slots
from ulmus.pipelines.tracing.trace import Step, Trace

Run = Callable[[Mapping[str, Prompt], Any], Any]
Metric = Callable[[Any, Any], Any]

MAX_PROMPTS = 100
_LABEL = re.compile(
    r"\A[\W_]*(?:the )?(?:[a-z]+ ){0,2}[a-z]+[*_]*:[*_]*\s+", re.IGNORECASE
)  # as in "Final answer: "


def is_right(said: str, wanted: str) -> bool:
    """Whether a reply, or its last line, is the answer. That may follow a label, as in "Answer: 4"."""
    last = said.strip().removesuffix("```").strip().rpartition("\n")[2]
    return any(same(part, wanted) for part in (said, last, _LABEL.sub("", last)))


@dataclass(frozen=True)
class FunctionPipeline:
    name: str
    seed: Mapping[str, str]
    slots: Mapping[str, Slots]
    function: Run | None
    metric: Metric | None
    answer: str | None  # the column, if the examples have one
    inputs: Sequence[str]  # the columns that make an example's input. Empty if examples are not rows

    @classmethod
    def of(
        cls,
        prompts: object,
        function: Run | None,
        metric: Metric | None,
        options: Options,
        rows: Sequence[Any],
    ) -> Self:
        seed = _named(prompts)
        slots = {name: Slots.of(text) for name, text in seed.items()}
        if function:
            answer, inputs = columns.for_a_function(rows, slots, options)
        else:
            answer, inputs = columns.for_one_prompt(rows, slots, options, needs_answers=not metric)
        name = getattr(function, "__name__", "").strip("<>_")
        return cls(name if bundle.is_name(name) else "prompt", seed, slots, function, metric, answer, inputs)

    @property
    def signatures(self) -> str:
        named = {"run(prompts, example)": self.function, "metric(output, example)": self.metric}
        return " and ".join(name for name, function in named.items() if function) or "the task_model"

    def about(self, component: str) -> str:
        if self.function:
            return ""
        where = (
            "the user's message" if self.slots[component].marks else "the system message, before the input"
        )
        rule = "A reply scores 1 if its last line is the right answer and nothing else, and otherwise 0."
        return f"It is sent as {where}. {'' if self.metric else rule}".strip()

    @property
    def code(self) -> object:
        return self.function, self.metric, self.answer, self.inputs

    def run(self, candidate: Candidate, example: Any, trace: Trace) -> Verdict:
        output = called(self.function or self._ask_the_one, trace.prompts, example)
        trace.begin_scoring()
        if self.metric:
            return verdict_of_metric(called(self.metric, output, example))._replace(output=as_text(output))
        if isinstance(output, str) and self.answer:
            right = as_text(example[self.answer])
            return Verdict(float(is_right(output, right)), f"The right answer is: {right}", output)
        if (verdict := verdict_in(output)) is None:
            raise TypeError(
                f"the function returned {output!r:.60}, and not a number or (number, feedback). To score an "
                "output, give a `metric`, or name the column with the right answers as `answer`"
            )
        return verdict

    def inputs_of(self, example: Any) -> object:
        if not (self.inputs and isinstance(example, Mapping)):
            return example
        return [example.get(name) for name in self.inputs]

    def right_output(self, example: Any, last: Step) -> str | None:
        return as_text(example[self.answer]) if self.answer and self.answer in example else None

    def program(self, candidate: Candidate, ask: Ask) -> Callable[..., Any]:
        texts = texts_of(candidate, self.slots)
        prompts = {name: Prompt.of(text, self.slots[name], ask) for name, text in texts.items()}
        return partial(self.function or self._ask_the_one, prompts)

    def _ask_the_one(self, prompts: Mapping[str, Prompt], example: Any) -> str:
        [(name, prompt)] = prompts.items()
        if not isinstance(example, Mapping):
            return prompt.ask(as_text(example))
        if slots := self.slots[name].marks:
            return prompt.ask(
                **{slot: as_text(example[column]) for slot, column in zip(slots, self.inputs, strict=True)}
            )
        if len(self.inputs) == 1:
            return prompt.ask(as_text(example[self.inputs[0]]))
        return prompt.ask("\n".join(f"{column}: {as_text(example[column])}" for column in self.inputs))


def _named(prompts: object) -> dict[str, str]:
    named = {"prompt": prompts} if isinstance(prompts, str) else prompts
    if not (isinstance(named, Mapping) and named and all(isinstance(text, str) for text in named.values())):
        raise UsageError(f"Give a prompt, prompts by name, or a DSPy program, and not {prompts!r:.60}.")
    if len(named) > MAX_PROMPTS:
        raise UsageError(f"There are {len(named):,} prompts, and at most {MAX_PROMPTS} can be optimised.")
    for name in named:
        if not (isinstance(name, str) and bundle.is_name(name)):
            raise UsageError(f"Each prompt is saved under its name, and {name!r:.60} is no name for a file.")
    return {name: str(text) for name, text in named.items()}
