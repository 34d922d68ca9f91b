"""The scores of the test of generality, and the file in which a run keeps them."""

import contextlib
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, Field, ValidationError, computed_field

from ulmus.run.run_files import write_run_file

POET = "POET"
FILE = "unseen.json"


class Played(BaseModel):
    source: str
    name: str
    scores: dict[str, list[float]]  # of each side's agents, the chosen one first


class Side(BaseModel):
    """How POET's agents, or those of a control, did on the whole set."""

    name: str
    mean: float  # of the one agent that was chosen before the test
    by_source: dict[str, float]
    best_of_all: float  # the mean, if each terrain is played by whichever of its agents does best there


class Generality(BaseModel):
    digest: str  # of the run
    steps: int  # of training, on each side
    favours_poet: bool = False  # its log does not count the steps of failed transfers
    terrains: list[Played] = Field(min_length=1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sides(self) -> list[Side]:
        sources = dict.fromkeys(one.source for one in self.terrains)
        return [
            Side(
                name=name,
                mean=fmean(one.scores[name][0] for one in self.terrains),
                by_source={
                    source: fmean(one.scores[name][0] for one in self.terrains if one.source == source)
                    for source in sources
                },
                best_of_all=fmean(max(one.scores[name]) for one in self.terrains),
            )
            for name in self.terrains[0].scores
        ]

    def rows(self) -> list[list[str]]:
        """A table with its head."""
        sides = self.sides
        return [
            ["agent", "mean", *sides[0].by_source, "best of its agents"],
            *(
                [one.name, *(f"{x:.2f}" for x in (one.mean, *one.by_source.values(), one.best_of_all))]
                for one in sides
            ),
        ]

    def words(self) -> str:
        poet, *controls = self.sides
        against = " and ".join(f"{one.mean:.2f} for {one.name}" for one in controls)
        more = (
            ", and POET for more in failed transfers, which this older run did not count" * self.favours_poet
        )
        return (
            f"On {len(self.terrains)} terrains that the run never had, POET's chosen agent scores "
            f"{poet.mean:.2f} on average, against {against}. Each side trained for {self.steps:,} steps"
            f"{more}. Seeds differ widely, so compare several runs."
        )


def write_generality(folder: Path, generality: Generality) -> None:
    write_run_file(folder, FILE, generality.model_dump_json(indent=2).encode())


def read_generality(folder: Path, digest: str) -> Generality | None:
    """Read the test, if it was made on the run as it now stands."""
    with contextlib.suppress(OSError, ValidationError, LookupError, ValueError):
        if (
            found := Generality.model_validate_json((folder / FILE).read_bytes())
        ).digest == digest and found.rows():
            return found
    return None
