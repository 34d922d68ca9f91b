"""A user's table of facts about repositories that a clone does not hold: their stars, and perhaps licence."""

import re
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.core.tables import Columns, read_rows

_COLUMNS = Columns(
    ("repository", "stars"),
    "Give the columns repository and stars, and licence if you like.",
    {
        "repository": ("full_name", "namewithowner", "repo", "repo_name", "name", "url"),
        "stars": ("stargazers_count", "stargazercount", "star_count"),
        "licence": ("license",),
    },
)


@dataclass(frozen=True)
class Facts:
    stars: int
    licence: str


class Catalogue:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_name: dict[str, list[tuple[list[str], Facts]]] = {}
        for row in read_rows(path, _COLUMNS):
            parts = _parts(row["repository"])
            facts = Facts(self._stars(row), _licence(row.get("licence", "")))
            self._by_name.setdefault(parts[-1], []).append((parts, facts))

    def find(self, folder: Path) -> Facts | None:
        """Find a repository by its folder's name, and by the folder above if several owners have one."""
        own = _parts(folder.resolve().as_posix())
        rows = self._by_name.get(own[-1], [])
        found = {facts for parts, facts in rows if parts[-2:] == own[-2:]} or {facts for _, facts in rows}
        if len(found) > 1:
            raise UsageError(
                f"{self._path} has several rows that may mean {folder}. Keep one, or clone into OWNER/NAME."
            )
        return next(iter(found), None)

    def _stars(self, row: dict[str, str]) -> int:
        text = row["stars"].lower()
        if re.fullmatch(r"\d{1,3}(?:[,.'\s]\d{3})+", text):
            return int(re.sub(r"\D", "", text))
        if found := re.fullmatch(r"(\d{1,12}(?:[.,]\d{1,2})?) ?(k?)", text):
            return round(float(found[1].replace(",", ".")) * (1000 if found[2] else 1))
        raise UsageError(
            f"{self._path}: the stars of {row['repository']:.80} are {row['stars']!r:.40}. Write a number."
        )


def _parts(name: str) -> list[str]:
    return re.split(r"[/\\:]", name.casefold().removesuffix("/").removesuffix(".git").removesuffix("/"))


def _licence(cell: str) -> str:
    """Read a licence's name. GitHub's API gives an object, and its own name for an unknown licence."""
    name = found[1] if (found := re.search(r'"spdx_id": "(.*?)"', cell)) else cell
    return "" if name.lower() in ("noassertion", "other") else name
