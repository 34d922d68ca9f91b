"""The `found` of a run's summary in words, for the terminal, the report and the page."""

import math
from collections.abc import Mapping
from typing import Any

from ulmus.core.records import MOVES
from ulmus.edits.summary import shortened
from ulmus.report.digits import apart
from ulmus.report.evidence import span

Json = Mapping[str, Any]

_DESCRIPTION = 300  # characters
_LINE = 200
_SPENT_ON = {
    "best": "the steps to the best",
    "gained": "other children that beat their parent",
    "no_gain": "valid children that did not beat their parent",
    "failed": "children that failed",
    "scorer": "the scorer's own calls",
    "waiting": "replies that have made no child yet",
}


def gain_in_words(found: Json, held_out: Json | None) -> dict[str, Any]:
    """The task, the result, the steps to the best, and notes on how to read them."""
    steps = [
        _step(step) | {"share": _percent(step["share"]), "part": step["share"] or 0, "change": _change(step)}
        for step in found["steps"]
    ]
    if others := found["other_steps"]:
        count = others["count"]
        steps.append(
            {"id": None, "idea": f"{count:,} other step{'s' * (count != 1)}", "stated": True, "maker": ""}
            | {"share": _percent(others["share"]), "part": others["share"] or 0, "change": ""}
            | {"cost": _cost(others["cost"])}
        )
    return {
        "task": shortened(found["description"], _DESCRIPTION),
        "result": _result(found, held_out) if found["best"] else "",
        "varies": found["varies"],
        "has_map": "examples" not in found,  # a pipeline's prompts are not chosen by their niches
        "steps": steps,
        "notes": _notes(found) if steps else [],
    }


def spending_in_words(found: Json) -> dict[str, Any]:
    """What the model calls went on, and the table of moves."""
    costs = found["spent_on"].values()
    is_priced = all(cost["dollars"] is not None for cost in costs)
    unit = next(
        (unit for unit in ("dollars",) * is_priced + ("tokens",) if any(c[unit] for c in costs)), "calls"
    )
    whole = sum(cost[unit] for cost in costs)
    spent_on = _SPENT_ON | ({"scorer": "running the prompts on examples"} if found.get("examples") else {})
    return {
        "spent_on": [
            {"what": spent_on[name], "cost": _cost(cost), "share": _percent(cost[unit] / whole)}
            for name, cost in found["spent_on"].items()
        ],
        "moves": [
            row | {"move": MOVES.get(row["move"], row["move"]), "cost": _cost(row["cost"])}
            for row in found["moves"]
        ],
    }


def failed_in_words(step: Json) -> dict[str, Any]:
    """An idea that failed, with why."""
    if step["fitness"] is None:
        why = f"{step['status']}: {shortened(step['feedback'], _LINE)}"
    elif step["fitness"] == step["before"]:
        why = f"the same score as its parent, {step['fitness']:.6g}"
    else:
        why = f"{'no gain shown' if step['varies'] else 'worse than its parent'}: {_change(step)}"
    return _step(step) | {"why": why + "; it was still kept" * step["entered"]}


def seed_name(id: int, seeds: int) -> str:
    """A seed has its number if the run has several."""
    return f"seed {id}" if seeds > 1 else "the seed"


def baseline_name(found: Json) -> str:
    """The name of the seed that gains are measured against."""
    return seed_name(found["seed"]["id"], found["seeds"])


def _result(found: Json, held_out: Json | None) -> str:
    seed, best, gain = found["seed"]["fitness"], found["best"]["fitness"], found["gain"]
    direction = f"{'lower' if found['minimize'] else 'higher'} is better"
    if held_out and held_out.get("examples"):
        return _on_examples(held_out)
    if count := found.get("examples"):
        return f"{best:.3g} on the {count:,} selection examples, which flatter it; no held-out score so far"
    if not gain:
        return f"no gain {'shown ' * found['varies']}over {baseline_name(found)}'s {seed:.6g}; {direction}"
    ratio = 100 * gain / seed if min(seed, best) > 0 else 0  # it means nothing at or below zero
    percent = f" ({ratio:,.0f} %)" if ratio >= 10 else f" ({ratio:.2g} %)" if ratio >= 0.001 else ""
    old, new = apart(seed, best)
    size = f"{'about ' * found['varies']}{_size(gain)}{percent}"
    words = f"{new} against {baseline_name(found)}'s {old}, a gain of {size}"
    is_comparable = (
        held_out and held_out["seed_id"] == found["seed"]["id"]
    )  # a stored run's may be of another
    if held_out and is_comparable and None not in (held_out["seed"], held_out["best"]):
        there = (held_out["best"] - held_out["seed"]) * (-1 if found["minimize"] else 1)
        words += (
            f", and of {_size(there)} on the held-out score"
            if there > 0
            else ", but none on the held-out score"
        )
    return f"{words}; {direction}"


