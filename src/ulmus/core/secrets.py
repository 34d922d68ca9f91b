"""Keeping keys out of text that is stored, shown or handed to a candidate."""

import re
from collections.abc import Iterable, Mapping

MASK = "hidden"  # valid wherever a key was, quoted or not
# A placeholder such as "none" is no secret, and hiding it would garble other text.
_SHORTEST, _SHORTEST_IN_CODE = 8, 16
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])", re.IGNORECASE)

_KEY_NAME = r"""((?i:api[_-]?key|(?:access|auth|hf)[_-]?token|secret[_-]?key)["'\]]*[ \t]*[:=][ \t]*"""
_ASSIGNED = re.compile(_KEY_NAME + r"""["']?)[\w./+=-]{8,}""")
_QUOTED = re.compile(_KEY_NAME + r"""["'])(?![A-Z_]+["'])[\w./+=-]{8,}""")  # but for a variable's name
_SHAPED = re.compile(r"\b(?:sk-(?=[a-z-]{0,200}[A-Z\d])[\w-]{20,}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,})")


def among(variables: Mapping[str, str]) -> list[str]:
    """The values of the environment variables that are named like secrets, and are not paths."""
    values = (value.strip() for name, value in variables.items() if _SECRET_NAME.search(name))
    return [value for value in values if not value.startswith(("/", "~"))]


def hidden(text: str, secrets: Iterable[str], *, in_code: bool = False) -> str:
    for secret in secrets:
        if len(secret) >= (_SHORTEST_IN_CODE if in_code else _SHORTEST):
            text = text.replace(secret, MASK)
    return text


def holds_a_key(text: str) -> bool:
    return bool(_SHAPED.search(text))


def without_keys(text: str, secrets: Iterable[str], *, in_code: bool) -> str:
    """Also without what is shaped like a key, or is assigned to a name such as `api_key`."""
    text = hidden(text, secrets, in_code=in_code)
    return _SHAPED.sub(MASK, (_QUOTED if in_code else _ASSIGNED).sub(rf"\1{MASK}", text))
