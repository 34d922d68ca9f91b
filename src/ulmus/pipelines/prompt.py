"""A prompt as a pipeline gets it."""

from collections.abc import Callable
from typing import Self

from ulmus.core.errors import UsageError
from ulmus.core.model import ROOM_TO_REASON, Model, Request, is_instructed
from ulmus.core.secrets import masked
from ulmus.models.spec import Sampling
from ulmus.pipelines.slots import Slots

# Takes the system prompt, the user's message, and the input as the writer is to see it.
Ask = Callable[[str, str, str], str]

_EMBEDDED_TOKENS = 1024
_LINE_TOKENS = 64


class Prompt(str):
    """The present text of one prompt. Give it to your own client as any other text, or use `ask`."""

    _slots: Slots
    _ask: Ask

    @classmethod
    def of(cls, text: str, slots: Slots, ask: Ask) -> Self:
        prompt = cls(text)
        prompt._slots, prompt._ask = slots, ask
        return prompt

    def ask(self, input: object = None, /, **slots: object) -> str:
        """The reply of the run's `task_model`, to this system prompt and that input.

        With no input, the prompt itself is the message. Keywords fill its {slots}.
        """
        if unknown := slots.keys() - self._slots.marks.keys():
            raise UsageError(f"The prompt has no slot {{{min(unknown)}}}. Give a plain input as ask(text).")
        text = self._slots.filled(self, slots) if slots else str(self)
        shown = [f"{name}: {value}" if len(slots) > 1 else str(value) for name, value in slots.items()]
        if input is None:
            return self._ask("", text, "\n".join(shown))
        return self._ask(text, str(input), "\n".join([*shown, str(input)]))

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Clients copy their messages, and a copy is a plain text."""
        return str, (str(self),)


def request_for(system: str, message: str, model: Model, sampling: Sampling) -> Request:
    """A model that is too small to chat continues the prompt, for one line."""
    chat = is_instructed(model)
    if not chat:
        message = f"Input: {message}\nOutput:" if system else message.rstrip(" ")
    usual = _LINE_TOKENS if not chat else ROOM_TO_REASON if model.hosted else _EMBEDDED_TOKENS
    return Request(
        masked(message, by_shape=False),
        system and f"{system}\n\n",
        chat=chat,
        stop=() if chat else (r"(?<=\S)\s*\n",),
        max_tokens=sampling.max_tokens or usual,
        temperature=sampling.temperature or 0,
        top_p=sampling.top_p or 1.0,
    )
