"""A pipeline that is a function of the prompts and an example. By default it asks the one prompt."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.core.tables import column_name
from ulmus.domains.prompts.metrics import same
from ulmus.pipelines.candidates import Candidate, texts_of
from ulmus.pipelines.examples import as_text
from ulmus.pipelines.pipeline import Verdict, called, verdict_in, verdict_of_metric
from ulmus.pipelines.prompt import Ask, Prompt
from ulmus.pipelines.slots import Slots
from ulmus.pipelines.tracing.trace import Step, Trace

Run = Callable[[Mapping[str, Prompt], Any], Any]
Metric = Callable[[Any, Any], Any]

ANSWERS = "answer", "output", "label", "expected", "target"  # the usual names of that column
MAX_PROMPTS = 100
_NUMBERING = re.compile(r"(^|_)(id|idx|index)$")  # a column that differs between two copies of an example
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
    inputs: Sequence[str]  # the columns that the one prompt is given, if there is no function

    @classmethod
    def of(
        cls,
        prompts: object,
        function: Run | None,
        metric: Metric | None,
        answer: str | None,
        rows: Sequence[Any],
    ) -> Self:
        seed = _named(prompts)
        slots = {name: Slots.of(text) for name, text in seed.items()}
        columns = [str(name) for name in rows[0]] if isinstance(rows[0], Mapping) else []
        if (column := _column(columns, [answer] if answer else ANSWERS)) is None and (
            answer or not (function or metric)
        ):
            raise UsageError(
                f"The examples have no column {answer or 'answer'!r} "
                f"(they have {', '.join(columns) or 'none'}). Name the column with the right answers as "
                "`answer`, or give a `metric`."
            )
        others = [name for name in columns if name != column]
        inputs = [] if function else _inputs(slots, others, is_table=bool(columns))
        for number, row in enumerate(rows, 1):
            for name in (*inputs, *[column] * (bool(column) and not (function or metric))):
                if not isinstance(row, Mapping) or as_text(row.get(name)).strip() in ("", "null", "NaN"):
                    raise UsageError(
                        f"Example {number} has no {name!r}. Fill it in, or leave the example out."
                    )
        name = getattr(function, "__name__", "").strip("<>_")
        return cls(name if bundle.is_name(name) else "prompt", seed, slots, function, metric, column, inputs)

    @property
    def code(self) -> object:
        return self.function, self.metric, self.answer, self.inputs

    def run(self, candidate: Candidate, example: Any, trace: Trace) -> Verdict:
        output = called(self.function or self._ask_the_one, trace.prompts, example)
        trace.is_scoring = True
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
        if not isinstance(example, Mapping):
            return example
        others = sorted((name for name in example if name != self.answer), key=str)
        inputs = self.inputs or [name for name in others if not _NUMBERING.search(column_name(str(name)))]
        return [example.get(name) for name in inputs or others]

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
        if slots := _filled_from(self.slots[name], self.inputs):
            return prompt.ask(**{slot: as_text(example[column]) for slot, column in slots.items()})
        return prompt.ask(as_text(example[self.inputs[0]]))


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


def _column(columns: Sequence[str], names: Sequence[str]) -> str | None:
    tidied = {column_name(column): column for column in columns}
    return next((tidied[name] for name in map(column_name, names) if name in tidied), None)


def _filled_from(slots: Slots, columns: Sequence[str]) -> dict[str, str]:
    return {slot: column for slot in slots.marks if (column := _column(columns, [slot]))}


def _inputs(slots: Mapping[str, Slots], columns: Sequence[str], *, is_table: bool) -> list[str]:
    """The columns that the prompt's slots name, or else the one that is the input."""
    if len(slots) > 1:
        raise UsageError("With several prompts, give the function that uses them: run(prompts, example).")
    if filled := _filled_from(next(iter(slots.values())), columns):
        return list(filled.values())
    if found := _column(columns, ["input"]) or (len(columns) == 1 and columns[0]):
        return [found]
    if is_table:
        raise UsageError(
            f"It is not clear which column is the input: {', '.join(columns) or 'there is none'}. Call it "
            f"`input`, or put slots in the prompt, such as {{{(columns or ['question'])[0]}}}."
        )
    return []
