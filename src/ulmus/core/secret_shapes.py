"""Telling a secret from ordinary text: by its shape, or by the name that it is given.

Every pattern takes linear time, since the text may be a candidate's.
"""

import os
import re
from collections.abc import Iterator

Span = tuple[int, int]

# Before a key: no letter or digit, unless it ends an escape such as \n or %3D.
_APART = r"(?:(?<![A-Za-z0-9+])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
# Each pattern is tried only on text that holds one of its markers, which are much quicker to look for.
_KEYS = {
    tuple(markers.split("|")): re.compile(pattern, re.ASCII)
    for markers, pattern in {
        "sk-": _APART + r"sk-(?=[\w-]{0,200}?(?:[A-Z]|\d[a-z]{0,9}\d|[a-z\d]{20}))[\w-]{20,}",
        "k_live_|k_test_|gsk_": _APART
        + r"(?:[sr]k_(?:live|test)_[A-Za-z0-9]{20,}|gsk_[A-Za-z0-9]{40,})",  # Stripe, Groq
        "AIza": _APART + r"AIza[\w-]{35}(?![\w+/])",  # Google
        "hf_": _APART + r"hf_[A-Za-z0-9]{30,}",
        "ghp_|gho_|ghu_|ghs_|ghr_": _APART + r"gh[pousr]_[A-Za-z0-9]{30,}",
        "github_pat_": r"github_pat_\w{40,}",
        "glpat-": r"glpat-[\w-]{20,}",
        "xox": _APART + r"xox[abprs]-\d[A-Za-z0-9-]{20,}",  # Slack
        "xai-": _APART + r"xai-[A-Za-z0-9]{40,}",
        "nvapi-": r"nvapi-[\w-]{40,}",
        "AKIA": _APART + r"AKIA[A-Z2-7]{16}(?![\w+/])",  # AWS
        "ABSK|bedrock-api-key-": _APART + r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{100,}=*",  # Bedrock
        ".eyJ": r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}",  # a JSON web token
        "PRIVATE KEY-----": r"(?<=PRIVATE KEY-----)(?:(?:\s|\\+[rn]){1,20}+[A-Za-z0-9+/=]{16,}+)+",
    }.items()
}
_URL_PASSWORD = re.compile(r"://[^\s/:@'\"]{0,100}+:([^\s/'\"<>]{1,200})@(?=[\w\[])")
_AUTHORIZATION = re.compile(r"(?:Bearer|Basic)(?: |%20)([\w.~+/=-]{16,})", re.ASCII)

_WORDS = "key", "token", "secret", "pass", "pwd", "credential"
_ASSIGNED = re.compile(
    rf"(?:{'|'.join(_WORDS)})[a-z]{{0,6}}+[\\\"'\]]{{0,4}}+(?:: ?str)?[ \t]{{0,20}}+[:=,][ \t]{{0,20}}+"
    r"(?:\\{0,3}+([\"'])([^\s\"'\\]{6,4000}+)|([^\s\"'\\&,;<>()\[\]{}]{6,4000}+))",
    re.ASCII,
)
_NAME_BEFORE = re.compile(r"[?&]?[\w.-]*\Z", re.ASCII)
_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")  # keeps every offset

# A name of the first kind is a secret's. One of the second may be, or may be as harmless as SORT_KEY.
_SURE_NAME = re.compile(
    r"(?:(?:api|access|secret|private|auth|license)[_.-]?key|(?:api|access|auth|refresh|hf|hub|bot)[_.-]?token"
    r"|secret|passw(?:or)?d|passphrase|[_.-](?:pass|pwd))s?(?![a-z])|[?&](?:key|token)\Z",
    re.IGNORECASE,
)
_POSSIBLE_NAME = re.compile(
    r"(?:key|token|credential|webhook)s?(?![a-z])|(?<![a-z])(?:auth|pat|cookie)(?![a-z])", re.IGNORECASE
)
_ABOUT_A_SECRET = re.compile(r"[_.-](?:file|path|dir|name|env|type|mode|header|prefix)\Z", re.IGNORECASE)

