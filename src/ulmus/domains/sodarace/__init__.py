"""Sodarace (OpenELM, section 6.1): programs build walkers, which are scored by how far they go.

The simulator needs an extra. It is imported where it is used, so that a stored run opens without it.
"""

from importlib import resources

from pydantic import field_validator

from ulmus.core.errors import unknown
from ulmus.core.operator import Brief
from ulmus.core.records import Measure, Score
from ulmus.core.task import Task
from ulmus.domains.domain import BuiltInDomain
from ulmus.domains.sodarace.artist import WalkerArtist
from ulmus.domains.sodarace.body import read_body
from ulmus.domains.sodarace.programs import EXAMPLES, SEEDS
from ulmus.domains.sodarace.templates import template
from ulmus.physics.terrain import TERRAINS
from ulmus.sandbox import Program

DESCRIPTION = """\
make_walker() builds a 2D robot that should walk as far as it can.
wc.add_joint(x, y) adds a point mass and returns it.
wc.add_muscle(a, b, amplitude, phase) links two joints; amplitude is 0 to 10 and phase is 0 to 1.
All joints must be connected, with at most 10 muscles on each."""

MEASURES = {"height": Measure(0, 500, 12), "width": Measure(0, 500, 12), "mass": Measure(0, 1000, 12)}


class Sodarace(BuiltInDomain):
    name = "sodarace"

    terrain: str = "flat"

    @field_validator("terrain")
    @classmethod
    def _known(cls, name: str) -> str:
        if name.lower() not in TERRAINS:
            raise unknown("terrain", name, TERRAINS)
        return name.lower()

    def score(self, program: Program) -> Score:
        from ulmus.physics.sodarace import distance, trial

        body = read_body(program.call("make_walker"))
        walker = body.walker()
        return Score(
            fitness=distance(trial(walker, TERRAINS[self.terrain])),
            measures={"height": walker.height, "width": walker.width, "mass": walker.mass},
            data=body.model_dump(),
        )

    def task(self) -> Task:
        from ulmus.physics.sodarace import compile_solver

        compile_solver()  # now, and not against the first seed's deadline
        return Task(
            seeds=SEEDS,
            score=self.score,
            fingerprint="sodarace 1",  # raise the number when a walker's score changes
            brief=Brief(description=DESCRIPTION, examples=EXAMPLES, template=template, filename="walker.py"),
            prelude=resources.files(__name__).joinpath("builder.py").read_text(encoding="utf-8"),
            measures=MEASURES,
        )

    def artist(self) -> WalkerArtist:
        return WalkerArtist(TERRAINS[self.terrain])
