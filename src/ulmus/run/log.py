"""The log: one append-only SQLite file that holds all that a run has paid for."""

import contextlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from ulmus.core.commands import LoggedCommand
from ulmus.core.confirmation import Confirmation
from ulmus.core.errors import UlmusError
from ulmus.core.file_use import Input
from ulmus.core.model import Cost, Reply, Request, Role
from ulmus.core.records import Evaluation, Individual, Progress, Spend, Tally
from ulmus.core.seeding import digest
from ulmus.run import outlines, rows
from ulmus.run.database import COUNTS, FILENAME, Database
from ulmus.run.outlines import Bill, Outline
from ulmus.run.rows import as_json

T = TypeVar("T")

_CONFIRMED = "FROM confirmations WHERE individual <= ?1 ORDER BY individual DESC LIMIT 1"
_PROGRESS = f"""
SELECT evaluated, valid, niches, qd_score, coalesce((SELECT fitness {_CONFIRMED}), best)
FROM individuals WHERE id = ?1
"""
_TALLY = (
    f"INSERT INTO tallies VALUES (?, ?{', ?' * len(COUNTS)}) ON CONFLICT (operator, model) DO UPDATE SET "
    + ", ".join(f"{count} = {count} + excluded.{count}" for count in COUNTS)
)
_SUCCESSES = """
SELECT one.id, one.qd_score - last.qd_score, request, replies.body
FROM individuals AS one CROSS JOIN individuals AS last CROSS JOIN replies
WHERE one.entered AND one.id < ? AND last.id = one.id - 1
    AND job = one.id AND model = ? AND operator = json_extract(one.body, '$.operator')
ORDER BY one.id DESC LIMIT ?
"""
_USUAL = {field.name: field.default for field in fields(Request)}
_PAGE = 500


def request_key(model: str, request: Request) -> str:
    """The key of a request in the log. A request holds its job's seed, so siblings never share a reply.

    Fields at their defaults are left out, so that a later field does not lose the replies of stored runs.
    """
    given = {name: value for name, value in vars(request).items() if value != _USUAL[name]}
    return digest(model, as_json(dict(sorted(given.items()))))


@dataclass(frozen=True)
class Call:
    """A request to a model for one job. `operator` is the purpose under which it is counted."""

    job: int
    operator: str
    model: str
    request: Request

    @cached_property
    def key(self) -> str:
        return request_key(self.model, self.request)


@dataclass(frozen=True)
class Entry:
    """An individual as it was committed."""

    individual: Individual
    entered: bool
    progress: Progress
    best: int | None  # the id of the best so far
    spend: Spend
    confirmation: Confirmation | None = None  # if it has changed
    displaced: Sequence[int] = ()  # the ids of the members that left the archive when it came


@dataclass(frozen=True)
class Success:
    """The call that made an individual which entered the archive."""

    id: int
    gain: float  # of the QD score
    request: Request
    reply: Reply