_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_MIXED = re.compile(r"\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]|(?:[a-z]{1,2}[A-Z]{1,3}){4}")
_PLAIN = re.compile(r"[A-Za-z_ .:-]+|[\d_.,eE+-]{1,15}|<.*>|\[.*\]|\$?\{.*\}|\$[A-Za-z_]+|%\(.*|[*x.]+")
_PLACEHOLDERS = {"password", "postgres", "changeme", "placeholder", "anything", "whatever", "disabled"}


def looks_random(value: str) -> bool:
    """Whether it holds a run of letters and digits that is neither words nor a number."""
    return any(_MIXED.search(run[:200]) for run in _RUN.findall(value))


def can_be_masked(value: str) -> bool:
    """Whether a value is safe to mask. A short word or a placeholder, like `ollama`, would garble text."""
    is_long = len(value) >= 8 or (len(value) >= 6 and not _PLAIN.fullmatch(value))
    return is_long and value.lower() not in _PLACEHOLDERS


def is_path(value: str) -> bool:
    """Whether a value is a path, and not a key in base64 that starts with a slash."""
    if value.startswith(("~/", "./", "../")) or os.path.exists(value):
        return True
    return value.startswith("/") and (not looks_random(value) or os.path.exists("/" + value.split("/")[1]))


def is_secret_variable(name: str, value: str) -> bool:
    """Whether a variable of the environment or of `.env` is a secret. A password may be a plain word."""
    is_sure = bool(_SURE_NAME.search(name))
    if not (is_sure or _POSSIBLE_NAME.search(name)) or _ABOUT_A_SECRET.search(name):
        return False
    if not can_be_masked(value) or is_path(value):
        return False
    return is_sure or len(value) >= 20 or (len(value) >= 8 and not _PLAIN.fullmatch(value))


def is_secret_setting(name: str, value: str, *, in_a_file: bool = False) -> bool:
    """Whether a name and value in a text are a secret. In the user's own files, weaker signs will do."""
    if _SURE_NAME.search(name):
        is_odd = not _PLAIN.fullmatch(value) or (value.isalpha() and len(value) >= 16)
        found = (in_a_file and is_odd) or (len(value) >= 12 and looks_random(value))
    else:
        found = in_a_file and len(value) >= 16 and bool(_POSSIBLE_NAME.search(name)) and looks_random(value)
    return found and not _ABOUT_A_SECRET.search(name) and not (in_a_file and is_path(value))


def keys_in(text: str) -> Iterator[Span]:
    """Where text is shaped like a well-known service's key."""
    for markers, pattern in _KEYS.items():
        if any(map(text.__contains__, markers)):
            yield from (match.span() for match in pattern.finditer(text))


def url_passwords_in(text: str) -> Iterator[Span]:
    if "://" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))


def named_in(text: str, *, in_a_file: bool = False, quoted: bool = False) -> Iterator[Span]:
    """Where a value follows a secret's name or `Bearer`. In code, only a `quoted` one is a value."""
    if "Bearer" in text or "Basic" in text:
        yield from (match.span(1) for match in _AUTHORIZATION.finditer(text) if looks_random(match[1]))
    lowered = text.lower() if text.isascii() else text.translate(_LOWER)
    if not any(map(lowered.__contains__, _WORDS)):
        return
    for match in _ASSIGNED.finditer(lowered):
        if quoted and not match[1]:
            continue
        before = _NAME_BEFORE.search(text[max(0, match.start() - 30) : match.start()])
        name = (before[0] if before else "") + re.split(r"\W", match[0], maxsplit=1)[0]
        start, end = match.span(2 if match[1] else 3)
        if is_secret_setting(name, text[start:end], in_a_file=in_a_file):
            yield start, end
