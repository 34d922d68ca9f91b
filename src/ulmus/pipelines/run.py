"""`optimize`: search for the prompts with which a pipeline does best on some examples."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.core.reasoning import without_reasoning
from ulmus.core.tables import Columns, column_name
from ulmus.pipelines import examples as data
from ulmus.pipelines.columns import ANSWERS
from ulmus.pipelines.dspy_program import DspyProgram, is_dspy
from ulmus.pipelines.function_pipeline import FunctionPipeline, Run
from ulmus.pipelines.opening import open_search
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.prompt import request_for
from ulmus.pipelines.result import PipelineResult
from ulmus.pipelines.settings import read_settings
from ulmus.pipelines.tracing.calls import TaskModel
from ulmus.pipelines.tracing.context import follow_threads
from ulmus.pipelines.tracing.dspy_calls import follow_dspy
from ulmus.pipelines.tracing.http import follow_clients
from ulmus.run.lifecycle import Callback, run_to_end
from ulmus.run.settings import PathLike

_following = threading.Lock()


def optimize(
    prompts: str | Mapping[str, str] | Any,
    examples: data.Given,
    run: Run | None = None,
    *,
    metric: Callable[..., Any] | None = None,
    selection_examples: data.Given | None = None,
    test_examples: data.Given | None = None,
    out: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    **settings: Any,
) -> PipelineResult:
    """Improve a pipeline's prompts on examples, and return the best ones. The same call again resumes.

    Args:
        prompts: The prompt to start from, several by name, or a DSPy program.
        examples: A list, a data frame, or the path of a CSV, JSON Lines or JSON file.
        run: A function of the prompts and one example, which may be asynchronous. It returns a score,
            `(score, feedback)`, or an output to be scored. By default the one prompt is asked the input.
        metric: A function of that output and the example, which gives a score or `(score, feedback)`. For a
            DSPy program it is DSPy's. By default, the output's last line has to be the example's answer.
        selection_examples: Those that decide which prompts are the best. By default, half of the others.
        test_examples: Those for the final figure. By default, a quarter of `examples`.
        out: The run's folder. By default, one under `runs/` named after the pipeline.
        callbacks: Called with each child and the run's totals. One that returns True stops the run.
        progress: Whether to show progress on standard error.
        settings: `task_model`, `model`, `budget_calls`, `budget_dollars` and the others in docs/pipelines.md.

    Raises:
        UlmusError: The setup is broken, or a service has been away for too long.
    """
    given, options, objects = read_settings(settings)
    for name, function in ("run", run), ("metric", metric):
        if function is not None and not callable(function):
            raise UsageError(f"`{name}` should be a function, and is {function!r:.60}.")
    advice = "Name the column with the right answers as `answer`."
    columns = Columns(
        [column_name(options.answer)] if options.answer else [], advice, likely=("input", *ANSWERS)
    )
    sets = {"examples": examples, "selection_examples": selection_examples, "test_examples": test_examples}
    rows, selection, test = (data.read(one, name, columns) for name, one in sets.items())
    everything = [*(rows or ()), *(selection or ()), *(test or ())]
    pipeline: Pipeline
    if not rows:
        raise UsageError("Give `examples`: a list, a data frame or a file's path.")
    if not is_dspy(prompts):
        pipeline = FunctionPipeline.of(prompts, run, metric, options, everything)
    elif run or "judge" in given:
        raise UsageError(
            "A DSPy program runs itself, with its own model. Give only metric= and the writer, model=."
        )
    else:
        pipeline = DspyProgram(prompts, metric, everything)
    split = data.split(rows, selection, test, options.hold_out, pipeline.inputs_of)
    _follow_calls()
    with open_search(pipeline, split, None if out is None else Path(out), given, options, objects) as search:
        run_to_end(search, callbacks, progress=progress)
    ask = partial(_ask_outside_a_run, search.calls.task_model)
    result = PipelineResult(search.session.log.folder, lambda candidate: pipeline.program(candidate, ask))
    if progress and result.best:
        print(f"Result: {result.headline}. The prompts are in {result.folder / 'best'}.", file=sys.stderr)
    return result


def _follow_calls() -> None:
    with _following:
        follow_threads()
        follow_clients()
        if "dspy" in sys.modules:
            follow_dspy()


def _ask_outside_a_run(task_model: TaskModel, system: str, message: str, input: str) -> str:
    model = task_model.load()
    [reply] = model.generate([request_for(system, message, model, task_model.sampling)], threading.Event())
    if reply.finish in ("too_long", "refused"):
        raise UsageError(f"{model.name} gave no reply: {reply.text}")
    return without_reasoning(reply.text).strip()
