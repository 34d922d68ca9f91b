"""A candidate: for each component of the pipeline, an instruction and the examples that stand with it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ulmus.core import bundle
from ulmus.core.records import Individual
from ulmus.pipelines.slots import Slots


class Demonstration(NamedTuple):
    """An example inside a prompt."""

    input: str
    output: str

    def __str__(self) -> str:
        return f"Input: {self.input}\nOutput: {self.output}"


class Component(NamedTuple):
    instruction: str
    demonstrations: tuple[Demonstration, ...] = ()

    def text(self, slots: Slots) -> str:
        """The prompt. Its demonstrations follow the instruction, but stand before any line with a slot."""
        if not self.demonstrations:
            return self.instruction
        at = slots.start(self.instruction)
        shown = (slots.literal(str(one)) for one in self.demonstrations)
        return "\n\n".join(filter(None, (self.instruction[:at].rstrip(), *shown, self.instruction[at:])))


Candidate = Mapping[str, Component]


def candidate_of(one: Individual) -> Candidate:
    return {
        name: Component(instruction, tuple(Demonstration(*pair) for pair in shown))
        for name, (instruction, shown) in one.data["components"].items()
    }


def texts_of(candidate: Candidate, slots: Mapping[str, Slots]) -> dict[str, str]:
    return {name: component.text(slots[name]) for name, component in candidate.items()}


def genome_of(candidate: Candidate, slots: Mapping[str, Slots]) -> str:
    """A single prompt is its own genome."""
    texts = texts_of(candidate, slots)
    return bundle.join(texts) if len(texts) > 1 else next(iter(texts.values()))


def prompts_in(genome: str, names: Collection[str]) -> dict[str, str]:
    return bundle.split(genome) if len(names) > 1 else dict.fromkeys(names, genome)


def prompts_of(one: Individual) -> dict[str, str]:
    return prompts_in(one.genome, one.data["components"])


def merged(ancestor: Candidate, first: Candidate, second: Candidate) -> Candidate:
    """The first, with each instruction and each set of demonstrations that only the second has changed."""
    return {
        name: Component(
            (second if ours.instruction == ancestor[name].instruction else first)[name].instruction,
            (second if ours.demonstrations == ancestor[name].demonstrations else first)[name].demonstrations,
        )
        for name, ours in first.items()
    }
