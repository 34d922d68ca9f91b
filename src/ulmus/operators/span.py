"""Replace or insert one to three lines. It knows nothing of the domain, and asks little of the model.

A small model gets several aids: each line keeps an old opening, the old digits are discouraged, brackets
must balance, comments are ruled out, and if the child fails it is tried again with fewer of the new lines.
"""

import itertools
import re
from collections.abc import Sequence
from random import Random

from ulmus.core.errors import unparsed
from ulmus.core.model import Request, Slot
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.edits.frozen import is_open
from ulmus.edits.gaps import Gap, code_gaps, python_gaps, text_gaps
from ulmus.edits.python import parse
from ulmus.operators.prompts import preamble

_PLAIN = r"(?:[^()\[\]{}\n#; ]|(?<! ) )"
_BALANCED = _PLAIN
for _ in range(3):  # levels of brackets
    _BALANCED = rf"(?:{_PLAIN}|[(\[{{]{_BALANCED}*[)\]}}])"
_CODE = rf"(?!\s){_BALANCED}{{1,100}}(?<! )"
_ITEM = rf"(?!\s)(?:(?!,){_BALANCED}){{1,100}}(?<! )"  # before a comma, which else would never end it
_GOES_ON = r"[\d.,(\[]| ?[-+*/%<>=!&|]| (?:and|or|if) "  # after a copy of the old code
_KINDS = (r"-?[1-9][0-9]{0,8}|0", r"-?[0-9]{1,9}\.[0-9]{1,9}", r"'[^'\\\n]{0,100}'", r'"[^"\\\n]{0,100}"')
_WORDS = r"[^\s.!?][^\n.!?]{0,300}"

_MOST_LINES = 3
_INSERT_SHARE = 0.25
_SAME_KIND_SHARE = 0.7  # of the gaps that are one number or string, where another has to follow
_OLD_DIGIT_BIAS = -2.0
_LITERAL_WEIGHT = 4  # a small model does better with values than with structure

Form = list[str | Slot]


def span(parents: Parents, brief: Brief, rng: Random) -> Asking[list[str]]:
    parent = parents[0]
    is_python, gaps = brief.language == "python", open_gaps(parent.genome, 0, parent.genome, brief)
    lines = parent.genome.split("\n")
    row = rng.choices(list(gaps), [max(map(_weight, found)) for found in gaps.values()])[0]
    count = rng.randint(1, _MOST_LINES)
    inserting = is_python and rng.random() < _INSERT_SHARE and _is_statement(lines[row])

    if inserting:  # after the line, with the openings of lines like it
        at, removed = row + 1, 0
        models = [other for other in gaps if other <= row and _indent(lines[other]) == _indent(lines[row])]
        models = [other for other in models if _is_statement(lines[other])]
        rows = sorted(rng.choices(models, k=count))
    else:
        rows = [row]
        while len(rows) < count and rows[-1] + 1 in gaps:
            rows.append(rows[-1] + 1)
        at, removed = row, len(rows)

    form: Form = []
    old = ""
    for line, found in ((lines[row], gaps[row]) for row in rows):
        opening, slot, rest = filling(line, found, brief, rng)
        form += [opening, slot, rest]
        old += f"{line}\n"[len(opening) : -len(rest)]

    request = Request(
        "".join(f"{line}\n" for line in lines[:at]),
        preamble(brief, brief.instruction),
        form=tuple(form),
        bias=tuple((digit, _OLD_DIGIT_BIAS) for digit in sorted(set(re.findall("[0-9]", old)))),
        max_tokens=sum(30 + len(lines[row]) for row in rows),
    )
    reply = yield request
    new = [line.rstrip() for line in reply.text.split("\n")[:-1][:_MOST_LINES]]
    if inserting:
        new = [line for line in dict.fromkeys(new) if line not in lines]
    children = [
        "\n".join([*lines[:at], *new[:kept], *lines[at + min(kept, removed) :]])
        for kept in range(len(new), 0, -1)
    ]
    unchanged = _unspaced(parent.genome)
    children = [child for child in children if _unspaced(child) != unchanged]
    if not children:
        raise unparsed("the reply has no new, whole line")
    return [child for child in children if not is_python or parse(child)] or children[:1]


def open_gaps(genome: str, start: int, text: str, brief: Brief) -> dict[int, list[Gap]]:
    """The gaps that may be edited, by line, in a text that stands at `start` in the genome."""
    gaps = {"python": python_gaps, "text": text_gaps}.get(brief.language, code_gaps)(text)
    starts = list(itertools.accumulate((len(line) + 1 for line in text.split("\n")), initial=start))
    gaps = {row: gaps[row] for row in gaps if is_open(genome, starts[row], starts[row + 1] - 1)}
    if not gaps:
        raise unparsed("there is no line to edit")
    return gaps


def filling(line: str, gaps: Sequence[Gap], brief: Brief, rng: Random) -> tuple[str, Slot, str]:
    """The line and its end, with one of its gaps open to anything but what is there."""
    gap = rng.choices(gaps, [_weight(gap) for gap in gaps])[0]
    old = re.escape(value := line[gap.start : gap.end])
    kind = next((kind for kind in _KINDS if re.fullmatch(kind, value)), None)
    if brief.language == "text":
        pattern = rf"{_WORDS}(?<!\A{old})"
    elif kind and rng.random() < _SAME_KIND_SHARE:
        pattern = rf"(?:{kind})(?<!\A{old})"
    else:
        pattern = f"(?!{old}(?!{_GOES_ON})){_ITEM if line.startswith(',', gap.end) else _CODE}"
    return line[: gap.start], Slot(pattern), line[gap.end :] + "\n"


def _weight(gap: Gap) -> int:
    return _LITERAL_WEIGHT if gap.holds_a_literal else 1


def _unspaced(text: str) -> str:
    """The text without its spaces, except for those in strings."""
    return re.sub(r"""("[^"\n]*"|'[^'\n]*')| """, r"\1", text)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_statement(line: str) -> bool:
    """Whether the line stands alone, so that another may follow it."""
    return not line.lstrip().startswith("return") and parse(line.strip()) is not None