class Log(Database):
    """Reads and writes a run's records, from any thread. An addition is on disk when its method returns.

    Individuals are the exception. They follow from the replies and evaluations, so they wait for the next
    write, or for `flush`.
    """

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        super().__init__(folder, write=write)
        self._writing = False
        self._waiting: list[Entry] = []

    def close(self) -> None:
        with self._lock:
            with contextlib.suppress(UlmusError):  # a resume makes them again
                self.flush()
            super().close()

    def together(self, *writes: Callable[[], object]) -> None:
        """Do the writes in one transaction, so that all of them reach the disk or none."""
        self._guarded(partial(self._transact, writes))

    def _transact(self, writes: Sequence[Callable[[], object]]) -> None:
        if self._writing:
            for write in writes:
                write()
            return
        try:
            self._writing = True
            with self._db:
                for entry in self._waiting:
                    child = entry.individual
                    counts = 1, child.is_valid, entry.entered, entry.best == child.id, 0, 0, 0, 0, 0.0, 0
                    if self._insert(entry):
                        self._db.execute(_TALLY, (child.operator, child.model or "", *counts))
                self._transact(writes)
            self._waiting.clear()
        finally:
            self._writing = False

    def flush(self) -> None:
        if self._waiting:
            self.together()

    def add_header(self, header: str, seeds: Iterable[Entry] = ()) -> None:
        """Log a header, which replaces earlier ones, and any seeds in the same transaction."""
        inserts = (partial(self._insert, seed) for seed in seeds)
        self.together(self._statement("INSERT INTO headers VALUES (?)", header), *inserts)

    def header(self) -> str | None:
        found = self._select("SELECT body FROM headers ORDER BY rowid DESC LIMIT 1")
        return found[0][0] if found else None

    def add_replies(self, calls: Sequence[Call], replies: Sequence[Reply], sent: int | None = None) -> None:
        """Log a batch's replies, all or none. `sent` is the row of the unanswered try that they answer."""
        writes = [partial(self.remove_unanswered, sent)]
        for call, reply in zip(calls, replies, strict=True):
            row = call.key, call.job, call.operator, call.model, rows.packed(call.request), as_json(reply)
            writes.append(partial(self._add_paid, "OR IGNORE INTO replies", row, call, reply))
        self.together(*writes)

    def add_cut_off(self, call: Call, reply: Reply, limit: int, sent: int | None) -> None:
        """Log a reply that was lost to the token limit, and the limit that the model has from now on."""
        row = call.job, call.operator, call.model, call.request.max_tokens, limit, as_json(reply)
        self.together(
            partial(self.remove_unanswered, sent), partial(self._add_paid, "INTO cut_off", row, call, reply)
        )

    def _add_paid(self, into: str, row: Sequence[object], call: Call, reply: Reply) -> None:
        self._db.execute(f"INSERT {into} VALUES (?, ?, ?, ?, ?, ?)", row)
        spend = reply.prompt_tokens, reply.cached_tokens, reply.tokens, reply.dollars or 0.0
        self._db.execute(_TALLY, (call.operator, call.model, 0, 0, 0, 0, 1, *spend, reply.dollars is None))

    def raised_limits(self) -> Sequence[tuple[str, int, int]]:
        """Each model whose replies were cut off, the limit that was asked for, and the one that it got."""
        return self._select("SELECT model, asked, max(room) FROM cut_off GROUP BY model, asked")

    def forget_limits(self, model: str) -> None:
        """Forget a model's raised limits, which say nothing of what it needs under other settings."""
        self.together(self._statement("UPDATE cut_off SET room = 0 WHERE model = ?", model))

    def recent_replies(self, model: str) -> list[tuple[str, Reply]]:
        """A model's latest replies, cut-off ones too, each with its purpose and without its text."""
        query = (
            "SELECT operator, json_replace(body, '$.text', '', '$.values', json('[]')) FROM {} "
            "model = ? ORDER BY rowid DESC LIMIT 50"
        )
        return [
            found
            for table in ("replies WHERE", "cut_off WHERE room AND")
            for found in self._read(
                lambda purpose, body: (purpose, rows.reply(body)), query.format(table), model
            )
        ]

    def add_unanswered(self, call: Call, most: Cost) -> int:
        """Log a try that is about to be sent, with the most that it can cost. Gives its row."""
        query = "INSERT INTO unanswered VALUES (NULL, ?, ?, ?, ?, ?)"
        row, ids = (call.job, call.operator, call.model, most.tokens, most.dollars), []
        self.together(lambda: ids.append(self._db.execute(query, row).lastrowid or 0))
        return ids[0]

    def remove_unanswered(self, sent: int | None) -> None:
        if sent is not None:
            self.together(self._statement("DELETE FROM unanswered WHERE id = ?", sent))

    def unanswered(self) -> tuple[int, Cost]:
        """How many tries were sent and have no known bill, and the most that they can cost together."""
        count, tokens, dollars = self._select(
            "SELECT count(*), total(tokens), total(dollars) FROM unanswered"
        )[0]
        return count, Cost(round(tokens), dollars, count)

    def reply(self, key: str) -> Reply | None:
        return _first(self._read(rows.reply, "SELECT body FROM replies WHERE key = ?", key))

    def replies(self, calls: Sequence[Call]) -> list[Reply] | None:
        """The replies to a batch, or None unless all of them are logged."""
        replies = [reply for call in calls if (reply := self.reply(call.key))]
        return replies if len(replies) == len(calls) else None

    def calls(self, job: int, operator: str) -> list[tuple[Call, Reply]]:
        query = "SELECT model, request, body FROM replies WHERE job = ? AND operator = ? ORDER BY rowid"
        return self._read(
            lambda model, request, reply: (
                Call(job, operator, model, rows.request(request)),
                rows.reply(reply),
            ),
            query,
            job,
            operator,
        )

    def answered_from(self, start: int) -> list[tuple[int, str]]:
        """The job and the purpose of each reply for an id from `start` on."""
        return list(
            self._select("SELECT DISTINCT job, operator FROM replies WHERE job >= ? ORDER BY job", start)
        )

    def unasked(self) -> int:
        """The first id from which no job has a reply."""
        return int(self._select("SELECT coalesce(max(job) + 1, 0) FROM replies")[0][0])

    def add_command(self, logged_command: LoggedCommand) -> None:
        values = dict(vars(logged_command))
        body = as_json({"order": values.pop("command").model_dump(), **values})
        self.together(
            self._statement("INSERT OR IGNORE INTO orders VALUES (?, ?)", logged_command.name, body)
        )

    def logged_commands(self, start: int = 0) -> list[LoggedCommand]:
        """The commands in the order in which they were taken, without the first `start`."""
        return self._read(
            rows.logged_command, "SELECT body FROM orders WHERE rowid > ? ORDER BY rowid", start
        )

    def successes(self, model: str, stop: int, count: int) -> list[Success]:
        """A model's latest calls that made an elite before individual `stop`, the newest first."""
        self.flush()
        return self._read(_success, _SUCCESSES, stop, model, count)

    def tallies(self) -> dict[tuple[str, str | None], Tally]:
        """What the run's children cost and yielded, by operator and model."""
        found = self._select(f"SELECT operator, model, {', '.join(COUNTS)} FROM tallies ORDER BY 1, 2")
        return {(operator, model or None): _tally(*counts) for operator, model, *counts in found}

    def has_judged(self) -> bool:
        """Whether a scorer has called a model."""
        return bool(self.scorer_tallies())

    def scorer_tallies(self) -> list[Tally]:
        """The calls that scorers have made, for each role and model."""
        return [tally for (purpose, _), tally in self.tallies().items() if purpose in get_args(Role)]

    def total(self, *, priced: bool = False) -> Tally:
        """The sum of all tallies. With `priced`, calls of no known price count as free."""
        sums = ", ".join(f"coalesce(sum({count}), 0)" for count in COUNTS)
        *counts, unpriced = self._select(f"SELECT {sums} FROM tallies")[0]
        return _tally(*counts, unpriced and not priced)

    def spend(self, id: int) -> Spend:
        """What the run had used when this individual was committed."""
        found = self._select("SELECT seconds, tokens, dollars FROM individuals WHERE id = ?", id)
        return Spend(*found[0]) if found else Spend()

    def add_snapshot(self, count: int, snapshot: Any) -> None:
        self.together(self._statement("INSERT INTO snapshots VALUES (?, ?)", count, as_json(snapshot)))

    def snapshot(self, count: int) -> tuple[int, Any] | None:
        """The latest snapshot of at most `count` individuals, with the number that it holds."""
        query = "SELECT * FROM snapshots WHERE count <= ? ORDER BY count DESC LIMIT 1"
        return _first(self._read(lambda after, body: (after, json.loads(body)), query, count))

    def add_outcomes(self, count: int, body: str) -> None:
        """Log the sums of how the first `count` individuals did."""
        self.together(self._statement("INSERT INTO outcomes VALUES (?, ?)", count, body))

    def outcomes(self, count: int, decode: Callable[[str], T]) -> tuple[int, T] | None:
        """The latest sums over at most `count` individuals, with the number that they cover."""
        query = "SELECT * FROM outcomes WHERE count <= ? ORDER BY count DESC LIMIT 1"
        return _first(self._read(lambda after, body: (after, decode(body)), query, count))

    def fitted(self, name: str, fit: Callable[[], NDArray[np.float64]] | None = None) -> NDArray[np.float64]:
        """An array that is worked out once for a run, since other hardware might round it differently."""
        query = "SELECT body FROM fitted WHERE name = ?"
        if fit and not self._select(query, name):
            np.save(body := io.BytesIO(), fit(), allow_pickle=False)
            self.together(
                self._statement("INSERT OR IGNORE INTO fitted VALUES (?, ?)", name, body.getvalue())
            )
        try:
            return np.asarray(np.load(io.BytesIO(self._select(query, name)[0][0]), allow_pickle=False))
        except (IndexError, ValueError, EOFError):
            raise UlmusError(f"{self.folder / FILENAME} is damaged: its {name} cannot be read.") from None

    def add_picture(self, name: int | str, version: str, png: bytes) -> None:
        """Log a picture, whose name is the id of an individual or a text for that of the archive."""
        self.together(self._statement("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", name, version, png))

    def picture(self, name: int | str, most_bytes: int) -> bytes | None:
        query = "SELECT png FROM pictures WHERE name = ? AND typeof(png) = 'blob' AND length(png) <= ?"
        return _first(self._read(bytes, query, name, most_bytes))

    def picture_version(self, name: int | str) -> str | None:
        return _first(self._read(str, "SELECT version FROM pictures WHERE name = ?", name))

    def forget_pictures(self, but_version: str = "") -> None:
        """Delete the pictures of individuals. The query relies on SQLite sorting numbers before texts."""
        self.together(self._statement("DELETE FROM pictures WHERE name < '' AND version != ?", but_version))

    def pictures_version(self) -> str | None:
        """The version of `draw` that made the pictures of individuals, if there are any."""
        return _first(self._read(str, "SELECT version FROM pictures WHERE name < '' LIMIT 1"))

    def last_picture(self) -> int:
        """A number that changes when a picture is added."""
        return int(self._select("SELECT coalesce(max(rowid), 0) FROM pictures")[0][0])

    def copy_fitted(self, other: "Log") -> None:
        """Take every array that another run has fitted."""
        arrays = other._select("SELECT * FROM fitted")
        self.together(
            *(self._statement("INSERT OR IGNORE INTO fitted VALUES (?, ?)", *row) for row in arrays)
        )

    def add_evaluation(self, key: str, evaluation: Evaluation) -> None:
        self.together(self._statement("INSERT INTO evaluations VALUES (?, ?)", key, as_json(evaluation)))

    def evaluation(self, key: str) -> Evaluation | None:
        return _first(self._read(rows.evaluation, "SELECT body FROM evaluations WHERE key = ?", key))

    def add_inputs(self, inputs: Iterable[Input]) -> None:
        self.together(*(self._statement("INSERT INTO inputs VALUES (?)", as_json(one)) for one in inputs))

    def inputs(self) -> list[Input]:
        """The files that the scorer was seen to use, the oldest first."""
        return self._read(rows.input_file, "SELECT body FROM inputs ORDER BY rowid")

    def forget_seed_scores(self) -> None:
        """Delete the scores and their input files, before the seeds are in. Failed tries are kept."""
        self.together(
            self._statement("DELETE FROM evaluations WHERE key NOT LIKE '% try %'"),
            self._statement("DELETE FROM inputs"),
        )

    def add_confirmation(self, id: int, confirmation: Confirmation) -> None:
        """Log a confirmation of the best, which holds from this individual until the next one."""
        row = id, confirmation.fitness, as_json(confirmation)
        self.together(self._statement("INSERT OR REPLACE INTO confirmations VALUES (?, ?, ?)", *row))

    def confirmation(self, id: int | None = None) -> Confirmation | None:
        """The confirmation after this individual, or the last. None if the best was not measured again."""
        query = f"SELECT body {_CONFIRMED}"
        return _first(self._read(rows.confirmation, query, len(self) - 1 if id is None else id))

    def last_confirmation_of(self, best: int) -> Confirmation | None:
        query = "SELECT body FROM confirmations WHERE json_extract(body, '$.best') = ?"
        return _first(self._read(rows.confirmation, f"{query} ORDER BY individual DESC LIMIT 1", best))

    def add_individual(self, entry: Entry) -> None:
        """Queue an individual for the next write. Until then, only `original` sees it."""
        with self._lock:
            self._waiting.append(entry)
        if len(self._waiting) >= _PAGE:
            self.flush()

    def __len__(self) -> int:
        return int(self._select("SELECT coalesce(max(id) + 1, 0) FROM individuals")[0][0])

    def individual(self, id: int) -> Individual:
        return self._read(rows.individual, "SELECT body FROM individuals WHERE id = ?", id)[0]

    def find(self, id: int) -> Individual | None:
        return self.individual(id) if 0 <= id < len(self) else None

    def individuals(self, stop: int, *, start: int = 0, entrants: bool = False) -> Iterator[Individual]:
        """The individuals with ids below `stop`, in order; with `entrants`, only those the archive took."""
        query = f"SELECT body FROM individuals WHERE id > ? AND id < ? {'AND entered' * entrants} ORDER BY id"
        last = start - 1
        while page := self._read(rows.individual, f"{query} LIMIT {_PAGE}", last, stop):
            yield from page
            last = page[-1].id

    def outlines(self, start: int, stop: int) -> list[Outline]:
        """The outlines of the individuals from `start` up to `stop`."""
        bills = {job: Bill(*sums) for job, *sums in self._select(outlines.OF_BILLS, start, stop)}
        return self._read(partial(outlines.outline, bills), outlines.OF_INDIVIDUALS, start, stop)

    def outline(self, id: int) -> Outline:
        return self.outlines(id, id + 1)[0]

    def bill(self, *, of_scorer: bool) -> Bill:
        """What all the scorer's calls cost, or all the others."""
        return Bill.of_all(self._read(Bill, outlines.OF_TALLIES, of_scorer))

    def dropped(self, id: int) -> set[int]:
        """The ids of those that the archive dropped when this individual came: its own, if it was refused."""
        query = (
            "SELECT member FROM displaced WHERE newcomer = ?1 "
            "UNION ALL SELECT id FROM individuals WHERE id = ?1 AND NOT entered"
        )
        return {found for (found,) in self._select(query, id)}

    def best(self, id: int | None = None) -> Individual | None:
        """The best after this individual, or the last. Where scores vary, it has its confirmed fitness."""
        id = len(self) - 1 if id is None else id
        if confirmed := self.confirmation(id):
            return replace(self.individual(confirmed.best), fitness=confirmed.fitness)
        found = self._select("SELECT best_id FROM individuals WHERE id = ?", id)
        return self.individual(found[0][0]) if found else None

    def original(self, genome: str) -> int | None:
        """The id of the first individual with this genome."""
        query = "SELECT id FROM individuals WHERE genome_key = ? ORDER BY id LIMIT 1"
        with self._lock:
            waiting = (entry.individual.id for entry in self._waiting if entry.individual.genome == genome)
            found = self._select(query, digest(genome))
            return found[0][0] if found else next(waiting, None)

    def progress(self, id: int) -> Progress:
        """The totals as they stood after this individual."""
        found = self._select(_PROGRESS, id)
        return Progress(*found[0]) if found else Progress()

    def _insert(self, entry: Entry) -> bool:
        """Insert an individual, and say whether it was new. It is not if Ctrl-C came just after a commit."""
        one, totals = entry.individual, vars(entry.progress).values()
        row = (
            one.id,
            digest(one.genome),
            entry.entered,
            *totals,
            entry.best,
            *vars(entry.spend).values(),
            as_json(one),
        )
        if entry.confirmation:
            self.add_confirmation(one.id, entry.confirmation)
        for member in entry.displaced:
            self._db.execute("INSERT OR IGNORE INTO displaced VALUES (?, ?)", (one.id, member))
        query = f"INSERT OR IGNORE INTO individuals VALUES (?{', ?' * (len(row) - 1)})"
        return bool(self._db.execute(query, row).rowcount)


def _tally(*counts: Any) -> Tally:
    *values, unpriced = counts
    tally = Tally(*values)
    return replace(tally, dollars=None if unpriced else float(tally.dollars or 0))


def _success(id: int, gain: float, request: bytes, reply: str) -> Success:
    return Success(id, gain, rows.request(request), rows.reply(reply))


def _first(found: Sequence[T]) -> T | None:
    return found[0] if found else None
