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
        try:
            fields = {name for _, name, _, _ in string.Formatter().parse(seed) if name is not None}
        except ValueError:
            fields = set()
        if plain and fields == plain.keys() and not any(match[2] for match in found):
            return cls(plain, is_format=True)
        return cls({match[1] or match[2] or match[3]: match[0] for match in found})

    def literal(self, text: str) -> str:
        """The text, written so that filling the slots leaves it as it is."""
        if self.is_format:
            return text.replace("{", "{{").replace("}", "}}")
        return self._pattern.sub(lambda mark: re.sub(r"[${}]", "", mark[0]), text)

    def mended(self, new: str, old: str) -> str:
        """A new version with its braces safe, and with the old one's lines for any slots that it lacks."""
        lacking = [mark for mark in self.marks.values() if mark not in new]
        lines = [line for line in old.split("\n") if any(mark in line for mark in lacking)]
        parts = self._pattern.split(new)
        if self.is_format:
            parts[::2] = [re.sub(r"\{\{?|\}\}?", lambda brace: brace[0][0] * 2, part) for part in parts[::2]]
        return "\n\n".join(filter(None, ("".join(parts), "\n".join(lines))))

    def start(self, text: str) -> int:
        """Where the line with the first slot starts, or else the end of the text."""
        first = self._pattern.search(text)
        return text.rfind("\n", 0, first.start()) + 1 if first else len(text)

    def fixed_parts(self, text: str) -> list[str]:
        """What a model reads of the text, whatever fills its slots."""
        parts = (self._read(part).strip() for part in self._pattern.split(text)[::2])
        return list(filter(None, parts))

    def filled(self, text: str, values: Mapping[str, object]) -> str:
        """The text with the values in their slots. A slot that has no value stays."""
        by_mark = {mark: str(values.get(name, mark)) for name, mark in self.marks.items()}
        parts = self._pattern.split(text)
        return "".join(by_mark[part] if at % 2 else self._read(part) for at, part in enumerate(parts))

    def _read(self, part: str) -> str:
        return part.replace("{{", "{").replace("}}", "}") if self.is_format else part

    @property
    def _pattern(self) -> re.Pattern[str]:
        marks = "|".join(map(re.escape, self.marks.values())) or r"(?!)"
        return re.compile(rf"(?<!\{{)({marks})(?!\}}(?!\}}))" if self.is_format else f"({marks})")
