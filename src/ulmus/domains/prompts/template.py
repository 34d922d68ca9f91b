"""A prompt's template: text, slots that evolve, and slots that each example fills."""

import string
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ulmus.core.errors import UsageError
from ulmus.core.tables import column_name


def as_text(template: Any) -> Any:
    """A LangChain template, of any kind or syntax, is filled with markers, which then become slots."""
    if not hasattr(template, "input_variables"):
        return template
    markers = {name: f"\ue000{name}\ue001" for name in template.input_variables}
    try:
        text = template.format(**markers)
    except Exception as error:
        raise ValueError(f"The LangChain template cannot be filled with texts: {error}") from None
    return text.replace("{", "{{").replace("}", "}}").replace("\ue000", "{").replace("\ue001", "}")


@dataclass(frozen=True)
class PromptTemplate:
    """Up to the answer. Each part is some text and then a slot, whose name may be empty."""

    parts: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str, answer: str) -> Self:
        advice = "Write a slot as {name}, and a plain brace twice."
        try:
            found = list(string.Formatter().parse(text.replace("\r\n", "\n")))
        except ValueError as error:
            raise UsageError(f"The template cannot be read: {error}. {advice}") from None
        parts: list[tuple[str, str]] = []
        for words, name, spec, conversion in found:
            if name is not None and (spec or conversion or not column_name(name).isidentifier()):
                raise UsageError(f"The template has a slot {name!r:.60} that is no plain name. {advice}")
            if name and column_name(name) == answer:
                return cls((*parts, (words, "")))
            parts.append((words, column_name(name or "")))
        words, name = parts.pop() if parts else ("", "")
        gap = [("\n", "")] if name else [(" " * words[-1:].isprintable() * (not words.endswith(" ")), "")]
        return cls((*parts, (words, name), *gap))

    @property
    def slots(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.parts if name))

    def question(self, evolving: Container[str]) -> "PromptTemplate | None":
        """The end that an example fills, from its paragraph on, if nothing that evolves is on its lines."""
        first = next(at for at, (_, name) in enumerate(self.parts) if name and name not in evolving)
        (words, name), *rest = self.parts[first:]
        if "\n" not in words or any(slot in evolving for _, slot in rest):
            return None
        label = words.rpartition("\n\n")[2] if "\n\n" in words else words.partition("\n")[2]
        return PromptTemplate(((label, name), *rest))

    def fill(self, values: Mapping[str, str]) -> str:
        return "".join(words + (values[name] if name else "") for words, name in self.parts)
