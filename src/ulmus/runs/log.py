"""The log: one append-only SQLite file that holds all that a run has paid for."""

import contextlib
import io
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import Stopped, UlmusError, UsageError
from ulmus.core.model import Reply, Request
from ulmus.core.orders import Ruling
from ulmus.core.records import Evaluation, Individual, Progress, Spend, Tally
from ulmus.core.seeding import digest
from ulmus.runs.location import Location
from ulmus.runs.rows import as_json, evaluation_of, individual_of, packed, request_of, ruling_of

T = TypeVar("T")

FILENAME = "run.sqlite"
FORMAT = 1
_APPLICATION = int.from_bytes(b"Ulms")

_COUNTS = (*(field.name for field in fields(Tally)), "unpriced")

# Each individual carries the run's totals, and says whether it entered the archive. So a summary reads
# one row and the entrants. Tallies and snapshots only save time: both follow from the other tables.
_SCHEMA = f"""
BEGIN;
CREATE TABLE headers (body TEXT NOT NULL);
CREATE TABLE replies (
    key TEXT PRIMARY KEY, job INTEGER, operator TEXT, model TEXT, request BLOB, body TEXT NOT NULL
);
CREATE TABLE evaluations (key TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE individuals (
    id INTEGER PRIMARY KEY, genome_key TEXT NOT NULL, entered INTEGER NOT NULL,
    evaluated INTEGER, valid INTEGER, niches INTEGER, qd_score REAL, best REAL,
    best_id INTEGER, seconds REAL, tokens INTEGER, dollars REAL, body TEXT NOT NULL
);
CREATE TABLE tallies (operator, model, {", ".join(_COUNTS)}, PRIMARY KEY (operator, model)) WITHOUT ROWID;
CREATE TABLE snapshots (count INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE fitted (name TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE orders (name TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE INDEX jobs ON replies (job);
CREATE INDEX genomes ON individuals (genome_key);
CREATE INDEX entrants ON individuals (id) WHERE entered;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TOTALS = "evaluated, valid, niches, qd_score, best"
_TALLY = (
    f"INSERT INTO tallies VALUES (?, ?{', ?' * len(_COUNTS)}) ON CONFLICT (operator, model) DO UPDATE SET "
    + ", ".join(f"{count} = {count} + excluded.{count}" for count in _COUNTS)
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


class NotStarted(UsageError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"The run in {folder} has not started yet.")


def has_log(folder: Path) -> bool:
    return (folder / FILENAME).is_file()


def request_key(model: str, request: Request) -> str:
    """A request holds its job's seed, so siblings never share a reply.

    Fields at their defaults are left out, so that a later field does not lose the replies of stored runs.
    """
    given = {name: value for name, value in vars(request).items() if value != _USUAL[name]}
    return digest(model, as_json(dict(sorted(given.items()))))


@dataclass(frozen=True)
class Call:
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
    best: int | None  # the id of the archive's best
    spend: Spend


@dataclass(frozen=True)
class Success:
    """The call that made an individual which entered the archive."""

    id: int
    gain: float  # of the QD score
    request: Request
    reply: Reply


class Log:
    """Any thread may call any method. What a method adds is on disk when it returns, but for individuals.

    Those follow from the replies and evaluations, so they wait for the next write, or for `flush`.
    """

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.location: Path | Location = folder  # a writer's follows the folder if that is renamed
        self._write = write
        self._lock = threading.RLock()
        self._closed = self._writing = False
        self._waiting: list[Entry] = []
        path = folder / FILENAME
        if not write and not has_log(folder):
            raise UsageError(f"{folder} is not a run: it has no {FILENAME}. Give the --out folder of a run.")
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
        self._db = self._guarded(lambda: sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False))
        try:
            self._guarded(self._prepare)
            self.location = Location(folder) if write else folder
        except BaseException:
            self._db.close()
            raise

    @property
    def folder(self) -> Path:
        return Path(self.location)

    def _prepare(self) -> None:
        [(application, version, tables)] = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION:
            raise UsageError(f"{self.folder} is not a run: another program wrote its {FILENAME}.")
        if version > FORMAT:
            raise UsageError(
                f"{self.folder} is from a newer Ulmus (format {version}; this one reads {FORMAT}). "
                "Upgrade Ulmus to open it."
            )
        if self._write:
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not tables:
                self._db.executescript(_SCHEMA)
        elif not tables:
            raise NotStarted(self.folder)
        else:
            self._db.execute("PRAGMA query_only = ON")

    def close(self) -> None:
        with self._lock:
            if isinstance(self.location, Location) and not self._closed:
                with contextlib.suppress(UlmusError):  # a resume makes them again
                    self.flush()
                # Back to one plain file, which opens on read-only media too. A reader may prevent that.
                with contextlib.suppress(sqlite3.Error, UlmusError):
                    if self.location.has_moved:  # SQLite would look for its other files at the old place
                        self._db.close()
                        self._db = sqlite3.connect(self.folder / FILENAME, check_same_thread=False)
                    self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")
                self.location.close()
            self._db.close()
            self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def together(self, *writes: Callable[[], object]) -> None:
        """What they add goes to the disk at once, all or none."""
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
                    counts = 1, child.ok, entry.entered, entry.best == child.id, 0, 0, 0, 0, 0.0, 0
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
        """The latest header is in force. Seeds land together with the header that fixes the run."""
        inserts = (partial(self._insert, seed) for seed in seeds)
        self.together(self._statement("INSERT INTO headers VALUES (?)", header), *inserts)

    def header(self) -> str | None:
        rows = self._select("SELECT body FROM headers ORDER BY rowid DESC LIMIT 1")
        return rows[0][0] if rows else None

    def add_replies(self, calls: Sequence[Call], replies: Sequence[Reply]) -> None:
        """All of a batch, or none of it."""
        writes = []
        for call, reply in zip(calls, replies, strict=True):
            request = packed(call.request)
            row = call.key, call.job, call.operator, call.model, request, as_json(reply)
            spend = reply.prompt_tokens, reply.cached_tokens, reply.tokens, reply.dollars or 0.0
            writes += [
                self._statement("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)", *row),
                self._statement(
                    _TALLY, call.operator, call.model, 0, 0, 0, 0, 1, *spend, reply.dollars is None
                ),
            ]
        self.together(*writes)

    def reply(self, key: str) -> Reply | None:
        rows = self._select("SELECT body FROM replies WHERE key = ?", key)
        return Reply(**json.loads(rows[0][0])) if rows else None

    def replies(self, calls: Sequence[Call]) -> list[Reply] | None:
        """Those of a batch, if it has been answered."""
        replies = [reply for call in calls if (reply := self.reply(call.key))]
        return replies if len(replies) == len(calls) else None

    def calls(self, job: int, operator: str) -> list[tuple[Call, Reply]]:
        query = "SELECT model, request, body FROM replies WHERE job = ? AND operator = ? ORDER BY rowid"
        return [
            (Call(job, operator, model, request_of(request)), Reply(**json.loads(reply)))
            for model, request, reply in self._select(query, job, operator)
        ]

    def unasked(self) -> int:
        """The first id from which no job has a reply."""
        return int(self._select("SELECT coalesce(max(job) + 1, 0) FROM replies")[0][0])

    def add_ruling(self, ruling: Ruling) -> None:
        body = as_json({**vars(ruling), "order": ruling.order.model_dump()})
        self.together(self._statement("INSERT OR IGNORE INTO orders VALUES (?, ?)", ruling.name, body))

    def rulings(self, start: int = 0) -> list[Ruling]:
        """In the order in which they were taken, without the first `start`."""
        rows = self._select("SELECT body FROM orders WHERE rowid > ? ORDER BY rowid", start)
        return [ruling_of(json.loads(body)) for [body] in rows]

    def successes(self, model: str, stop: int, count: int) -> list[Success]:
        """That model's latest before individual `stop`, the newest first."""
        self.flush()
        return [
            Success(id, gain, request_of(request), Reply(**json.loads(reply)))
            for id, gain, request, reply in self._select(_SUCCESSES, stop, model, count)
        ]

    def tallies(self) -> dict[tuple[str, str | None], Tally]:
        """By operator and model."""
        rows = self._select(f"SELECT operator, model, {', '.join(_COUNTS)} FROM tallies ORDER BY 1, 2")
        return {(operator, model or None): _tally(*counts) for operator, model, *counts in rows}

    def total(self, *, priced: bool = False) -> Tally:
        """With `priced`, calls of no known price count as free."""
        sums = ", ".join(f"coalesce(sum({count}), 0)" for count in _COUNTS)
        *counts, unpriced = self._select(f"SELECT {sums} FROM tallies")[0]
        return _tally(*counts, unpriced and not priced)

    def spend(self, id: int) -> Spend:
        """As it stood when this individual was committed."""
        rows = self._select("SELECT seconds, tokens, dollars FROM individuals WHERE id = ?", id)
        return Spend(*rows[0]) if rows else Spend()

    def add_snapshot(self, count: int, snapshot: Any) -> None:
        self.together(self._statement("INSERT INTO snapshots VALUES (?, ?)", count, as_json(snapshot)))

    def snapshot(self, count: int) -> tuple[int, Any] | None:
        """The latest one that was taken after at most `count` individuals, and after how many."""
        rows = self._select("SELECT * FROM snapshots WHERE count <= ? ORDER BY count DESC LIMIT 1", count)
        return (rows[0][0], json.loads(rows[0][1])) if rows else None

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

    def add_evaluation(self, key: str, evaluation: Evaluation) -> None:
        self.together(self._statement("INSERT INTO evaluations VALUES (?, ?)", key, as_json(evaluation)))

    def evaluation(self, key: str) -> Evaluation | None:
        rows = self._select("SELECT body FROM evaluations WHERE key = ?", key)
        return evaluation_of(json.loads(rows[0][0])) if rows else None

    def add_individual(self, entry: Entry) -> None:
        """Until it is flushed, only `original` sees it."""
        with self._lock:
            self._waiting.append(entry)
        if len(self._waiting) >= _PAGE:
            self.flush()

    def __len__(self) -> int:
        return int(self._select("SELECT coalesce(max(id) + 1, 0) FROM individuals")[0][0])

    def individual(self, id: int) -> Individual:
        return _individual(self._select("SELECT body FROM individuals WHERE id = ?", id)[0][0])

    def find(self, id: int) -> Individual | None:
        return self.individual(id) if 0 <= id < len(self) else None

    def individuals(self, stop: int, *, start: int = 0, entrants: bool = False) -> Iterator[Individual]:
        """Those with ids below `stop`, in order; with `entrants`, only those that entered the archive."""
        query = (
            f"SELECT id, body FROM individuals WHERE id > ? AND id < ? {'AND entered' * entrants} ORDER BY id"
        )
        last = start - 1
        while rows := self._select(f"{query} LIMIT {_PAGE}", last, stop):
            yield from (_individual(body) for _, body in rows)
            last = rows[-1][0]

    def best(self, id: int | None = None) -> Individual | None:
        """After this individual, or else the last."""
        rows = self._select(
            "SELECT best_id FROM individuals WHERE id = ?", len(self) - 1 if id is None else id
        )
        return self.individual(rows[0][0]) if rows else None

    def original(self, genome: str) -> int | None:
        """The id of the first individual with this genome."""
        query = "SELECT id FROM individuals WHERE genome_key = ? ORDER BY id LIMIT 1"
        with self._lock:
            waiting = (entry.individual.id for entry in self._waiting if entry.individual.genome == genome)
            rows = self._select(query, digest(genome))
            return rows[0][0] if rows else next(waiting, None)

    def progress(self, id: int) -> Progress:
        """The totals as they stood after this individual."""
        rows = self._select(f"SELECT {_TOTALS} FROM individuals WHERE id = ?", id)
        return Progress(*rows[0]) if rows else Progress()

    def _insert(self, entry: Entry) -> bool:
        """It is there already if Ctrl-C came just after a commit."""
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
        query = f"INSERT OR IGNORE INTO individuals VALUES (?{', ?' * (len(row) - 1)})"
        return bool(self._db.execute(query, row).rowcount)

    def _statement(self, query: str, *parameters: object) -> Callable[[], object]:
        return partial(self._db.execute, query, parameters)

    def _select(self, query: str, *parameters: object) -> Sequence[Any]:
        return self._guarded(lambda: self._db.execute(query, parameters).fetchall())

    def _guarded(self, work: Callable[[], T]) -> T:
        """Not a context manager: Ctrl-C can land between its halves, and leave the lock held."""
        with self._lock:
            if self._closed:
                raise Stopped("The run is closed.")
            try:
                return work()
            except sqlite3.DatabaseError as error:
                raise self._explain(error) from None

    def _explain(self, error: sqlite3.DatabaseError) -> UlmusError:
        path = self.folder / FILENAME
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return UsageError(f"{self.folder} is not a run: its {FILENAME} is not a database.")
        if code == sqlite3.SQLITE_CORRUPT:
            return UlmusError(f"{path} is damaged. Copy it again, with any -wal file that lay beside it.")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return UlmusError(
                f"Cannot write {path}: the disk is full or failing ({error}). Finished work is safe. "
                "Free some space, then run the same command to carry on."
            )
        return UlmusError(f"Cannot use {path}: {error}. Check the folder's permissions and free space.")


def _tally(*counts: Any) -> Tally:
    *values, unpriced = counts
    tally = Tally(*values)
    return replace(tally, dollars=None if unpriced else float(tally.dollars or 0))


def _individual(body: str) -> Individual:
    return individual_of(json.loads(body))
