"""Noticing that a server cuts prompts to fit its context. Only its count of their tokens shows that."""

import re
import threading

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


class TruncationCheck:
    """Compares one model's prompts with the counts that its server gives. Any thread may call it.

    Tokenizers differ too much for a low count alone to prove a cut. These do:
    - the count is a usual size for a context, and too low for any tokenizer;
    - the longest prompts so far differ in length, and all have the same count.
    """

    def __init__(self) -> None:
        self._longest: dict[int, int] = {}  # the counts of the longest prompts, by their pieces
        self._counts_in_full = True  # some servers leave out what came from their cache
        self._lock = threading.Lock()

    def was_cut(self, prompt: str, count: int, cached: int = 0) -> bool:
        """`count` is the server's figure for the prompt's tokens, and `cached` for those in its cache."""
        if len(prompt) < _SMALLEST_CONTEXT:
            return False
        pieces, is_usual = len(_PIECE.findall(prompt)), _is_usual_cut(count)
        with self._lock:
            if count + cached < pieces:
                if is_usual and self._counts_in_full:
                    return True
                self._counts_in_full = False
            self._longest = dict(sorted({**self._longest, pieces: count}.items(), reverse=True)[:_KEPT])
            level = []
            for length, its_count in self._longest.items():
                if its_count != count:
                    break
                level.append(length)
        return (
            _SMALLEST_CONTEXT <= count <= len(prompt)
            and pieces in level
            and len(level) >= (_WITNESSES_IF_USUAL if is_usual else _WITNESSES)
            and level[0] - level[-1] >= _SPREAD
        )


def _is_usual_cut(count: int) -> bool:
    """Contexts are powers of two. Ollama cuts to that, to one less, or to half and two or three tokens."""
    return count >= _SMALLEST_CONTEXT and any((count - off).bit_count() == 1 for off in (-1, 0, 2, 3))
