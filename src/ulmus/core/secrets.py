"""Masking secrets in text that is about to be logged, shown or sent to a model.

A process has one set of known secrets, which only grows: those of its environment, as that is now or was
at any earlier call, and those given to `add`. What has a secret's shape is masked without being known.
"""

import html
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from operator import eq
from typing import Any, TextIO, TypeVar
from urllib.parse import quote, quote_plus, unquote

from ulmus.core import secret_shapes as shapes
from ulmus.core.records import Evaluation

E = TypeVar("E", bound=Evaluation)

MASK = "[hidden]"
_SHORTEST = 6  # characters in a secret
_END = 10  # characters by which the start or the end of a secret is found, in text that was cut
_UNMISTAKABLE = 16  # characters, from which a secret cannot stand in a program by chance
_NUMBERS = {int, float, bool, type(None)}


class _Known:
    """The known secrets, for any thread. Readers take no lock, since the tuples are replaced whole."""

    def __init__(self) -> None:
        self.forms: tuple[str, ...] = ()  # each secret, as it is and as it may be escaped
        self.cuttable: tuple[str, ...] = ()  # the forms of which a part is no ordinary text
        self.unmistakable: tuple[str, ...] = ()
        self._environment: dict[Any, Any] = {}
        self._lock = threading.RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def add(self, values: Iterable[str], *, sure: bool) -> None:
        values = [value for value in map(str.strip, values) if shapes.can_be_masked(value)]
        values += [
            line for value in values if "\n" in value for line in value.split() if shapes.looks_random(line)
        ]
        forms = {form for value in values for form in _escaped(value)}
        cuttable = {form for value in filter(_is_one_token, values) for form in _escaped(value)}
        long = {one for one in values if len(one) >= _UNMISTAKABLE and (sure or _is_one_token(one))}
        with self._lock:
            self.forms = tuple({*self.forms, *forms})
            self.cuttable = tuple({*self.cuttable, *cuttable})
            self.unmistakable = tuple({*self.unmistakable, *long})

    def refresh(self) -> None:
        raw = getattr(os.environ, "_data", os.environ)  # to compare it so takes a hundredth of the time
        if raw != self._environment:
            seen = dict(raw)
            self.add(among(os.environ.copy()), sure=True)
            self._environment = seen


def add(values: Iterable[str], *, sure: bool = True) -> None:
    """Mask these from now on. Values that are not `sure` to be secrets may still stand in a seed."""
    _known.add(values, sure=sure)


def known() -> tuple[str, ...]:
    """The known secrets, for another process of the run to `add`."""
    return _known.forms


def add_variables(names: Iterable[str]) -> None:
    """Mask the values of these variables, whatever their names, but for paths and plain numbers."""
    values = (os.environ.get(name, "").strip() for name in names)
    long = (value for value in values if len(value) >= 8 and not re.fullmatch(r"[\d.,e+-]{,15}", value))
    add((value for value in long if not shapes.is_path(value)), sure=False)


def among(variables: Mapping[str, str]) -> list[str]:
    """The secrets in environment variables: values with a secret's name, and passwords in any value."""
    found = []
    for name, value in variables.items():
        if shapes.is_secret_variable(name, value := value.strip()):
            found.append(value)
        found += inside(value)
    return found


def inside(text: str, *, is_code: bool = False) -> list[str]:
    """The secrets that stand in one of the user's own files or settings."""
    passwords = [text[start:end] for start, end in shapes.url_passwords_in(text)]
    passwords = [one for one in passwords if shapes.is_secret_variable("password", one) and "{" not in one]
    spans = *shapes.keys_in(text), *shapes.named_in(text, in_a_file=True, quoted=is_code)
    return [*passwords, *map(unquote, passwords), *(text[start:end] for start, end in spans)]


def masked(text: str, *, by_shape: bool = True) -> str:
    """The text with `MASK` in place of each secret. Without `by_shape`, only the known ones are masked."""
    if len(text) < _SHORTEST:
        return text
    spans = list(_known_in(text))
    if by_shape and len(text) > _END:
        spans += (*shapes.keys_in(text), *shapes.url_passwords_in(text), *shapes.named_in(text))
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            parts += text[done:start], MASK
        done = max(done, end)
    return "".join([*parts, text[done:]]) if spans else text


