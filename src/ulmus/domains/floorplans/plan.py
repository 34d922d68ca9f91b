"""A floor plan, and its two encodings: JSON (OpenELM's Appendix D.1) and the semantic line (D.2)."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ulmus.core.errors import CandidateError

Point = tuple[float, float]

MAX_ROOMS, _MAX_CORNERS, _FARTHEST = 40, 100, 1e6
_NUMBER = r"\s*(-?\d{1,9}(?:\.\d{1,9})?)\s*"
_POINT = re.compile(rf"\({_NUMBER},{_NUMBER}\)")
_ROOM = re.compile(r"(?<!\w)([A-Za-z][\w ]{0,40}):((?:\s*\([^()]{0,50}\))+)")
_LINE = re.compile(r"\s*\[prompt\](.{0,2000}?)\[layout\](.*)", re.DOTALL | re.IGNORECASE)
_PAIRS = json.JSONDecoder(object_pairs_hook=tuple)  # so that two rooms of one name are both kept


@dataclass(frozen=True)
class Room:
    kind: str  # its name without a number, such as living_room
    corners: tuple[Point, ...]


@dataclass(frozen=True)
class Plan:
    description: str
    rooms: tuple[Room, ...]

    def names(self) -> list[str]:
        """Rooms of one kind are numbered."""
        kinds = [room.kind for room in self.rooms]
        counts = Counter(kinds)
        return [
            f"{kind}{kinds[: at + 1].count(kind)}" if counts[kind] > 1 else kind
            for at, kind in enumerate(kinds)
        ]

    def as_line(self) -> str:
        rooms = (
            f"{name}: " + "".join(f"({x:.10g},{y:.10g})" for x, y in room.corners)
            for name, room in zip(self.names(), self.rooms, strict=True)
        )
        return f"[prompt] {self.description} [layout] {', '.join(rooms)}"

    def as_json(self) -> str:
        """A room a line, which suits edits."""
        rooms = ",\n".join(
            f'    "{name}": [' + ", ".join(f"[{x:.10g}, {y:.10g}]" for x, y in room.corners) + "]"
            for name, room in zip(self.names(), self.rooms, strict=True)
        )
        prompt = json.dumps(self.description, ensure_ascii=False)
        return f'{{\n  "prompt": {prompt},\n  "layout": {{\n{rooms}\n  }}\n}}\n'


def read_plan(text: str) -> Plan:
    """In either encoding. Words around a JSON document are ignored."""
    if line := _LINE.match(text):
        return _plan(line[1], [(name, _POINT.findall(points)) for name, points in _ROOM.findall(line[2])])
    try:
        document = _PAIRS.raw_decode(text, max(0, text.find("{")))[0]
    except (ValueError, RecursionError) as error:
        raise CandidateError(
            f"the plan is neither valid JSON nor a line of [prompt] and [layout]: {error}"
        ) from None
    fields = {key.strip().lower(): value for key, value in document} if isinstance(document, tuple) else {}
    if not isinstance(fields.get("layout"), tuple):
        raise CandidateError('the plan has no "layout" of rooms by name')
    return _plan(str(fields.get("prompt") or ""), list(fields["layout"]))


def _plan(description: str, rooms: list[tuple[str, Any]]) -> Plan:
    if not 0 < len(rooms) <= MAX_ROOMS:
        raise CandidateError(f"the plan has {len(rooms)} rooms, and needs 1 to {MAX_ROOMS}")
    return Plan(" ".join(description.split()), tuple(_room(name, points) for name, points in rooms))


def _room(name: str, points: Any) -> Room:
    kind = "_".join(re.findall(r"[^\W\d_]+", name[:40].lower())) or "room"
    try:
        corners = tuple((float(x), float(y)) for x, y in points)
    except (TypeError, ValueError, OverflowError):
        raise CandidateError(f"the {kind} is not a list of corners, each [x, y]") from None
    if not 3 <= len(corners) <= _MAX_CORNERS or not all(abs(v) < _FARTHEST for xy in corners for v in xy):
        raise CandidateError(
            f"the {kind} needs 3 to {_MAX_CORNERS} corners, all within {_FARTHEST:,.0f} of zero"
        )
    return Room(kind, corners)
