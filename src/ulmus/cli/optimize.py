"""`ulmus optimize`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ulmus.cli.flags import (
    ApiBase,
    ApiKeyEnv,
    BudgetDollars,
    BudgetTime,
    BudgetTokens,
    Dtype,
    Price,
    given,
    running_users_code,
    takes,
)
from ulmus.cli.printing import summary_text
from ulmus.core.errors import UsageError, printable
from ulmus.core.files import read_text


def optimize(
    examples: Annotated[Path, Argument(metavar="EXAMPLES", help="A CSV, JSON Lines or JSON file.")],
    prompt: Annotated[str | None, takes("TEXT", "The prompt to start from.")] = None,
    prompt_file: Annotated[Path | None, takes("FILE", "A file that holds it.")] = None,
    answer: Annotated[str | None, takes("COLUMN", "The column with the right answers.")] = None,
    inputs: Annotated[list[str] | None, takes("COLUMN", "A column that the model is given.")] = None,
    metric: Annotated[str | None, takes("FILE.py", "A file with metric(output, example).")] = None,
    description: Annotated[str | None, takes("TEXT", "What the task is, for the writer.")] = None,
    task_model: Annotated[str | None, takes("KIND:NAME", "The model that follows the prompt.")] = None,
    model: Annotated[list[str] | None, takes("KIND:NAME", "The model that writes prompts.")] = None,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    price: Price = None,
    reasoning_effort: Annotated[str | None, takes("LEVEL", "The writer's, such as low or high.")] = None,
    dtype: Dtype = None,
    max_tokens: Annotated[int | None, takes("N", "The most that the writer may write in a reply.")] = None,
    skip_failing: Annotated[
        bool, Option("--skip-failing", help="Go on when only some examples keep failing.")
    ] = False,
    failure_score: Annotated[float | None, takes("SCORE", "What a failed example counts as.")] = None,
    budget_calls: Annotated[
        str | None, takes("N", "The most calls to models. With no other cap, 1000.")
    ] = None,
    budget_tokens: BudgetTokens = None,
    budget_dollars: BudgetDollars = None,
    budget_time: BudgetTime = None,
    selection_examples: Annotated[Path | None, takes("FILE", "Examples that choose the best.")] = None,
    test_examples: Annotated[Path | None, takes("FILE", "Examples for the final figure.")] = None,
    operator: Annotated[list[str] | None, takes("NAME", "reflect, induce, shorten or examples.")] = None,
    workers: Annotated[int | None, takes("N", "Examples that run at once. Default: 32.")] = None,
    seed: Annotated[int | None, takes("N", "For the run's random choices.")] = None,
    out: Annotated[Path | None, takes("DIR", "The run's folder. Default: one under runs/.")] = None,
) -> None:
    """Improve a prompt on a table of examples. The same command again resumes."""
    from ulmus.domains.prompts.metrics import from_file
    from ulmus.pipelines.run import optimize

    if (prompt is None) == (prompt_file is None):
        raise UsageError("Give the prompt to start from, as either --prompt or --prompt-file.")
    text = read_text(prompt_file).strip() if prompt_file else prompt
    settings = given(
        answer=answer,
        description=description,
        task_model=task_model,
        model=model,
        api_base=api_base,
        api_key_env=api_key_env,
        price=price,
        reasoning_effort=reasoning_effort,
        dtype=dtype,
        max_tokens=max_tokens,
        skip_failing=skip_failing,
        failure_score=failure_score,
        inputs=inputs,
        budget_calls=budget_calls,
        budget_tokens=budget_tokens,
        budget_dollars=budget_dollars,
        budget_time=budget_time,
        selection_examples=selection_examples,
        test_examples=test_examples,
        operator=operator,
        workers=workers,
        seed=seed,
    )
    with running_users_code():
        result = optimize(text, examples, metric=from_file(metric) if metric else None, out=out, **settings)
    print(summary_text(result.summary(), genome=False))
    if result.best:
        print(f"\n{printable(result.best.genome)}")
    print(f"See it with: ulmus report {shlex.quote(str(result.folder))}", file=sys.stderr)