def masked_evaluation(evaluation: E) -> E:
    """Mask every text in an evaluation. Its numbers, and an individual's genome, stay as they are."""
    given = evaluation.feedback, evaluation.measures, evaluation.data, evaluation.unverified
    try:
        feedback, measures, data, unverified = safe = tuple(map(masked_json, given))
    except RecursionError:  # data that is too deep to look through is not kept
        return masked_evaluation(replace(evaluation, data=MASK))
    if safe == given:
        return evaluation
    return replace(evaluation, feedback=feedback, measures=measures, data=data, unverified=unverified)


def holds_a_key(text: str) -> bool:
    """Whether a text that cannot be masked, such as a seed, holds a key. This takes stronger signs."""
    _known.refresh()
    if any(map(text.__contains__, _known.unmistakable)):
        return True
    if any(shapes.keys_in(text)) or any(shapes.named_in(text, quoted=True)):
        return True
    return any(shapes.looks_random(text[start:end]) for start, end in shapes.url_passwords_in(text))


def hidden(text: str, secrets: Iterable[str]) -> str:
    """Replace these secrets in code, if they are long, by a word that is valid anywhere."""
    for secret in secrets:
        text = text.replace(secret, "hidden") if len(secret) >= _UNMISTAKABLE else text
    return text


class MaskedStream:
    """A text stream that masks what is written to it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(masked(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def masked_json(value: Any) -> Any:
    """Mask every text in a JSON value, and leave every number as it is."""
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, list | tuple):
        return value if _NUMBERS.issuperset(map(type, value)) else [masked_json(one) for one in value]
    if isinstance(value, Mapping):
        return {_masked_name(name): _masked_entry(name, one) for name, one in value.items()}
    return value


def _masked_name(name: Any) -> Any:
    """Mask a mapping's key unless it is a plain word, since the map finds a measure by its name."""
    is_word = not isinstance(name, str) or (len(name) < 20 and name.replace("_", "").isalpha())
    return name if is_word else masked(name)


def _masked_entry(name: Any, value: Any) -> Any:
    is_token = isinstance(value, str) and len(value) < 1000 and " " not in value
    return MASK if is_token and shapes.is_secret_setting(str(name), value) else masked_json(value)


def _known_in(text: str) -> Iterator[shapes.Span]:
    """Where known secrets stand in a text. It may have been cut, so a secret's start or end counts too."""
    _known.refresh()
    for form in filter(text.__contains__, _known.forms):
        yield from (match.span() for match in re.finditer(re.escape(form), text))
    for form in _known.cuttable:
        for at in _places(form[:_END], text):
            yield at, at + _shared(form, text[at : at + len(form)])
        for at in _places(form[-_END:], text):
            end = at + _END
            yield end - _shared(form[::-1], text[max(0, end - len(form)) : end][::-1]), end


def _shared(one: str, other: str) -> int:
    """How many characters the two have in common at their start."""
    return sum(takewhile(bool, map(eq, one, other)))


def _places(part: str, text: str) -> list[int]:
    return [match.start() for match in re.finditer(re.escape(part), text)] if part in text else []


def _is_one_token(value: str) -> bool:
    return len(value) > _END and not re.search(r"\s|://", value) and shapes.looks_random(value)


def _escaped(value: str) -> set[str]:
    """A value as it stands in a URL, in JSON once or twice, in Python's `repr` and in HTML."""
    raw, in_json = value.encode(errors="replace"), json.dumps(value)[1:-1]
    in_urls = quote(raw), quote(raw, safe=""), quote_plus(raw)
    in_code = in_json, in_json.replace("/", "\\/"), json.dumps(in_json)[1:-1], repr(value)[1:-1]
    return {value, *in_urls, *in_code, repr(raw)[2:-1], html.escape(value)}


_known = _Known()
_known.refresh()  # a task may take a key out of the environment as it reads it
