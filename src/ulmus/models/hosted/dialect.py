"""Learning from a service's rejections which parameters its model takes, and which values."""

import re
import threading
from collections.abc import Callable
from typing import Any

from ulmus.models.spec import EFFORTS

# Each parameter that a request can do without, and what services call it. The first that is named gives way.
_OPTIONAL = {
    name: re.compile(rf"(?<![a-z])({words})(?![a-z])", re.IGNORECASE)
    for name, words in {
        "top_p": "top_?p",
        "temperature": "temperature",
        "seed": "seed",
        "stop": "stop|stopSequences",
        "reasoning_effort": "(reasoning)?effort|reasoning|think(ing)?|output_config|chat_template_kwargs",
    }.items()
}
_UNKNOWN_NAME = re.compile(r"extra (inputs|fields)|(unknown|unsupported) (param|field|name)", re.IGNORECASE)
_MUST_THINK = re.compile(r"mandatory|cannot be disabled|only works in thinking", re.IGNORECASE)
_RANGE = re.compile(
    r"range|between|[<>]=?|(less|greater) than|at most|maximum|\d, ?[\d.]+[\])]", re.IGNORECASE
)
_POSITIVE = re.compile(r"positive|(greater than|>) 0(?!\.\d*[1-9])|\(0(\.0)?,", re.IGNORECASE)
_STEP = 0.01  # of temperature, inside a bound that is itself not allowed

_LIMIT = re.compile(r"max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens|output tokens", re.IGNORECASE)
_TOO_HIGH = re.compile(
    r"too (large|big|high|many)|exceed|(less|lower) than|at most|above|limit|range|between|<=|> ?\d"
    r"|(not|never) be (greater|more)",
    re.IGNORECASE,
)
_NEWER_NAME = re.compile(r"\buse\W+max_completion_tokens", re.IGNORECASE)
_NAMES_AND_DATES = re.compile(r"[A-Za-z][\w.]*([-@/][\w.]+)+|\d{4}-\d\d-\d\d")
_LEAST_TOKENS = 256
_LEAST_GUESS = 2048  # tokens that every model writes


class Dialect:
    """A rejected request costs nothing, so this needs no trial call and no table of models.

    A body has the names of Chat Completions, whatever the protocol. A message may use the protocol's own.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._dropped: set[str] = set()
        self._efforts: dict[str, str] = {}  # for each level that was rejected, the next to try
        self._coldest, self._hottest = 0.0, float("inf")
        self._limit_name = "max_tokens"  # servers that do not know the newer name ignore it in silence
        self._most_tokens = 10**9
        self._lock = threading.Lock()

    def spoken(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body with the parameters and values that the model takes."""
        kept = {
            name: value for name, value in body.items() if value is not None and name not in self._dropped
        }
        while kept.get("reasoning_effort") in self._efforts:
            kept["reasoning_effort"] = self._efforts[kept["reasoning_effort"]]
        if "temperature" in kept:
            kept["temperature"] = min(max(kept["temperature"], self._coldest), self._hottest)
        kept[self._limit_name] = min(kept.pop("max_tokens"), self._most_tokens)
        return kept

    def learn(self, sent: dict[str, Any], message: str) -> bool:
        """Whether the rejection of this body was understood, so that another try may pass."""
        with self._lock:
            if "max_tokens" in sent and _NEWER_NAME.search(message):
                self._limit_name = "max_completion_tokens"
                return True
            if most := _most_tokens(limit_in(sent), message):
                if most < self._most_tokens:
                    self._most_tokens = most
                    self._warn(f"does not take that max_tokens, which is at most {most} from now on")
                return True
            named = (name for name, words in _OPTIONAL.items() if name in sent and words.search(message))
            if not (name := next(named, None)):
                return False
            is_moved = (name == "reasoning_effort" and self._move_effort(sent[name], message)) or (
                name == "temperature" and self._move_temperature(sent[name], message)
            )
            if not is_moved and name not in self._dropped:
                self._dropped.add(name)
                self._warn(f"rejects the parameter {name}, which is left out from now on")
            return True

    def _move_effort(self, effort: str, message: str) -> bool:
        """To the nearest level that the message lists, or else to the nearest that is untried."""
        if effort in self._efforts:  # another request was rejected first
            return True
        if effort not in EFFORTS or _UNKNOWN_NAME.search(message):
            return False
        # Python's None turns up in messages, and is no level.
        words = {word.lower() for word in re.findall(r"\b(?:[a-z]+|[A-Z]+)\b(?! tokens)", message)}
        untried = [level for level in EFFORTS if level != effort and level not in self._efforts]
        listed = [level for level in untried if level in words]
        is_of_value = effort in words or (effort == "none" and _MUST_THINK.search(message))
        if not (levels := listed or ([level for level in untried if level != "none"] if is_of_value else [])):
            return False
        # Of two that are as near, the cheaper. Thinking is turned off only if no other level is left.
        place = EFFORTS.index
        nearest = min(levels, key=lambda level: (level == "none", abs(place(level) - place(effort))))
        self._efforts[effort] = nearest
        self._warn(f"rejects the reasoning_effort {effort}, so it is asked for {nearest}")
        return True

    def _move_temperature(self, temperature: float, message: str) -> bool:
        """To the nearest bound of the range that the message gives."""
        if not self._coldest <= temperature <= self._hottest:  # another request was rejected first
            return True
        numbers = set(map(float, re.findall(r"(?<![\w.-])\d+(?:\.\d+)?", message.replace("..", " "))))
        if temperature == 0 and _POSITIVE.search(message):
            self._coldest = nearest = _STEP
        elif not _RANGE.search(message):
            return False
        elif temperature in numbers and f"{temperature:g})" in message.replace(".0)", ")"):
            self._hottest = nearest = temperature - _STEP
        elif lower := [number for number in numbers if 1 <= number < temperature]:
            self._hottest = nearest = max(lower)
        else:
            return False
        self._warn(f"rejects the temperature {temperature:g}, so it is asked for {nearest:g}")
        return True


def limit_in(body: dict[str, Any]) -> int:
    """The most tokens of the reply, under either name."""
    return int(body["max_tokens"] if "max_tokens" in body else body["max_completion_tokens"])


def _most_tokens(asked: int, message: str) -> int | None:
    """The limit to try next, if the message says that the one asked for is too high."""
    if not (_LIMIT.search(message) and _TOO_HIGH.search(message)):
        return None
    figures = re.findall(r"\b(?:\d{1,3}(?:,\d{3})+|\d{3,7})\b", _NAMES_AND_DATES.sub("", message))
    numbers = {int(figure.replace(",", "")) for figure in figures} - set(range(400, 500))  # but a status
    if "exclusive" in message:  # Gemini: "from 1 (inclusive) to 65537 (exclusive)"
        numbers = {number - 1 for number in numbers if number != asked or f"{asked} (excl" in message}
    if allowed := [number for number in numbers if _LEAST_TOKENS <= number < asked]:
        return max(allowed)
    if asked > _LEAST_TOKENS and f"lower than {asked}" in message:  # Bedrock
        return asked - 1
    return 1 << (asked - 1).bit_length() - 1 if asked > _LEAST_GUESS else None  # the power of two below
