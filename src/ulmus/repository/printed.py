"""Reading what a command has printed: a score, a count of tests, the results, or a profile."""

import contextlib
import decimal
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ulmus.core.errors import CandidateError
from ulmus.core.records import Score

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\b(?i:nan|inf(?:inity)?)\b")
_FITNESS = "score", "fitness", "combined_score"
_PASSED = re.compile(
    r"\b(\d{1,9}) pass(?:ed|ing)\b|^(?:Ran|[#\u2139] pass) (\d{1,9})\b|^ok[ \t]", re.MULTILINE
)
_SKIPPED_BY_UNITTEST = re.compile(r"^OK \(skipped=(\d{1,9})", re.MULTILINE)
_FIGURE = r"\d[\d.,:]{0,30}(e[-+]?\d{1,4})?"
# What a faster program changes by right: a figure with such a name or such a unit, or a place in a file.
_NO_RESULT = re.compile(
    rf"(?<![a-z])((run|wall|cpu)?tim(e|ing)s?|elapsed|took|duration|speed(up)?|rate|throughput|mem(ory)?|rss|sec(ond)?s?"
    rf"|per|[nmuµ]s)(?![a-z])\D{{0,20}}{_FIGURE}"
    rf"|(?<![\w.]){_FIGURE} ?([nmuµ]?s|secs?|\w*seconds?|min|[kmg]i?b|\w*/\w+|\w+ per)\b|(?<=\w)\.\w+:\d+",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"(?<!\d)\d+\.\d+(?:e[-+]?\d+)?", re.IGNORECASE)
_TELLING, _TOLERANCE = 4, 1e-4  # a decimal with fewer digits may be a coarse time. Others may differ so much
_PROFILE = re.compile(r"^ulmus-profile (\{.{0,20000}\})$", re.MULTILINE)
_FUNCTIONS = 8  # in a profile


def last_line(printed: str) -> str:
    return printed.rstrip().rpartition("\n")[2].rpartition("\r")[2].strip()


def wording(line: str) -> str:
    """What a line says besides its numbers. JSON says nothing."""
    return "" if line.startswith("{") else " ".join(_NUMBER.sub(" ", line).split())


def score_in(line: str) -> Score:
    """Read a line that has one number, or a JSON object. Raises `CandidateError` if it has no score."""
    if line.startswith("{"):
        return _from_json(line)
    if len(numbers := _NUMBER.findall(line.replace("\u2212", "-"))) == 1:
        return Score(float(numbers[0]))
    if not line:
        raise CandidateError("printed nothing on its standard output")
    if line == "}":
        raise CandidateError("printed JSON over several lines, which has to be on one")
    if re.search(r"\d,\d", line) and len(numbers) == 2:
        raise CandidateError(f"printed {line!r:.200} last, where a comma may or may not be a decimal point")
    raise CandidateError(
        f"printed {line!r:.200} last, which has {'several numbers' if numbers else 'no number'}"
    )


def _from_json(line: str) -> Score:
    try:
        given = {name.lower(): value for name, value in json.loads(line).items()}
    except (ValueError, RecursionError):
        raise CandidateError(f"printed {line!r:.200} last, which is not JSON, with double quotes") from None
    if (name := next(filter(given.__contains__, _FITNESS), None)) is None:
        raise CandidateError(f'printed JSON with no "score": {line:.200}')
    fitness, measures, said, data = (given.pop(key, None) for key in (name, "measures", "feedback", "data"))
    others = ", ".join(f"{key} = {json.dumps(value)}" for key, value in given.items())
    return Score(fitness, measures or {}, "\n".join(filter(None, (str(said or ""), others))), data)


def tests_passed(printed: str) -> int:
    """How many tests passed, by the words of pytest, unittest, Cargo, Go, Jest, Mocha or Node."""
    passed = sum(int(first or second or 1) for first, second in _PASSED.findall(printed))
    return passed - sum(map(int, _SKIPPED_BY_UNITTEST.findall(printed)))


class Result(NamedTuple):
    """A line of a timed command's output."""

    shown: str
    words: str  # without its timings and its decimals
    decimals: tuple[str, ...]

    def matches(self, other: "Result") -> bool:
        pairs = zip(self.decimals, other.decimals, strict=False)
        return self.words == other.words and all(itertools.starmap(_is_close, pairs))


def _is_close(usual: str, other: str) -> bool:
    number = decimal.Decimal(usual[:50])
    last_place = float(f"1e{number.as_tuple().exponent}")
    is_close = math.isclose(
        float(usual), float(other), rel_tol=_TOLERANCE, abs_tol=max(1e-9, 1.5 * last_place)
    )
    return is_close or len(number.as_tuple().digits) < _TELLING


def results_in(printed: str) -> list[Result]:
    lines = [line.strip() for line in printed.split("\n") if line.strip() and "Warning" not in line]
    untimed = (_NO_RESULT.sub("~", line) for line in lines)
    return [
        Result(line, " ".join(_DECIMAL.sub("#", rest).split()), tuple(_DECIMAL.findall(rest)))
        for line, rest in zip(lines, untimed, strict=True)
        if rest.strip("~ ")
    ]


def first_missing(wanted: Sequence[Result], lines: Sequence[Result]) -> Result | None:
    """The first of the wanted lines that is not among the lines, in their order."""
    rest = iter(lines)
    return next((line for line in wanted if not any(map(line.matches, rest))), None)


def profile_in(errors: str) -> str:
    """A sentence on the profiles that a command's Python processes have printed, or ""."""
    spent: Counter[str] = Counter()
    for found in _PROFILE.findall(errors):
        with contextlib.suppress(ValueError, TypeError, OverflowError, RecursionError):
            spent.update({place[:200]: max(0, int(time)) for place, time in json.loads(found).items()})
    shares = [(100 * time / spent.total(), place) for place, time in spent.most_common(_FUNCTIONS) if time]
    lines = [
        f"{share:3.0f} %  {place or 'starting, and other code'}" for share, place in shares if share >= 1
    ]
    if not spent.keys() - {""}:
        return ""
    return "\n".join(
        ["The processor time goes to these functions, with the libraries that they call:", *lines]
    )
