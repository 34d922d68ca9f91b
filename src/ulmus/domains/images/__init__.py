"""Images (OpenELM section 6.2): programs draw pictures, scored by how near they come to a target."""

import itertools
from functools import cached_property, partial
from random import Random

import numpy as np
from pydantic import Field

from ulmus.core.model import Request
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Measure, Score
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.domains.domain import BuiltInDomain, File
from ulmus.domains.images import picture as pictures
from ulmus.domains.images import programs
from ulmus.edits.python import Source, function_in, trimmed
from ulmus.operators.prompts import room_for
from ulmus.sandbox import Program

_CHANNELS = ("red", "green", "blue")
_PATCHES = 4  # along each side, in what a model is told of the user's picture


class Images(BuiltInDomain):
    """Programs that draw a target picture.

    Attributes:
        picture: The target. By default, a yellow disc on black.
        size: Pixels along each side.
        description: What the target shows, in words for the model.
    """

    name = "images"
    operators = ("complete",)
    defaults = {"similarity": 1.0}
    files = ("picture",)

    picture: File | None = None
    size: int = Field(32, ge=8, le=256)
    description: str = ""

    @cached_property
    def target(self) -> pictures.Picture:
        return pictures.read_picture(self.picture, self.size) if self.picture else pictures.disc(self.size)

    def score(self, program: Program) -> Score:
        picture = pictures.checked(program.call("draw"), self.size)
        errors = np.square(picture - self.target).sum(axis=2)
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        drawn, wanted = (_colour(one[row, column]) for one in (picture, self.target))
        return Score(
            0.0 - pictures.distance(picture, self.target),
            dict(zip(_CHANNELS, picture.mean(axis=(0, 1)).tolist(), strict=True)),
            f"The worst pixel, at row {row} and column {column}, is {drawn} and should be {wanted}."
            if errors.any()
            else "",
            {"png": pictures.packed(picture)},
        )

    def task(self) -> Task:
        size, goal = self.size, pictures.packed(self.target)
        description = (
            f"draw() returns a ({size}, {size}, 3) array of RGB values from 0 to 255.\n{self._shows()}"
        )
        brief = Brief(
            description=description + (self._patches() if self.picture else ""),
            template=partial(programs.template, size=size),
            filename="draw.py",
        )
        return Task(
            programs.seeds(size),
            self.score,
            digest("images 1", self.target.tolist()),
            brief,
            prelude=programs.IMPORTS,
            measures=dict.fromkeys(_CHANNELS, Measure(0, 255, 10)),
            offset=-pictures.distance(np.where(self.target < 128, 255.0, 0.0), self.target),  # the worst
            selection="weighted",
            goal={"png": goal},
        )

    def artist(self) -> pictures.PictureArtist:
        return pictures.PictureArtist()

    def complete(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """The paper's mutation: the parent is called buggy, and a mended `draw` is begun."""
        source, bugfix = Source(parents[0].genome), " ".join((brief.instruction or programs.BUGFIX).split())
        docstring = " ".join(self._shows().replace('"', "'").replace("\\", "").split())
        prompt, opening = programs.repair_prompt(source.text.strip(), bugfix, docstring, self.size)
        start = next((source.start(f) for f in source.functions() if f.name == "draw"), len(source.text))

        request = Request(
            prompt + opening,
            stop=(r"\n\S",),
            ends=("\ndef ", "\nif ", "\n#"),
            max_tokens=room_for(source.text),
            temperature=0.9,
            top_p=0.95,
        )
        reply = yield request
        if brief.instructed:
            function = function_in(opening, reply)
        else:  # a small model draws until it is stopped, and its whole lines make a picture
            function = trimmed(opening + reply.text, cut_off=reply.finish == "length")
        closing = "" if "\n    return" in function else "\n    return pic"
        return f"{source.text[:start]}{function}{closing}\n"

    def _shows(self) -> str:
        middle, radius = self.size // 2, pictures.radius(self.size)
        disc = f"a yellow (255, 255, 0) disc of radius {radius} around ({middle}, {middle}), on black"
        return self.description or f"It draws {'a copy of a picture' if self.picture else disc}."

    def _patches(self) -> str:
        edges = [self.size * n // _PATCHES for n in range(_PATCHES + 1)]
        return "".join(
            f"\npic[{a}:{b}, {c}:{d}] is about {_colour(self.target[a:b, c:d].mean(axis=(0, 1)))}"
            for (a, b), (c, d) in itertools.product(itertools.pairwise(edges), repeat=2)
        )


def _colour(levels: pictures.Picture) -> tuple[int, ...]:
    return tuple(map(round, levels.tolist()))
