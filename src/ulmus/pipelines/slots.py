"""The slots of a prompt, such as {question}, which every version of it has to keep."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

# As Jinja, `string.Template` and `str.format` write one. In \boxed{answer} there is none.
_SLOT = re.compile(r"\{\{ ?(\w+) ?\}\}|\$\{(\w+)\}|(?<![\w{])\{([A-Za-z_]\w*)\}")


@dataclass(frozen=True)
class Slots:
    """A seed's slots as it writes them, by name. If it `is_format`, any other brace has to be doubled."""

    marks: Mapping[str, str]
    is_format: bool = False

    @classmethod
    def of(cls, seed: str) -> Self:
        found = list(_SLOT.finditer(seed))
        plain = {match[3]: match[0] for match in found if match[3]}
        if plain and _fields(seed) == plain.keys() and not any(match[2] for match in found):
            return cls(plain, is_format=True)
        return cls({match[1] or match[2] or match[3]: match[0] for match in found})

    def literal(self, text: str) -> str:
        """The text, written so that filling the slots leaves it as it is."""
        if self.is_format:
            return text.replace("{", "{{").replace("}", "}}")
        return re.sub(self._marks, lambda mark: re.sub(r"[${}]", "", mark[0]), text)

    def mended(self, new: str, old: str) -> str:
        """A new version with its braces safe, and with the old one's lines for any slots that it lacks."""
        if self.is_format and _fields(new) != set(self.marks):  # so its braces are meant as they stand
            parts = re.split(f"({self._marks})", re.sub(rf"\{{({self._marks})\}}", r"\1", new))
            new = "".join(part if at % 2 else self.literal(part) for at, part in enumerate(parts))
        lacking = set(self.marks.values()) - set(self._split(new)[1::2])
        lines = [line for line in old.split("\n") if lacking.intersection(self._split(line)[1::2])]
        return "\n\n".join(filter(None, (new, "\n".join(lines))))

    def start(self, text: str) -> int:
        """Where the line with the first slot starts, or else the end of the text."""
        before, *rest = self._split(text)
        return before.rfind("\n") + 1 if rest else len(text)

    def fixed_parts(self, text: str) -> list[str]:
        """What a model reads of the text, whatever fills its slots."""
        return list(filter(None, (self._read(part).strip() for part in self._split(text)[::2])))

    def filled(self, text: str, values: Mapping[str, object]) -> str:
        """The text with the values in their slots. A slot that has no value stays."""
        by_mark = {mark: str(values.get(name, mark)) for name, mark in self.marks.items()}
        return "".join(
            by_mark[part] if at % 2 else self._read(part) for at, part in enumerate(self._split(text))
        )

    def _split(self, text: str) -> list[str]:
        """Fixed text and slots in turn. A format is read from the left, where a doubled brace comes first."""
        parts, done = list[str](), 0
        for found in re.finditer(rf"\{{\{{|({self._marks})" if self.is_format else f"({self._marks})", text):
            if found[1]:
                parts += text[done : found.start()], found[1]
                done = found.end()
        return [*parts, text[done:]]

    def _read(self, part: str) -> str:
        return part.replace("{{", "{").replace("}}", "}") if self.is_format else part

    @property
    def _marks(self) -> str:
        return "|".join(map(re.escape, self.marks.values())) or r"(?!)"


def _fields(text: str) -> set[str] | None:
    """The fields of a format, each with any conversion or specification. None if it is no format."""
    try:
        parsed = list(string.Formatter().parse(text))
    except ValueError:
        return None
    return {f"{name}{spec}{conversion or ''}" for _, name, spec, conversion in parsed if name is not None}
