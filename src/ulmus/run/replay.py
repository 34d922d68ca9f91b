"""What all replays share. A replay takes its individuals from another run's log, and scores them again.

It asks no model and runs no operator, so it does not depend on the prompts or the rules that made them.
"""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

from ulmus.core.errors import UlmusError, UsageError
from ulmus.models.spec import decisive
from ulmus.run.header import read_header
from ulmus.run.log import Log
from ulmus.run.result import Result
from ulmus.run.session import H
from ulmus.run.settings import PathLike, validate

L = TypeVar("L", bound=Log)


@dataclass(frozen=True)
class Original(Generic[H, L]):
    """The run that is replayed."""

    header: H
    log: L

    def header_of_replay(self, given: Mapping[str, Any], changeable: Collection[str], done: int) -> H:
        """The original's header, with the length `done`. Only the `changeable` settings may differ."""
        header, length = self.header, self.header.length_setting
        stored = {name: value for name, value in header.settings if name not in changeable}
        wanted = dict(validate(type(header.settings), {**stored, length: done, **given}))
        fixed = (given.keys() & stored.keys()) - {length}
        self.refuse([name for name in fixed if decisive(wanted[name]) != decisive(stored[name])])
        settings = wanted | stored | {length: min(done, wanted[length])}
        return header.with_settings(**settings).model_copy(
            update={"raised_from": None, "ended_by": None, "seconds": 0.0}
        )

    def refuse_other_run(
        self, log: L, changeable: Collection[str], genomes: Callable[[L], Iterable[str]]
    ) -> None:
        """Raise unless the run in `log` is the start of this replay, which would overwrite any other."""
        headers = self.header.read(log), self.header
        free = {*changeable, self.header.length_setting}
        ours, theirs = ((one.settings.model_dump(exclude=free), one.own) for one in headers)
        pairs = zip(genomes(log), chain(genomes(self.log), [None]), strict=False)
        if log.total().calls or ours != theirs or any(one != other for one, other in pairs):
            raise UsageError(f"{log.folder} holds another run than this replay. Give another --out.")

    def refuse(self, differing: Collection[str]) -> None:
        if names := ", ".join(sorted(differing)):
            raise UsageError(f"A replay takes its settings from {self.log.folder}. Leave out: {names}.")


@contextlib.contextmanager
def open_original(
    replay: PathLike | None, out: PathLike | None, header_kind: type[H], log_kind: type[L]
) -> Iterator[Original[H, L] | None]:
    """Open the run that `replay` names, if it names one."""
    if not replay:
        yield None
        return
    if out and Path(replay).resolve() == Path(out).resolve():
        raise UsageError("A replay needs a folder of its own. Give another --out.")
    with log_kind(Path(replay)) as log:
        yield Original(read_header(header_kind, log), log)


def as_replay_of(replay: PathLike | None, result: Result) -> Result:
    """Give the result, but raise if it is a replay that ended with another archive than its original."""
    if replay and (original := type(result)(Path(replay))).digest != result.digest:
        ours, theirs = (
            (one.progress.evaluated, one.summary().get("iteration")) for one in (result, original)
        )
        if ours == theirs:
            raise UlmusError(
                f"The archive differs from that of {replay}: the task or its scores are not the same."
            )
    return result
