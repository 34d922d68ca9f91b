"""How many tokens a hosted model may use for a reply: more after one was cut off, and fewer near a cap."""

import bisect
import threading
import zlib
from collections.abc import Callable

from ulmus.core.model import ROOM_TO_REASON, Reply
from ulmus.run.log import Call, Log

_GROWTH = 4  # a limit costs nothing unless it is used, and each reply that it cuts off is paid for
_MOST = 100_000
_FULL = 0.9  # of the limit. A shorter reply was cut off by the context, or by the model's own limit
_LOOP_SAMPLE, _LOOP_RATIO = 2000, 12  # a text repeats itself if so many last characters compress so well
_MARGIN = 2  # near a cap, the limit is at least this many times the longest recent reply
_LEAST, _LEAST_AT_FIRST, _FIRST = 1000, 8000, 3  # and at least so many tokens: more for the first few replies


class ReplyLimits:
    """The token limit that each model has shown that it needs. Any thread may call any method.

    What it learns of one `max_tokens` holds for larger ones too, so a user who lowers that starts afresh.
    """

    def __init__(self, log: Log) -> None:
        self._log, self._raised = log, list(log.raised_limits())
        self._lock = threading.Lock()

    def usual(self, call: Call) -> int:
        wanted = call.request.max_tokens
        raised = (limit for name, asked, limit in self._raised if name == call.model and asked <= wanted)
        return max([wanted, *raised])

    def affordable(self, call: Call, fits: Callable[[int], bool]) -> int:
        """The usual limit, or the most that `fits` the caps if that is likely to be enough."""
        usual = self.usual(call)
        if not call.request.chat or fits(usual):
            return usual
        lengths = [reply.tokens for _, reply in self._log.recent_replies(call.model)]
        least = max(_LEAST_AT_FIRST if len(lengths) < _FIRST else _LEAST, _MARGIN * max(lengths, default=0))
        if least >= usual:
            return usual
        return max(
            least, least + bisect.bisect(range(least, usual), False, key=lambda limit: not fits(limit)) - 1
        )

    def remember(self, call: Call, limit: int) -> bool:
        """Raise the model's limit, and say whether that is more than it had."""
        with self._lock:
            if is_more := limit > self.usual(call):
                self._raised.append((call.model, call.request.max_tokens, limit))
            return is_more


def higher_limit(reply: Reply, limit: int) -> int | None:
    """The limit for asking again after this reply was cut off, or None if a higher limit would not help."""
    if limit >= _MOST or reply.tokens < _FULL * limit or _is_looping(reply.text):
        return None
    return min(_MOST, max(_GROWTH * limit, ROOM_TO_REASON * reply.only_reasoning))


def _is_looping(text: str) -> bool:
    end = text[-_LOOP_SAMPLE:].encode(errors="replace")
    return len(end) > _LOOP_RATIO * len(zlib.compress(end))
