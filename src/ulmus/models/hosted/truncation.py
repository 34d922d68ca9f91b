"""Noticing that a server cuts prompts to fit its context. Only its count of their tokens shows that."""

import re
import threading
from itertools import takewhile

REMEDY = (
    "Give the server a longer context. For Ollama, name the model as ollama:NAME, which sets the context, "
    "or start the server with a higher OLLAMA_CONTEXT_LENGTH"
)

# The pieces into which the thriftiest tokenizers split a text before they merge letters into tokens: a word
# with the character before it, up to three digits, punctuation with the line ends after it, white space.
_PIECE = re.compile(r"[^\r\n\w]?[^\W\d]+|\d{1,3}| ?[^\s\w]+[\r\n]*|\s+(?!\S)|\s+")
_SMALLEST_CONTEXT = 1023
_SPREAD = 20  # pieces between prompts that cannot well have the same number of tokens
_WITNESSES, _WITNESSES_IF_USUAL = 4, 2  # prompts of different lengths with one count
_KEPT = 32
_CHARACTERS = 4  # for a token, in usual text


class TruncationCheck:
    """Compares one model's prompts with the counts that its server gives. Any thread may call it.

    Tokenizers differ too much for a low count alone to prove a cut. These do:
    - the count is a usual size for a context, and too low for any tokenizer;
    - the longest prompts so far differ in length, and all have the same count.
    """

    def __init__(self) -> None:
        self._longest: dict[int, tuple[str, int]] = {}  # prompts with their counts, by their lengths
        self._counts_in_full = True  # some servers leave out what came from their cache
        self._lock = threading.Lock()

    def was_cut(self, prompt: str, count: int, cached: int = 0) -> bool:
        """`count` is the server's figure for the prompt's tokens, and `cached` for those in its cache."""
        if len(prompt) < _SMALLEST_CONTEXT:
            return False
        is_usual = _is_usual_cut(count)
        is_low = is_usual or _CHARACTERS * (count + cached) < len(prompt)  # counting pieces takes time
        is_too_low = is_low and count + cached < _pieces(prompt)
        with self._lock:
            if is_too_low and is_usual and self._counts_in_full:
                return True
            self._counts_in_full &= not is_too_low
            longest = sorted({**self._longest, len(prompt): (prompt, count)}.items(), reverse=True)[:_KEPT]
            self._longest = dict(longest)
        level = [text for _, (text, _) in takewhile(lambda one: one[1][1] == count, longest)]
        witnesses = _WITNESSES_IF_USUAL if is_usual else _WITNESSES
        if not _SMALLEST_CONTEXT <= count <= len(prompt) or prompt not in level or len(level) < witnesses:
            return False
        return all(size(level[0]) - size(level[-1]) >= _SPREAD for size in (len, _pieces))


def _pieces(text: str) -> int:
    return len(_PIECE.findall(text))


def _is_usual_cut(count: int) -> bool:
    """Contexts are powers of two. Ollama cuts to that, to one less, or to half and two or three tokens."""
    return count >= _SMALLEST_CONTEXT and any((count - off).bit_count() == 1 for off in (-1, 0, 2, 3))
