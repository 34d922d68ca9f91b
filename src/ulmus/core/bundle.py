"""A genome of several files is one text, in which a header line opens each file.

So every operator, the log and the exports handle it as they do any other genome.
"""

import re
from collections.abc import Mapping

_HEADER = re.compile(r"^##### FILE: (\S.*?) #####[ \t]*\n", re.MULTILINE)


def is_name(name: str) -> bool:
    """Whether this is a relative path that stays inside its folder, on any system."""
    return bool(re.fullmatch(r"(?:\w[\w.+ -]{0,99}/){0,10}\w[\w.+ -]{0,99}", name))


def names_in(line: str) -> list[str]:
    """The words of a line of prose, each whole enough to be a file's name."""
    return list(filter(None, (word.rstrip("./-") for word in re.findall(r"[\w./-]+", line))))


def header(name: str) -> str:
    return f"##### FILE: {name} #####\n"


def headers_in(text: str) -> list[str]:
    """The names in all the header lines, wherever they stand."""
    return _HEADER.findall(text)


def join(files: Mapping[str, str]) -> str:
    """Join files into one genome. A single file with the name "" is its text alone."""
    if "" in files:
        return files[""]
    return "".join(f"{header(name)}{text}\n" for name, text in files.items())


def spans(genome: str) -> dict[str, tuple[int, int]]:
    """Where the text of each file starts and ends."""
    if not _HEADER.match(genome):
        return {"": (0, len(genome))}
    headers = list(_HEADER.finditer(genome))
    ends = [match.start() for match in headers[1:]] + [len(genome)]
    return {
        match[1]: (match.end(), end - genome.endswith("\n", match.end(), end))
        for match, end in zip(headers, ends, strict=True)
    }


def split(genome: str) -> dict[str, str]:
    return {name: genome[start:end] for name, (start, end) in spans(genome).items()}
