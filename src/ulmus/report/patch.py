"""A run's patch in words: for the terminal, the report, and the top of the patch itself."""

from collections.abc import Mapping
from typing import Any

from ulmus.core.errors import printable
from ulmus.report.digits import apart
from ulmus.report.evidence import evidence, span
from ulmus.report.found import gain_in_words


def patch_in_words(patch: Mapping[str, Any] | None, *, with_scores: bool = True) -> dict[str, str]:
    """Remarks on the `patch` of a run's summary, by title."""
    if not patch:
        return {}
    files = ", ".join(f"{file['name']} (+{file['added']} -{file['removed']})" for file in patch["files"])
    if (count := patch["left_out"]) is None:
        return {"patch": files, "pruned": "not yet: that is done as the run ends"}
    if not count:
        return {"patch": files}
    pruned = f"it leaves out {count} hunk{'s' * (count != 1)} that the score does not need"
    old, new = apart(patch["seed_fitness"], patch["fitness"])
    scores = (
        f". The rest scores {new} against the seed's {old}, "
        f"a gain of {patch['gain']:.4g}{span(patch['gain_interval'], 4)}"
    )
    return {"patch": files, "pruned": pruned + scores * with_scores}


def description_of(summary: Mapping[str, Any], original: float | None, *, whole: bool) -> str:
    """What stands above the differences, as in a pull request. `git apply` and `patch` pass over it.

    `original` is the score of the first seed, which the patch is for.
    """
    found, confirmation = summary["found"], summary["confirmation"]
    patch = None if whole else summary["patch"]
    if patch and patch["left_out"]:  # the figures are those of what the reader gets
        sides = {"best": {"fitness": patch["fitness"]}, "seed": {"id": 0, "fitness": patch["seed_fitness"]}}
        found = found | {side: found[side] | score for side, score in sides.items()} | {"gain": patch["gain"]}
        measured = {"seed_id": 0, "gain": patch["gain"], "gain_interval": patch["gain_interval"]}
        confirmation = confirmation and confirmation | measured
    other_seed, found = found["seed"]["id"], gain_in_words(found, summary["held_out"])
    remarks = evidence(confirmation, summary["best"]["unverified"], summary["held_out"])
    remarks = {title: words for title, words in remarks.items() if title not in ("repeats", "measured")}
    if other_seed and original is not None:
        remarks["base"] = (
            f"the patch is for seed 0, which scored {original:.6g}, and not for seed {other_seed}"
        )
    remarks |= patch_in_words(patch, with_scores=False)
    lines = [
        *(f"Task: {task}" for task in [found["task"]] if task),
        f"Result: {found['result']}",
        *(f"{title.capitalize()}: {words}" for title, words in remarks.items()),
        *(f"Idea: {step['idea']}" for step in found["steps"]),
    ]
    # Each starts with a word of ours, so that no model's words can be taken for part of the patch.
    return "".join(f"{printable(' '.join(line.split()))}\n" for line in lines) + "\n"