def _on_examples(held_out: Json) -> str:
    seed, best, reach = held_out["seed"], held_out["best"], held_out["gain_interval"]
    where = f"on {held_out['examples']:,} held-out examples"
    if not reach:
        return f"no child beat the seed, which scores {seed:.3g} {where}"
    change = f"{best - seed:+.3g}{span(reach, 2)}"
    if reach[1] < 0:
        return f"the seed is kept: it scores {seed:.3g} {where}, and the search's best {best:.3g}, {change}"
    verdict = f"a gain of {change[1:]}" if reach[0] > 0 else f"no gain shown, {change}"
    return f"{best:.3g} against the seed's {seed:.3g} {where}: {verdict}"


def _notes(found: Json) -> list[str]:
    steps, notes = found["steps"], []
    sign, start = -1 if found["minimize"] else 1, found["seed"]["fitness"]
    if other := found["other_seed"]:
        notes.append(
            f"The line began at seed {other['id']}, and not at the best seed, {found['seed']['id']}."
        )
    if steps[0]["move"] == "afresh" and steps[0]["parent"] == found["seed"]["id"]:
        notes.append("A fresh start owes nothing to its parent, so it is compared with the seed.")
    if found.get("examples"):
        return [
            *notes,
            "Each score is on the examples in use at its time, so a step's change is only a guide.",
        ]
    if found["varies"]:
        return [*notes, "Scores vary, so a step's change may be luck, and the gain is not shared out."]
    if other or any(
        step["before"] is None
        or not math.isclose(step["share"], sign * (step["fitness"] - step["before"]) / found["gain"])
        for step in steps
    ):
        notes.append(
            f"A share counts only new ground: what a step added to the best score before it in this line, "
            f"or to {baseline_name(found)}'s {start:.6g}."
        )
    mates = ((one["fitness"], step["before"]) for step in steps for one in step["other_parents"])
    if any(None not in (mate, before) and sign * (mate - before) > 0 for mate, before in mates):
        notes.append("The share of a step with several parents includes what the others brought.")
    return notes


def _step(step: Json) -> dict[str, Any]:
    idea = shortened(step["idea"], _LINE) or "no idea was stated"
    if step["operator"] == "tune":  # or its numbers would be taken for scores
        idea = f"tuned {idea}"
    return {"id": step["id"], "idea": idea, "stated": step["stated"], "maker": _maker(step)} | {
        "cost": _cost(step["cost"])
    }


def _maker(step: Json) -> str:
    if step["model"]:
        maker = f"by {step['operator']} with {step['model']}"
    elif step["trials"]:
        maker = f"a free step by {step['operator']}"
    else:
        maker = "by a person" if step["operator"] == "person" else f"by {step['operator']}, with no model"
    others = [
        f"{one['id']}" + ("" if one["fitness"] is None else f" ({one['fitness']:.6g})")
        for one in step["other_parents"]
    ]
    repairs = len(step["repaired"])
    parts = [
        MOVES.get(step["move"], step["move"]),
        maker,
        f"also from {', '.join(others)}" if others else "",
        f"after {repairs} repairs" if repairs > 1 else "after a repair" * repairs,
    ]
    return ", ".join(filter(None, parts))


def _change(step: Json) -> str:
    return (
        f"{step['fitness']:.6g}"
        if step["before"] is None
        else " → ".join(apart(step["before"], step["fitness"]))
    )


def _size(gain: float) -> str:
    return f"{gain:,.0f}" if 1e3 <= gain < 1e12 else f"{gain:.4g}"


def _percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<1 %" if 0 < share < 0.01 else ">99 %" if 0.99 < share < 1 - 1e-9 else f"{100 * share:.0f} %"


def _cost(cost: Json) -> str:
    """Dollars, or else tokens, or else calls; and the evaluations of steps that asked no model."""
    unit = "token" if cost["tokens"] else "call"
    count, evaluations = cost["tokens"] or cost["calls"], cost["evaluations"]
    paid = f"{count:,} {unit}{'s' * (count != 1)}" if count else ""
    if (dollars := cost["dollars"]) is None:
        paid += ", price unknown"
    elif dollars:
        paid = "<$0.0001" if dollars < 0.0001 else f"${dollars:,.{4 if dollars < 1 else 2}f}"
    free = f"{evaluations:,} evaluation{'s' * (evaluations != 1)}" if evaluations else ""
    return " + ".join(filter(None, (paid, free))) or "no call logged"
