"""Making a request fit a model's context, once the service has said that it does not."""

import re
from dataclasses import replace

from ulmus.core.model import Request, likely_tokens

_COUNTS_REPLY = re.compile(r"completion|output|max[_ ]?(new[_ ])?tokens|\(TPM\)", re.IGNORECASE)
# The tokens that the prompt and the reply may have together. One request has to be within a minute's too.
_CONTEXT = re.compile(
    r"(?:context length (?:is |of )?(?:only )?|max_model_len=|max_total_tokens=|must be <= "
    r"|\d > (?=\d+(?:,|$| \())|\(TPM\): Limit )(\d+)",
    re.IGNORECASE,
)
# Where vLLM says "at least", it has stopped counting at the first token too many.
_PROMPT = re.compile(
    r"(?<!at least )\b(\d+)"
    r"(?: `?inputs?`? tokens(?!\))| in (?:the messages|your prompt)| of text input| \+ \d+ >)"
)
_MARGIN = 16  # tokens, since OpenRouter's count is a guess
_GUESS_MARGIN = 1.15
_BESIDES_PARENT = 2048  # tokens that a reply needs for its explanation, and for some reasoning
_LEAST = 256


def shortened(request: Request, asked: int, message: str) -> Request | None:
    """The request with the room that its prompt leaves for a reply, or else without its background.

    `asked` is the limit that was sent, and `message` the service's objection. None if nothing can give way.
    """
    room = _room(request, asked, message) if _COUNTS_REPLY.search(message) else 0
    needed = likely_tokens(request.prompt) + _BESIDES_PARENT if request.background else _LEAST
    if room >= needed:
        return replace(request, max_tokens=room)
    return replace(request, background=()) if request.background else None


def _room(request: Request, asked: int, message: str) -> int:
    """The limit to try next, which is lower than `asked`."""
    if not (stated := _CONTEXT.search(message)):
        return asked // 2
    context = int(stated[1])
    if (prompt := _PROMPT.search(message)) and int(prompt[1]) + asked >= context:
        return context - int(prompt[1]) - _MARGIN
    # The prompt is longer than what was left for it, so each guess is higher than the last.
    guess = max(likely_tokens(request.text), context - asked) * _GUESS_MARGIN
    return max(context - int(guess) - _MARGIN, min(asked // 2, context - likely_tokens(request.text)))
