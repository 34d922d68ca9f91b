"""A chat's messages, in a form that every protocol can write, and the marks on them for a prefix cache."""

from dataclasses import dataclass
from typing import Any, Literal

from ulmus.core.model import Request

ANTHROPIC_MARK = {"cache_control": {"type": "ephemeral"}}
OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


@dataclass(frozen=True)
class Message:
    """A write to a cache costs more than plain input, so only `stable` text is marked for one."""

    role: Literal["system", "user"]
    stable: str  # its start, with which later requests will start too
    rest: str = ""

    @property
    def text(self) -> str:
        return self.stable + self.rest

    def blocks(self, mark: dict[str, Any], kind: str = "text") -> list[dict[str, Any]]:
        """Its content as a list, with the mark at the end of the stable text. No block is blank."""
        if not (self.stable.strip() and mark):
            return [{"type": kind, "text": self.text}]
        if not self.rest.strip():
            return [{"type": kind, "text": self.text, **mark}]
        return [{"type": kind, "text": self.stable, **mark}, {"type": kind, "text": self.rest}]


def messages_of(request: Request) -> list[Message]:
    """The preamble is stable, and so is the first part of the background, which holds the best programs."""
    best, *others = request.background or [""]
    system = [Message("system", request.preamble.strip())] if request.preamble.strip() else []
    return [*system, Message("user", best, "".join([*others, request.prompt]))]
