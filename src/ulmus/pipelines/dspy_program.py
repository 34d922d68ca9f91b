"""A DSPy program and its metric as a pipeline. Its components are its predictors."""

import contextlib
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ulmus.core.errors import CandidateError, UsageError, unparsed
from ulmus.pipelines.candidates import Candidate
from ulmus.pipelines.examples import as_json, as_text
from ulmus.pipelines.pipeline import Verdict, called, verdict_of_metric
from ulmus.pipelines.prompt import Ask
from ulmus.pipelines.slots import Slots
from ulmus.pipelines.tracing.trace import Step, Trace

_METRIC_ARGUMENTS = 5  # the example, the prediction, a trace, a predictor's name and its own trace


def is_dspy(thing: object) -> bool:
    return "dspy" in sys.modules and isinstance(thing, sys.modules["dspy"].Module)


class DspyProgram:
    """The user's program is never changed. A demonstration holds its fields as JSON."""

    def __init__(self, module: Any, metric: Callable[..., Any] | None, rows: Sequence[Any]) -> None:
        self._dspy: Any = sys.modules["dspy"]
        if metric is None:
            raise UsageError("Give the DSPy program's metric: metric=function(example, prediction).")
        if not all(isinstance(row, self._dspy.Example) for row in rows):
            raise UsageError("A DSPy program takes a list of dspy.Example, each made with .with_inputs(...).")
        self._module, self._metric, self.name = module, metric, type(module).__name__.lower()
        predictors = _predictors(module)
        if not predictors:
            raise UsageError("The DSPy program has no predictor to optimise.")
        if not self._dspy.settings.lm and not all(predictor.lm for predictor in predictors.values()):
            raise UsageError("The DSPy program has no model. Call dspy.configure(lm=...) first.")
        self.seed: Mapping[str, str] = {name: one.signature.instructions for name, one in predictors.items()}
        self.slots: Mapping[str, Slots] = dict.fromkeys(self.seed, Slots({}))
        self._outputs = {name: list(one.signature.output_fields) for name, one in predictors.items()}
        parameters = list(inspect.signature(metric).parameters.values())[2:_METRIC_ARGUMENTS]
        self._nones = [
            None for one in parameters if one.default is one.empty and one.kind <= one.POSITIONAL_OR_KEYWORD
        ]
        self._latest: tuple[Candidate, Any] | None = None
        self._lock = threading.Lock()

    @property
    def code(self) -> object:
        """Its history of calls is left out, and so is how its models are reached."""
        predictors = _predictors(self._module).values()
        models = [one.lm or self._dspy.settings.lm for one in predictors]
        return (
            type(self._module),
            self._metric,
            type(self._dspy.settings.adapter).__name__,
            {name: one for name, one in vars(self._module).items() if isinstance(one, str | int | float)},
            [
                as_text([one.signature.signature, one.signature.dump_state(), one.demos, one.config])
                for one in predictors
            ],
            [
                (lm.model, {name: one for name, one in lm.kwargs.items() if "api_" not in name})
                for lm in models
            ],
        )

    @property
    def signatures(self) -> str:
        return "program(**example.inputs()) and metric(example, prediction)"

    def about(self, component: str) -> str:
        signature = _predictors(self._module)[component].signature
        fields = "; ".join(
            f"{name} ({getattr(field.annotation, '__name__', field.annotation)})"
            for name, field in signature.fields.items()
        )
        return (
            f"It is the instruction of a DSPy predictor, {signature.signature}, whose fields are {fields}. "
            "DSPy lays out the fields and their format, so say nothing of that. The cases show them as JSON."
        )

    def run(self, candidate: Candidate, example: Any, trace: Trace) -> Verdict:
        with self._lock:
            if not self._latest or self._latest[0] != candidate:
                self._latest = candidate, self.program(candidate)
            program = self._latest[1]
        names = {id(predictor): name for name, predictor in _predictors(program).items()}
        call = program if hasattr(type(program), "forward") else program.acall
        steps: list[tuple[Any, Any, Any]] = []
        unread: list[Step] = []
        try:
            with self._dspy.context(trace=steps):
                prediction = called(lambda: call(**example.inputs()))
        except self._dspy.utils.exceptions.AdapterParseError as error:
            wanted = set(error.signature.output_fields)
            blamed = [name for name, fields in self._outputs.items() if set(fields) == wanted]
            unread = [step._replace(components=blamed or list(self.seed)) for step in trace.steps[-2:]]
            raise _unreadable(error) from None
        finally:
            trace.steps = [
                Step([names[id(predictor)]], as_text(inputs), as_text(outputs))
                for predictor, inputs, outputs in steps
                if id(predictor) in names
            ] + unread
        trace.begin_scoring()
        verdict = verdict_of_metric(called(self._metric, example, prediction, *self._nones))
        return verdict._replace(output=as_text(prediction))

    def inputs_of(self, example: Any) -> object:
        try:
            return example.inputs()
        except ValueError:
            raise UsageError(
                "An example does not say which fields are inputs. Use .with_inputs(...)."
            ) from None

    def right_output(self, example: Any, last: Step) -> str | None:
        if not last.input.startswith("{"):  # it is a raw call, whose reply DSPy could not read
            return None
        labels = as_json(example.labels())
        known = {name: labels[name] for name in self._outputs[last.components[0]] if name in labels}
        return as_text(known) if known else None

    def program(self, candidate: Candidate, ask: Ask | None = None) -> Any:
        program = self._module.deepcopy()
        for name, predictor in _predictors(program).items():
            predictor.signature = predictor.signature.with_instructions(candidate[name].instruction)
            for shown in candidate[name].demonstrations:
                with contextlib.suppress(ValueError, TypeError):  # masking a secret may have broken the JSON
                    fields = json.loads(shown.input) | json.loads(shown.output)
                    predictor.demos = [*predictor.demos, self._dspy.Example(**fields)]
        return program


def _predictors(module: Any) -> dict[str, Any]:
    """By names that can be those of files."""
    return {re.sub(r"[^\w.]+", "_", name)[-100:]: one for name, one in module.named_predictors()}


def _unreadable(error: Any) -> CandidateError:
    return unparsed(f"DSPy could not find its output fields in the model's reply: {error.lm_response}")
