"""The template and the examples that the options describe, checked against each other."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ulmus.core.abridging import abridged
from ulmus.core.errors import UsageError
from ulmus.core.tables import column_name
from ulmus.domains.images import programs
from ulmus.domains.prompts import examples as data
from ulmus.domains.prompts.template import PromptTemplate

if TYPE_CHECKING:
    from ulmus.domains.prompts import Prompts

_LONGEST_SHOWN = 2000  # characters of one cell


@dataclass(frozen=True)
class _Kind:
    """The defaults for one source of examples."""

    template: str
    start: dict[str, str]
    answer: str = "output"


_TABLE = _Kind(
    "Instructions: {instruction}\nInput: {input}\nOutput: {output}",
    {"instruction": "Write the output for the input."},
)
_RUN = _Kind("{input}\n\n\n# {instruction}\n{output}", {"instruction": "A different and better version:"})
_IMAGES = _Kind(
    "".join(programs.repair_prompt("{old_program}", "{instruction}", "{description}", 32)) + "\n{program}",
    {"instruction": programs.BUGFIX, "description": "It draws a yellow circle."},
    "program",
)


@dataclass(frozen=True)
class Setup:
    template: PromptTemplate
    start: dict[str, str]  # by the slots that evolve
    inputs: list[str]
    answer: str
    split: data.Split
    is_table: bool  # or else its answers are programs

    def shown(self, example: data.Example) -> str:
        """With its answer, and in the template's own words if those can stand alone."""
        cells = {name: abridged(example[name], _LONGEST_SHOWN) for name in (*self.inputs, self.answer)}
        if question := self.template.question(self.start):
            return question.fill(cells) + cells[self.answer]
        return "\n".join(f"{name.capitalize()}: {cell}" for name, cell in cells.items())


def set_up(options: "Prompts") -> Setup:
    kind = _IMAGES if options.mutating else _RUN if options.examples and options.examples.is_dir() else _TABLE
    answer = column_name(options.answer or kind.answer)
    template = PromptTemplate.parse(options.template or kind.template.replace("{output}", ""), answer)
    given = {"instruction": options.prompt} if isinstance(options.prompt, str) else options.prompt or {}
    start = {column_name(name): text for name, text in given.items()}
    start = {**kind.start, **start} if options.mutating else start or kind.start
    if lacking := [name for name in start if name not in template.slots]:
        raise UsageError(
            f"The template has no slot {{{lacking[0]}}} to evolve before its answer, but only: "
            f"{', '.join(template.slots) or 'none'}. Add it, or name the slots that evolve in `prompt`."
        )
    inputs = [name for name in template.slots if name not in start]
    if not inputs:
        raise UsageError("The template has no slot for the examples to fill. Add one, such as {input}.")
    columns = [*inputs, answer]
    if options.examples:
        rows = data.read(options.examples, columns)
    else:
        rows = data.image_repairs() if options.mutating else data.larger_animal()
        if lacking := [name for name in columns if name not in rows[0]]:
            raise UsageError(
                f"The built-in examples have no column {lacking[0]!r}. Give your own as `examples`."
            )
    test = data.read(options.test_examples, columns) if options.test_examples else None
    split = data.split(rows, test, inputs, options.hold_out, options.sample)
    return Setup(template, start, inputs, answer, split, kind is _TABLE)
