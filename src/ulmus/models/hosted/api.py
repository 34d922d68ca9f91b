"""What a hosted model needs of one protocol: a body for a request, and one try at sending it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ulmus.core.model import Request

REQUEST_TIMEOUT = 600.0  # seconds of silence


@dataclass(frozen=True)
class Answer:
    """What a service said. Counts are None if it gave none."""

    text: str
    finish: Literal["stop", "length", "refused"] = "stop"
    prompt_tokens: int | None = None
    tokens: int | None = None
    read: int = 0  # prompt tokens that came from the cache
    written: int = 0  # and that went into it
    values: Sequence[float] = ()  # an embedding
    dollars: float | None = None  # the service's own figure for the bill
    model: str = ""  # the service's own name for the model that answered


class Api(ABC):
    address: str
    completes: bool  # whether it may continue a text, and not only chat
    added_tokens: int = 0  # the most that it puts in each prompt
    fixed_limit: int | None = None  # the most tokens of a reply, if it cannot be held to `max_tokens`

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """With `max_tokens`. A parameter that is None is not sent."""

    @abstractmethod
    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        """One try, which is never repeated here. Raises `Fault`, also after `timeout` seconds of silence."""
