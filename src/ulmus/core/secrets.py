"""Keeping keys out of text that is stored, shown or handed to a candidate."""

import re
from collections.abc import Iterable, Mapping

MASK = "[hidden]"
_SHORTEST = 8  # a placeholder such as "none" is no secret, and hiding it would garble other text
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)


def among(variables: Mapping[str, str]) -> list[str]:
    """The values of the environment variables that are named like secrets."""
    return [value.strip() for name, value in variables.items() if _SECRET_NAME.search(name)]


def hidden(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, MASK)
    return text
