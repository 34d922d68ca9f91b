"""The best prompts of a pipeline beside its cheaper ones, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

CHOICE_ADVICE = (
    "Each is the best that was found at its length and price. Below the first, a score is an estimate: the "
    "best's, less what this one lost to it on the examples that both ran. On few examples it may be lucky."
)


def trade_offs_in_words(choices: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A table with its head. A column is left out if nothing is known for it."""
    columns = {
        "individual": [f"{one['id']}" for one in choices],
        "score": [f"{one['score']:.3g}" for one in choices],
        "on examples": [f"{one['examples']:,}" for one in choices],
        "characters": [f"{one['length']:,}" for one in choices],
    }
    if any(one["tokens"] for one in choices):
        columns["tokens an example"] = [f"{one['tokens']:,.0f}" for one in choices]
    if any(one["dollars"] for one in choices):
        columns["$ for 1,000"] = [f"{1000 * (one['dollars'] or 0):,.3f}" for one in choices]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]
