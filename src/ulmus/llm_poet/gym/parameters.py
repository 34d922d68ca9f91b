"""An environment as text: the JSON of the user's pydantic model of its parameters."""

import json
import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError
from pydantic_core import from_json, to_jsonable_python

from ulmus.core.errors import CandidateError, UsageError, printable, unparsed
from ulmus.core.scripts import what_was_raised
from ulmus.llm_poet.gym.schema import Path, Place, Schema, is_number

MAX_LENGTH = 20_000  # characters of an environment's JSON
_CAPTION = 300
_HUGE = 10**300  # a whole number that is too large to be a measure


class Parameters:
    """Checks environments against the model. Equal parameters always get the same text."""

    def __init__(self, model: object) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise UsageError(f"`parameters` is a subclass of pydantic's BaseModel, and not {model!r:.60}.")
        try:
            self.model, self.schema = model, Schema(model.model_json_schema())
        except PydanticUserError as error:
            reason = error.message.partition("\n")[0]
            raise UsageError(f"Each field of {model.__name__} has to fit in JSON. {reason}.") from None
        if not self.schema.members(self.schema.root)[0].get("properties"):
            raise UsageError(f"{model.__name__} has no named fields. Give it one for each parameter.")

    def of_seed(self, seed: object) -> str:
        """The text of an instance of the model, of a dict of its fields, or of their JSON."""
        if isinstance(seed, self.model):
            seed = seed.model_dump_json(by_alias=True, round_trip=True)
        if not isinstance(seed, str | Mapping):
            raise CandidateError(f"it should be a {self.model.__name__} or a dict, and not {seed!r:.60}")
        return self.checked(
            values_in(seed) if isinstance(seed, str) else to_jsonable_python(seed, fallback=repr)
        )

    def checked(self, values: Mapping[str, Any]) -> str:
        """The text of these values. Raises `CandidateError` if the model refuses them."""
        self._refuse_strays(values)
        text = (given := self.instance(json.dumps(values))).model_dump_json(by_alias=True, round_trip=True)
        for place in reversed(list(self.schema.places(values := json.loads(text)))):
            if place.node.get("uniqueItems"):  # a set's order differs between processes
                place.value.sort(key=json.dumps)
        if len(text := json.dumps(values, ensure_ascii=False)) > MAX_LENGTH:
            raise CandidateError(f"its JSON has {len(text):,} characters, and may have {MAX_LENGTH:,}")
        self._refuse_strays(values)
        if "null" in text and any(map(_is_infinite, self.schema.places(given.model_dump()))):
            raise CandidateError("a number is not finite, and JSON has no such numbers")
        if self.instance(text).model_dump() != given.model_dump():
            raise CandidateError(f"its JSON, {text:.200}, is read back as other values")
        return text

    def merged(self, parent: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The parent's values with these changes. A list, a dict or a union of models is replaced whole."""
        values = json.loads(parent)
        models = {
            place.path
            for place in self.schema.places(values)
            if "properties" in place.node and not any("properties" in other for other in place.others)
        }

        def merge(old: Any, new: Any, path: Path) -> Any:
            if path not in models or not isinstance(new, Mapping) or not isinstance(old, dict):
                return new
            return old | {name: merge(old.get(name), value, (*path, name)) for name, value in new.items()}

        return dict(merge(values, changes, ()))

    def _refuse_strays(self, values: Mapping[str, Any]) -> None:
        """Refuse a misspelt name, for which pydantic would take the default, and a number past all use."""
        for place in self.schema.places(values):
            if isinstance(place.value, dict) and not place.node.get("additionalProperties"):
                fields = place.node.get("properties", place.value)
                if unknown := [name for name in place.value if name not in fields]:
                    raise CandidateError(f"there is no parameter {unknown[0]!r:.60}")
            elif isinstance(place.value, int) and abs(place.value) >= _HUGE:
                raise CandidateError(f"{place.name} is too large")

    def instance(self, text: str) -> BaseModel:
        try:
            return self.model.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            given = (
                ""
                if first["type"] == "missing"
                else f", and it is {json.dumps(first['input'], default=repr):.200}"
            )
            raise CandidateError(printable(f"{place}{': ' * bool(place)}{first['msg']}{given}")) from None
        except Exception as error:
            raise CandidateError(f"its validation {what_was_raised(error, short=True)}") from error

    def measures(self, text: str) -> dict[str, float]:
        """The numbers at the top level that every environment has, and the lengths of such lists."""
        return {
            place.name: float(len(place.value) if isinstance(place.value, list) else place.value)
            for place in self.schema.places(json.loads(text))
            if len(place.path) == 1 and not place.others
            if is_number(place.node) or ("items" in place.node and isinstance(place.value, list))
        }


def _is_infinite(place: Place) -> bool:
    return isinstance(place.value, float) and not math.isfinite(place.value)


def values_in(text: str) -> dict[str, Any]:
    try:
        values = from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError as error:
        raise unparsed(f"it is not JSON: {error}") from None
    if not isinstance(values, dict):
        raise unparsed("it is not a JSON object")
    return values


def caption(text: str, first: str) -> str:
    """An environment in a line: the values in which it differs from the first, or all of the first's own."""
    usual = {} if text == first else json.loads(first)
    values = {name: value for name, value in json.loads(text).items() if usual.get(name, ...) != value}
    words = ", ".join(f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return words[:_CAPTION]
