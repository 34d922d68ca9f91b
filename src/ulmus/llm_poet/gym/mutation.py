"""Random changes to parameters, within their schema. They need no model, and so are the models' control."""

import contextlib
import json
import math
from random import Random
from typing import Any

from ulmus.core.errors import CandidateError
from ulmus.llm_poet.gym.parameters import Parameters
from ulmus.llm_poet.gym.schema import Node, Place, Schema, bounds, choices, is_number, with_value

_STEP = 0.2  # the standard deviation of a number's step, as a share of its range or else of its size
_LEAP = 0.25  # the chance that a number is drawn anew from its range, which gets a run off a plateau
_ANOTHER = 0.5  # the chance of each further change
_TRIES = 100


def mutated(parameters: Parameters, parent: str, rng: Random) -> str:
    """A valid child that differs from its parent in a few places."""
    schema, reason = parameters.schema, "it stayed the same"
    for _ in range(_TRIES):
        values = json.loads(parent)
        with contextlib.suppress(RecursionError):  # of a model that holds itself
            while places := list(filter(can_change, schema.places(values))):
                place = rng.choice(places)
                values = with_value(values, place.path, _changed(schema, place, rng))
                if rng.random() >= _ANOTHER:
                    break
        try:
            if (child := parameters.checked(values)) != parent:
                return child
        except CandidateError as error:
            reason = str(error)
    raise CandidateError(f"{_TRIES} random changes were all invalid. The last: {reason}")


def can_change(place: Place) -> bool:
    """Whether there is a rule for changing it. A free text has none."""
    return bool(place.others) or _changes_within(place.node)


def rounded(number: float, node: Node, size: float) -> float:
    """The nearest number that the schema allows, with three digits for a range of that size."""
    low, high = bounds(node)
    unit = node.get("multipleOf") or (
        1 if node["type"] == "integer" else 10.0 ** (math.floor(math.log10(size)) - 2)
    )
    low, high = low + unit * ("exclusiveMinimum" in node), high - unit * ("exclusiveMaximum" in node)
    number = min(max(round(number / unit) * unit, low), high)
    return round(number) if node["type"] == "integer" else float(f"{number:.12g}")


def size_of(node: Node, value: float) -> float:
    """The scale of a number: its range, or if that has no end, its size."""
    low, high = bounds(node)
    return (high - low if math.isfinite(high - low) else abs(value)) or 1.0


def _changes_within(node: Node) -> bool:
    return len(choices(node)) > 1 or is_number(node) or "items" in node


def _changed(schema: Schema, place: Place, rng: Random) -> Any:
    node, value = place.node, place.value
    if place.others and (not _changes_within(node) or rng.random() < 0.25):
        return _drawn(schema, rng.choice(place.others), rng)
    if options := choices(node):
        return rng.choice([one for one in options if one != value])
    if is_number(node):
        low, high = bounds(node)
        if math.isfinite(high - low) and rng.random() < _LEAP:
            return _drawn(schema, node, rng)
        step = rng.gauss(0, _STEP * (size := size_of(node, value)))
        step = abs(step) if value <= low else -abs(step) if value >= high else step
        least = max(node.get("multipleOf") or node["type"] == "integer", _STEP * size / 4)
        return rounded(value + math.copysign(max(abs(step), least), step), node, size)
    items = list(value)
    is_full, can_shrink = len(items) >= node.get("maxItems", math.inf), len(items) > node.get("minItems", 0)
    if can_shrink and (is_full or rng.random() < 1 / 3):
        del items[rng.randrange(len(items))]
    elif not is_full:
        items.insert(rng.randint(0, len(items)), _drawn(schema, node["items"], rng))
    return items


def _drawn(schema: Schema, node: Node, rng: Random) -> Any:
    """A random value for a place that has had none."""
    if options := choices(node := rng.choice(schema.members(node))):
        return rng.choice(options)
    if is_number(node):
        low, high = bounds(node)
        number = rng.uniform(low, high) if math.isfinite(high - low) else rng.gauss(min(max(0, low), high), 1)
        return rounded(number, node, size_of(node, number))
    match node.get("type"):
        case "object":
            fields = node.get("properties", {})
            return {
                name: one["default"] if "default" in one else _drawn(schema, one, rng)
                for name, one in fields.items()
            }
        case "array":
            items = node.get("prefixItems") or [node.get("items", {})] * node.get("minItems", 0)
            return [_drawn(schema, one, rng) for one in items]
        case "string":
            return ""
    return None
