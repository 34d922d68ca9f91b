"""The exceptions: `CandidateError` for a bad candidate, which is recorded, and `UlmusError` for a run."""

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable, Iterator

from ulmus.core.records import Status
from ulmus.core.secrets import masked

Warn = Callable[[str], None]
Announce = Callable[[str], None]  # says what is being done

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class UlmusError(Exception):
    """The run cannot go on. The message names the cause and the remedy, and holds no secret."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(masked(arg) if isinstance(arg, str) else arg for arg in args))


class UsageError(UlmusError):
    """A wrong argument or setting."""


class Stopped(UlmusError):
    """Work was given up because the run is closing. It is never recorded."""


class Lost(UlmusError):
    """A worker, a node or a server went away with some work. That is tried again, and never recorded."""


class Spent(Stopped):
    """A try at a model call would pass a cap."""


class CandidateError(Exception):
    """One candidate failed. It is recorded with this message, and the run goes on."""

    status = Status.INVALID


def printable(text: str) -> str:
    """Escape control characters, so that a model's text cannot move the cursor or retitle the window."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def failed(reason: str, status: Status) -> CandidateError:
    """A `CandidateError` with a status other than `invalid`, which only Ulmus gives."""
    error = CandidateError(reason)
    error.status = status
    return error


CUT_OFF = "the reply was cut off at the limit on tokens (max_tokens)"


def unparsed(reason: str) -> CandidateError:
    return failed(reason, Status.UNPARSED)


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> UsageError:
    """The error for a name that is not among `known`, with the nearest one if there is one."""
    names = sorted(known)
    near = difflib.get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {near[0]!r}?" if near else ""
    return UsageError(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(names)}. {advice}".strip())


def seed_too_long(model: str, problem: str) -> UlmusError:
    return UlmusError(
        f"A seed is too long for {model}: {problem}. Shorten the seed, or use a model with a longer context."
    )


@contextlib.contextmanager
def needs_extra(need: str, extra: str) -> Iterator[None]:
    """Turn a failed import into the error that names the extra to install. `need` is what needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra(f"{error.name} is not installed: {need}", extra) from None


def missing_extra(need: str, extra: str) -> UlmusError:
    return UlmusError(
        f"{need} needs the extra {extra!r}. Install it from the source that Ulmus came from; "
        f'in a clone: pip install ".[{extra}]"'
    )
