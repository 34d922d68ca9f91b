"""Learning from a service's rejections which parameters its model takes."""

import re
import threading
from collections.abc import Callable
from typing import Any

_OPTIONAL = ("top_p", "temperature", "seed", "stop", "reasoning_effort", "output_config")
_SPELLINGS = {"reasoning_effort": "reasoning|effort|thinking", "output_config": "output_config|effort"}
_LIMITS = ("max_tokens", "max_completion_tokens")
_LEAST_TOKENS = 256


class Dialect:
    """A rejected request costs nothing, so this needs no trial call and no table of models."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._dropped: set[str] = set()
        self._limit_name = "max_tokens"  # servers that do not know the newer name ignore it in silence
        self._most_tokens = 10**9
        self._lock = threading.Lock()

    def spoken(self, body: dict[str, Any]) -> dict[str, Any]:
        """The body with the parameters that the model takes."""
        kept = {
            name: value for name, value in body.items() if value is not None and name not in self._dropped
        }
        kept[self._limit_name] = min(kept.pop("max_tokens"), self._most_tokens)
        return kept

    def learn(self, sent: dict[str, Any], message: str) -> bool:
        """Whether the rejection of this body was understood, so that another try may pass."""
        with self._lock:
            if "max_tokens" in sent and "max_completion_tokens" in message and "support" in message.lower():
                self._limit_name = "max_completion_tokens"
                return True
            for name in _OPTIONAL:
                if name in sent and re.search(
                    rf"(?<![a-z])({_SPELLINGS.get(name, name)})(?![a-z])", message, re.I
                ):
                    if name not in self._dropped:
                        self._warn(f"rejects the parameter {name}, which is left out from now on")
                    self._dropped.add(name)
                    return True
            asked = next(sent[name] for name in _LIMITS if name in sent)
            allowed = [n for n in map(int, re.findall(r"\b\d{3,7}\b", message)) if _LEAST_TOKENS <= n < asked]
            if allowed and re.search(r"max[_ ]?(completion|output|new)?[_ ]?tokens", message, re.I):
                if max(allowed) < self._most_tokens:
                    self._most_tokens = max(allowed)
                    self._warn(f"writes at most {self._most_tokens} tokens, so max_tokens is lowered to that")
                return True
            return False
