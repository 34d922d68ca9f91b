"""Masks the models' keys in the two kinds of file that people keep them in: settings and launch scripts."""

import codecs
import os
import re
from collections.abc import Collection
from pathlib import PurePath

LARGEST = 1_000_000  # bytes of such a file

_MASK = "hidden"  # valid wherever a key was, quoted or not
_SHORTEST = 16  # characters. A placeholder such as "none" may well stand elsewhere too
_KEY_VARIABLE = re.compile(r"(.*_)?API_KEY|HF_TOKEN|ANTHROPIC_AUTH_TOKEN|AWS_BEARER_TOKEN_BEDROCK")
_MODELS_SECTION = re.compile(r"""(?<![a-z_])(llm|evo[_-]config)["']?[ \t]*:""", re.IGNORECASE)
_NAME = r"""((?i:api[ _-]?key)["'\]]*[ \t]*[:=][ \t]*"""
_ASSIGNED = re.compile(_NAME + r"""["']?)\w[^\s"',;}]{7,}""")
_QUOTED = re.compile(_NAME + r"""["'])(?![A-Z_]+["'])[\w./+=-]{8,}""")  # but for a variable's name
_YAML, _SHELL = (".yaml", ".yml"), (".sh", ".bat", ".ps1")
_BACKUP = re.compile(r"(~|\.bak|\.orig|\.old)$")


def known_keys(of_the_config: Collection[str]) -> list[str]:
    """Return the models' keys: those from the config, and those in this process's environment."""
    set_here = (value.strip() for name, value in os.environ.items() if _KEY_VARIABLE.fullmatch(name))
    return [key for key in (*of_the_config, *set_here) if len(key) >= _SHORTEST and key[0] != "$"]


def may_hold_keys(name: str) -> bool:
    name = _BACKUP.sub("", name.lower())
    return name.endswith((*_YAML, *_SHELL)) or os.path.basename(name) == "run_evo.py"


def without_keys(name: str, content: bytes, keys: Collection[str]) -> bytes:
    """Return a file's content with keys masked. A YAML file that configures no model is data, and is kept."""
    if not may_hold_keys(name) or len(content) > LARGEST:
        return content
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "latin-1"
    text = original = content.decode(encoding, errors="replace")
    suffix = PurePath(_BACKUP.sub("", name.lower())).suffix
    if suffix in _YAML and not _MODELS_SECTION.search(text):
        return content
    for key in keys:
        text = text.replace(key, _MASK)
    text = (_QUOTED if suffix == ".py" else _ASSIGNED).sub(rf"\1{_MASK}", text)
    return content if text == original else text.encode(encoding)
