"""Floor plans (Architext; OpenELM section 6.5): compact houses, from descriptions in plain words.

`geometry` needs an extra. It is imported where it is used, so that a stored run opens without it.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ulmus.core.errors import CUT_OFF, CandidateError, UsageError, unparsed
from ulmus.core.fences import blocks, fenced
from ulmus.core.fields import lowered
from ulmus.core.files import read_list, read_text
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Measure, Score
from ulmus.core.seeding import digest
from ulmus.core.task import Task, TaskOperators
from ulmus.domains.domain import BuiltInDomain, File
from ulmus.domains.floorplans import designs
from ulmus.domains.floorplans.artist import PlanArtist
from ulmus.domains.floorplans.plan import Plan, Room, read_plan
from ulmus.edits.answers import said_in

_MOST = 5  # bedrooms, and bathrooms
_COUNTS = Measure.among([str(count) for count in range(_MOST + 1)])
_COORDINATE = r"(?:[1-9]\d|1\d\d|2[0-4]\d)"
_CORNERS = Slot(rf"(?:\({_COORDINATE},{_COORDINATE}\)){{4}}")
_ROOM_TOKENS = 60
_MAX_DESCRIPTIONS = 100_000


class Floorplans(BuiltInDomain):
    """Plans that lose little heat, by their bedrooms, bathrooms and evenness of rooms.

    Attributes:
        descriptions: A list, or a file with one a line.
        plans: A JSON file of plans to start from.
        encoding: Of the genomes. Either is read.
        metre: In the plans' units.
        site: The most that a building may measure across, in metres.
        repair: Whether a small model is held to rooms of four corners, which are then moved to fit.
    """

    name = "floorplans"
    operators = ("design", "document", "extend", "revise", "random")
    defaults = {"initial": 24}
    files = ("descriptions", "plans")

    descriptions: tuple[str, ...] | File = ()
    plans: File | None = None
    encoding: Annotated[Literal["json", "line"], BeforeValidator(lowered)] = "json"
    metre: float = Field(14.2, gt=0, le=10_000)
    site: float = Field(25.0, gt=0)
    repair: bool = True

    def score(self, text: str) -> Score:
        from ulmus.domains.floorplans import geometry

        plan = read_plan(text)
        outline = geometry.building(plan, self.metre, self.site)
        counts = {
            f"{kind}s": sum(room.kind.endswith(kind) for room in plan.rooms)
            for kind in ("bedroom", "bathroom")
        }
        if max(counts.values()) > _MOST:
            raise CandidateError(f"the plan has more than {_MOST} bedrooms or bathrooms")
        return Score(
            geometry.form_factor(outline, self.metre),
            {**counts, "entropy": geometry.entropy(plan)},
            data={"area": outline.area, "perimeter": outline.length},
        )

    def task(self) -> Task:
        from ulmus.domains.floorplans import geometry  # noqa: F401  (report a missing extra now)

        rules = (
            "Design floor plans that lose little heat: much floor for little outer wall. Each room is a "
            f"simple polygon, given by its corners. A metre is {self.metre:g} units, and y counts "
            "southward. Rooms may not overlap, and share walls so as to form one building, at most "
            f"{self.site * self.metre:.0f} units across. Their names start with one of: "
            f"{', '.join(designs.KINDS)}. There are at most {_MOST} "
            f"bedrooms and {_MOST} bathrooms. The plan follows its prompt as closely as it can."
        )
        brief = Brief(
            "text",
            rules,
            minimize=True,
            filename=f"plan{(suffix := '.json' if self.encoding == 'json' else '.txt')}",
        )
        return Task(
            [self._encoded(plan) for plan in self._seeds()],
            self.score,
            digest("floorplans 1", self._descriptions),
            brief,
            measures={"bedrooms": _COUNTS, "bathrooms": _COUNTS, "entropy": Measure(0.9, 2.7, 9)},
            suffix=suffix,
            offset=6.0,  # a shed of two metres by two
            operators=TaskOperators(
                for_small=("extend", "design"),
                for_chat=("design", "rewrite"),
                founders=("design",),
                for_commands="revise",
            ),
        )

    def artist(self) -> PlanArtist:
        return PlanArtist()

    def design(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """A new plan for one of the descriptions, in the encoding that suits the model."""
        if brief.instructed:
            return (yield from self.document(parents, brief, rng))
        description = rng.choice(self._descriptions)
        kinds = designs.kinds_for(description, rng) if self.repair else []
        example = f"{read_plan(parents[0].genome).as_line()}\n"
        return (yield from self._continued(Plan(description, ()), kinds, example))

    def document(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """In a chat: the rules, the parent as the one example, and a description (Appendix D.3)."""
        description, parent = rng.choice(self._descriptions), read_plan(parents[0].genome)

        request = Request(
            f"Here is a plan.\n\n{fenced(parent.as_json(), 'json')}\n\nReply with a new plan "
            f"in that form, for this prompt: {description}\n{brief.instruction}".strip(),
            f"{brief.description}\n\n",
            chat=True,
            stop=(r"(?s)```\w*\n.*?\n```\K",),
            max_tokens=1000,
            temperature=0.8,
        )
        reply = yield request
        try:
            plan = read_plan(_document_in(reply))
        except CandidateError as error:
            raise unparsed(CUT_OFF if reply.finish == "length" else str(error)) from None
        return self._encoded(replace(plan, description=description))

    def extend(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """The paper's mutation: one to three rooms and the next one's name are kept, and the rest redone."""
        parent = read_plan(parents[0].genome)
        start, kinds = _cut(parent, rng)
        free = brief.instructed or not self.repair
        return (
            yield from self._continued(start, kinds[:1] if free else kinds, f"{parent.as_line()}\n", free)
        )

    def revise(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """The rooms that the instruction names are added, removed or drawn again. The others stay."""
        from ulmus.domains.floorplans import geometry

        parent = read_plan(parents[0].genome)
        kept, kinds = designs.revised(parent.rooms, brief.instruction, rng)
        if (kept, kinds) == (parent.rooms, []) or not (kept or kinds):
            start, kinds = _cut(parent, rng)
            kept = start.rooms
        start = Plan(" ".join(brief.instruction.split())[:1000] or parent.description, kept)
        if self.repair:  # a room that went may have joined the others
            start = replace(start, rooms=geometry.joined(kept, self.metre))
        if not kinds:
            return self._encoded(start)
        return (yield from self._continued(start, kinds, f"{parent.as_line()}\n"))

    def random(self, parents: Parents, brief: Brief, rng: Random) -> str:
        """The control: what `design` and `extend` do, with uniform corners and the same repair."""
        from ulmus.domains.floorplans import geometry

        description = rng.choice(self._descriptions)
        fresh = Plan(description, ()), designs.kinds_for(description, rng)
        start, kinds = rng.choice([fresh, _cut(read_plan(parents[0].genome), rng)])
        new = [
            Room(kind, tuple((rng.randrange(10, 250), rng.randrange(10, 250)) for _ in range(4)))
            for kind in kinds
        ]
        return self._encoded(replace(start, rooms=geometry.repaired(start.rooms, new, self.metre)))

    def _continued(self, start: Plan, kinds: Sequence[str], example: str, free: bool = False) -> Asking[str]:
        from ulmus.domains.floorplans import geometry

        free, kept = free or not self.repair, len(start.rooms)
        whole = replace(start, rooms=(*start.rooms, *(Room(kind, ()) for kind in kinds)))
        opening = replace(whole, rooms=whole.rooms[: kept + 1]).as_line().rstrip()
        form: list[str | Slot] = [" ", _CORNERS]
        for name in whole.names()[kept + 1 :]:
            form += [f", {name}: ", _CORNERS]

        request = Request(
            opening,
            example if self.repair else "",  # a model that was trained on such lines needs none
            form=() if free else tuple(form),
            stop=(r"\n",),
            ends=("\n",),
            max_tokens=_ROOM_TOKENS * (12 if free else len(kinds)),
        )
        reply = yield request
        if reply.finish == "length":  # the last room may lack corners, and others may be missing
            raise unparsed(CUT_OFF)
        try:
            plan = read_plan(opening + reply.text)
        except CandidateError as error:
            raise unparsed(str(error)) from None
        if self.repair:
            plan = replace(plan, rooms=geometry.repaired(start.rooms, plan.rooms[kept:], self.metre))
        return self._encoded(plan)

    def _encoded(self, plan: Plan) -> str:
        return plan.as_json() if self.encoding == "json" else plan.as_line()

    def _seeds(self) -> list[Plan]:
        plans = []
        for number, item in enumerate(read_list(self.plans, "plans") if self.plans else designs.SEEDS, 1):
            try:
                plans.append(read_plan(item if isinstance(item, str) else json.dumps(item)))
            except CandidateError as error:
                raise UsageError(f"Plan {number} of {self.plans} cannot be read: {error}.") from None
        return plans

    @cached_property
    def _descriptions(self) -> list[str]:
        given = self.descriptions or designs.DESCRIPTIONS
        if isinstance(given, Path) and given.suffix.lower() == ".json":
            raise UsageError(f"{given} is JSON. `descriptions` takes one a line, and `plans` takes plans.")
        lines = read_text(given).splitlines() if isinstance(given, Path) else given
        descriptions = [" ".join(line.split()) for line in lines if line.strip()]
        if not 0 < len(descriptions) <= _MAX_DESCRIPTIONS or max(map(len, descriptions)) > 1000:
            where = given if isinstance(given, Path) else "descriptions"
            raise UsageError(
                f"{where} needs 1 to {_MAX_DESCRIPTIONS:,} lines, each of up to 1,000 characters."
            )
        return descriptions


def _cut(parent: Plan, rng: Random) -> tuple[Plan, list[str]]:
    """The first rooms, and the kinds to follow: the parent's own, with perhaps one more or one fewer."""
    kept = min(rng.randint(1, 3), len(parent.rooms) - 1)
    kinds = [room.kind for room in parent.rooms[kept:]]
    change = rng.choice([-1, 0, 1])
    if change < 0 and len(kinds) > 1:
        kinds.pop(rng.randrange(1, len(kinds)))
    elif change > 0:
        kinds.append(rng.choice(designs.KINDS[2:]))
    return replace(parent, rooms=parent.rooms[:kept]), kinds


def _document_in(reply: Reply) -> str:
    """The last block that has a plan, or else the whole reply. JSON itself shows whether it is whole."""
    said = said_in(reply)
    return next(
        (block.text for block in reversed(blocks(said, "json")) if '"layout"' in block.text.lower()), said
    )
