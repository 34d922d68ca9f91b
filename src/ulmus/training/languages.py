"""Which files count as code. The paper keeps 22 popular languages, and names five of them."""

from collections.abc import Iterable

from ulmus.core.errors import unknown

_ENDINGS = {
    "c": "c h",
    "c#": "cs",
    "c++": "cc cpp cxx hh hpp hxx",
    "css": "css",
    "go": "go",
    "html": "htm html",
    "java": "java",
    "javascript": "cjs js jsx mjs",
    "kotlin": "kt kts",
    "lua": "lua",
    "markdown": "markdown md",
    "perl": "pl pm",
    "php": "php",
    "python": "py pyi",
    "r": "r",
    "ruby": "rb",
    "rust": "rs",
    "scala": "scala",
    "shell": "bash sh zsh",
    "sql": "sql",
    "swift": "swift",
    "typescript": "ts tsx",
}
POPULAR = {f".{ending}": language for language, endings in _ENDINGS.items() for ending in endings.split()}


def chosen(names: Iterable[str]) -> dict[str, str]:
    """Languages by their files' endings. A name that starts with a dot is an ending, of any language."""
    languages = {}
    for name in (name.strip().lower() for names in names for name in names.split(",")):
        if name.startswith("."):
            languages[name] = POPULAR.get(name, name[1:])
        elif (known := name if name in _ENDINGS else POPULAR.get(f".{name}")) is None:
            raise unknown("language", name, _ENDINGS, "Or give the ending of its files, such as .jl.")
        else:
            languages |= {ending: known for ending in POPULAR if POPULAR[ending] == known}
    return languages


def ending(path: str) -> str:
    return path[path.rfind(".") :].lower()
