"""Poems (OpenELM's Figure 1): a model judges each one's quality, and also its genre and tone for the map."""

from random import Random
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ulmus.core.errors import CUT_OFF, CandidateError, unparsed
from ulmus.core.fences import fenced
from ulmus.core.model import Request, Slot
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Individual, Measure, Score
from ulmus.core.task import Task, TaskOperators
from ulmus.domains.domain import BuiltInDomain
from ulmus.judges.classifier import Classifier
from ulmus.judges.judge import Judge
from ulmus.operators.instructions import ask_for_text
from ulmus.report.drawing import TextArtist, bare, bars, write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SEEDS = (
    "The kettle has cooled.\nRain writes on the kitchen glass\nand rubs it all out.",
    "A baker who lived by the bay\nSet his loaves out to sea on a tray.\nThey were gone by the noon,\n"
    "So he followed by spoon,\nAnd is paddling after today.",
    "The miller rode at dusk of day\nAcross the flooded plain;\nHis horse came home at break of light,\n"
    "But he came not again.",
)

_LINES = {"haiku": 3, "limerick": 5, "sonnet": 14, "ballad": 8, "hymn": 8}  # for a model that cannot count
_LINE = r"[A-Za-z][A-Za-z',;:.!? -]{8,%d}"
_LONGEST = 3000  # characters


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("It names one of them twice")
    return names


def _split(given: object) -> object:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else given


Choices = Annotated[
    tuple[str, ...], BeforeValidator(_split), Field(min_length=2, max_length=20), AfterValidator(_distinct)
]


class PoemArtist(TextArtist):
    inches = 5.6, 3.0

    def draw_large(self, individual: Individual, figure: "Figure") -> None:
        write(individual.genome, bare(figure.add_axes((0.03, 0.04, 0.62, 0.91))), largest=11)
        for bottom, (aspect, shares) in zip((0.53, 0.05), individual.data.items(), strict=False):
            bars(shares, figure.add_axes((0.79, bottom, 0.18, 0.36)), aspect)


class Poems(BuiltInDomain):
    """Poems in each genre and tone.

    Attributes:
        subject: What the poems are about.
        genres, tones: The two sides of the map.
        quality: The question that the judge answers from 1 to 10.
        classifier: A model trained on entailment, to name the genre and the tone in place of the judge.
    """

    name = "poems"
    operators = ("recast",)
    defaults = {"budget": 100}

    subject: str = ""
    genres: Choices = ("haiku", "sonnet", "ballad", "limerick", "hymn")
    tones: Choices = ("happy", "dark", "mysterious", "romantic", "reflective")
    quality: str = ""
    classifier: str | None = None

    def score(self, text: str) -> Score:
        lines = [line.strip().casefold() for line in text.splitlines() if line.strip()]
        if len(text) > _LONGEST or 3 * len(set(lines)) <= 2 * len(lines):
            raise CandidateError(
                f"a poem has at most {_LONGEST:,} characters, and may not keep repeating lines"
            )
        shares = {"genre": self.place(text, "genre"), "tone": self.place(text, "tone")}
        places = {
            aspect: list(odds).index(max(odds, key=odds.__getitem__)) for aspect, odds in shares.items()
        }
        return Score(
            Judge().rate(text, self.quality or f"How good is this poem{self._about}?"),
            places,
            f"Its genre is {self.genres[places['genre']]}, and its tone is {self.tones[places['tone']]}.",
            shares,
        )

    def place(self, text: str, aspect: str) -> dict[str, float]:
        """The probability of each "genre", or of each "tone"."""
        options = self.genres if aspect == "genre" else self.tones
        if self.classifier is None:
            return Judge().choose(text, f"What is the {aspect} of this poem?", options)
        claims = [
            f"This poem is a {o}." if aspect == "genre" else f"The mood of this poem is {o}." for o in options
        ]
        return dict(zip(options, Classifier(self.classifier, claims)(text).values(), strict=True))

    def task(self) -> Task:
        brief = Brief(
            "text",
            f"Write good poems{self._about}, in many genres and tones.",
            untold=frozenset({"genre", "tone"}),
            filename="poem.txt",
        )
        measures = {"genre": Measure.among(self.genres), "tone": Measure.among(self.tones)}
        return Task(
            SEEDS,
            self.score,
            "poems 1",
            brief,
            measures=measures,
            suffix=".txt",
            offset=0.0,
            operators=TaskOperators(for_small=("recast",), for_chat=("recast",)),
        )

    def artist(self) -> PoemArtist:
        return PoemArtist()

    def recast(self, parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
        """The parent, written again in a genre and a tone that chance picks."""
        genre, poem = rng.choice(self.genres), parents[0].genome.strip()
        aim = f"a {rng.choice(self.tones)} {genre}{self._about}"
        if brief.instructed:
            order = f"Write {aim} that draws on it, and is better. {brief.instruction}".strip()
            prompt = f"Here is a poem.\n\n{fenced(poem, 'text')}\n\n{order}"
            return (yield from ask_for_text(prompt, old=poem))
        count, width = _LINES.get(genre, 6), 36 if genre == "haiku" else 60

        request = Request(
            f"Here is a poem:\n\n{poem}\n\n{f'{brief.instruction} Here is {aim}'.strip()}:\n\n",
            form=(Slot(_LINE % width), "\n") * count,
            max_tokens=count * width,
            temperature=0.8,
        )
        reply = yield request
        if reply.finish != "stop":
            raise unparsed(CUT_OFF)
        return "\n".join(dict.fromkeys(line.strip() for line in reply.text.strip().split("\n")))

    @property
    def _about(self) -> str:
        return f" about {self.subject}" if self.subject else ""
