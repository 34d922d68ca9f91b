"""Records to and from the JSON in the log's rows."""

import json
import zlib
from typing import Any

from ulmus.core.model import Request, Slot
from ulmus.core.orders import Order, Ruling
from ulmus.core.records import Evaluation, Individual, Status


def as_json(record: object) -> str:
    return json.dumps(record, default=vars, separators=(",", ":"))


def packed(request: Request) -> bytes:
    return zlib.compress(as_json(request).encode(), 1)


def request_of(packed: bytes) -> Request:
    values = json.loads(zlib.decompress(packed))
    values["form"] = [part if isinstance(part, str) else Slot(**part) for part in values["form"]]
    values["bias"] = list(map(tuple, values["bias"]))
    values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
    return Request(**values)


def ruling_of(values: dict[str, Any]) -> Ruling:
    """Its order is not checked again: what was once obeyed has to replay under any later rules."""
    parts: dict[str, Any] = {
        "order": Order.model_construct(**values["order"] | {"parents": tuple(values["order"]["parents"])}),
        "parents": tuple(map(individual_of, values["parents"])),
    }
    return Ruling(**values | parts)


def evaluation_of(values: dict[str, Any]) -> Evaluation:
    return Evaluation(**_typed(values))


def individual_of(values: dict[str, Any]) -> Individual:
    return Individual(**_typed(values | {"parents": tuple(values["parents"])}))


def _typed(values: dict[str, Any]) -> dict[str, Any]:
    vectors = {name: tuple(values[name]) for name in ("embedding", "cases")}
    return {**values, **vectors, "status": Status(values["status"])}
