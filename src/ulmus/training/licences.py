"""Telling a permissive licence from others, by its name or by the wording that marks it. Not legal advice."""

import re
from collections.abc import Iterable

from ulmus.training.repository import Repository

_FILE = re.compile(r"(?:[\w.]+-)?(?:(?:un)?licen[cs]e|copying)(?:[-_.].*)?", re.IGNORECASE)

# A licence file may mention the GPL in passing, so these are the words by which a text applies one.
_COPYLEFT = {
    "GPL": r"gnu (?:\w+ )?general public license version \d+(?: \d)? (?:\d+ )?[a-z]+ \d{4}"
    r"|under (?:the )?(?:terms of the )?(?:gnu (?:\w+ )?general public licen[cs]e|(?:gnu )?[al]?gpl)",
    "MPL": r"mozilla public license",
    "EPL": r"eclipse public license",
    "EUPL": r"european union public licen[cs]e",
    "CDDL": r"common development and distribution license",
    "CC-BY-SA": r"attribution (?:noncommercial )?sharealike",
    "Commons-Clause": r"commons clause",
}
_PERMISSIVE = {
    "Apache-2.0": r"apache (?:software )?license (?:version )?2",
    "MIT": r"permission is hereby granted free of charge to any person obtaining|^(?:the )?mit licen[cs]e",
    "BSD": r"redistribution and use in source and binary forms|^bsd \d clause",
    "ISC": r"permission to use copy modify and (?:or )?distribute this software for any purpose",
    "PSF-2.0": r"python software foundation license",
    "Zlib": r"the origin of this software must not be misrepresented",
    "Unlicense": r"free and unencumbered software released into the public domain",
    "CC0-1.0": r"cc0 1 0",
}
_NAMES = r"(?:apache|mit|0?bsd|isc|psf|python 2|zlib|unlicense|cc0|bsl 1 0|boost)\b"


def of(repository: Repository) -> str:
    """By the licence files in its top folder."""
    files = repository.files(repository.head, deep=False)
    with repository.blobs() as blobs:
        found = blobs.contents({name: files[name] for name in filter(_FILE.fullmatch, files)}, 10**6)
    return identify(content.decode(errors="replace") for content in found.values())


def identify(texts: Iterable[str]) -> str:
    """The licence of a repository with these licence files, or "". If any is copyleft, it is that one."""
    plain = [_words(text) for text in texts]
    marks = (_COPYLEFT | _PERMISSIVE).items()
    return next((name for name, mark in marks if any(re.search(mark, text) for text in plain)), "")


def is_permissive(name: str) -> bool:
    """Of a name as GitHub shows it, or an SPDX expression. With any AND in that, each part has to be."""
    words = _words(name)
    verdicts = [
        re.match(rf"(?:the )?{_NAMES}(?!.*commons clause)", part) for part in re.split(" and | or ", words)
    ]
    return all(verdicts) if " and " in words else any(verdicts)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", text.lower()))
