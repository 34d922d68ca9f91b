"""How alike two genomes are, by the runs of three tokens that their open text shares."""

import functools
import re

from ulmus.edits.frozen import open_text

_STRING = r'"(?:[^"\\\n]|\\.){0,500}"'
_TOKEN = r"\w+|\S"
_HASH = re.compile(rf"#.*|({_STRING}|'[^'\n]{{0,500}}'|{_TOKEN})")
# Each captures the tokens, and skips the comments.
_PATTERNS = {
    "python": re.compile(rf"#.*|(^ +(?=[^\s#])|{_STRING}|'[^'\n]{{0,500}}'|{_TOKEN})", re.MULTILINE),
    "text": re.compile(f"({_TOKEN})"),
    **dict.fromkeys(("r", "julia", "sh", "ruby", "yaml"), _HASH),
}
_SHORT = 200  # characters of a line whose tokens are remembered
_C_LIKE = re.compile(rf"//.*|(?s:/\*.*?(?:\*/|\Z))|({_STRING}|{_TOKEN})")


def likeness(one: str, other: str, language: str) -> float:
    """Jaccard's index: 0 if they share nothing, 1 if they differ only in comments and layout."""
    first, second = _shingles(one, language), _shingles(other, language)
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)


@functools.lru_cache(maxsize=128)
def _shingles(genome: str, language: str) -> frozenset[tuple[str, str, str]]:
    text, tokens = open_text(genome), ["", ""]
    if language in _PATTERNS:  # whose tokens never span lines, and most lines are the parent's
        for line in text.split("\n"):
            tokens += (_of_short_line if len(line) < _SHORT else _tokens)(line, language)
    else:
        tokens += _tokens(text, language)
    tokens.append("")
    return frozenset(zip(tokens, tokens[1:], tokens[2:], strict=False))


def _tokens(text: str, language: str) -> tuple[str, ...]:
    return tuple(filter(None, _PATTERNS.get(language, _C_LIKE).findall(text)))


_of_short_line = functools.lru_cache(maxsize=4096)(_tokens)
