"""Building a data set of diffs from repositories and runs."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from ulmus.core.errors import Announce, UsageError, Warn
from ulmus.core.machine import cores
from ulmus.core.secret_shapes import keys_in
from ulmus.core.seeding import digest
from ulmus.edits.commits import hunks_between, patch
from ulmus.run.database import FILENAME
from ulmus.run.output_files import replacing
from ulmus.training import licences
from ulmus.training.bugs import KINDS, make_bugs
from ulmus.training.catalogue import Catalogue
from ulmus.training.diffs import TEST, TRAIN, Row, Seen, Skip, Writer
from ulmus.training.history import PAGE, Filters, History, fault
from ulmus.training.repository import Repository

_ENOUGH_TO_HOLD_OUT = 10  # repositories
_WORKERS = 8  # more would only wait for the writer
_REMEDIES = {
    Skip.LICENCE: "--any-licence",
    Skip.STARS: "--min-stars",
    Skip.MESSAGE: "--min-message",
    Skip.LANGUAGE: "--language",
    Skip.LARGE: "--max-size",
    Skip.SHALLOW: "git fetch --unshallow",
}


@dataclass(frozen=True)
class Plan:
    filters: Filters = field(default_factory=Filters)
    metadata: Path | None = None
    min_stars: int = 101
    any_licence: bool = False
    bugs: int = 0  # to make from each repository
    split: str | None = None  # repository or commit
    held_out: float = 0.1
    seed: int = 0
    workers: int | None = None


@dataclass
class RowCounts:
    split: str
    rows: Counter[tuple[str, str]] = field(default_factory=Counter)  # by kind and split
    skipped: Counter[Skip] = field(default_factory=Counter)
    held_out: list[str] = field(default_factory=list)  # sources


@dataclass(frozen=True)
class _Source:
    name: str
    folder: Path
    repository: Repository | None = None  # or it is a run
    licence: str = ""


def build(folders: Sequence[Path], to: Path, plan: Plan, announce: Announce, warn: Warn) -> RowCounts:
    if to.suffix.lower() != ".parquet":
        raise UsageError(f"The data set is Parquet, so {to} should end in .parquet.")
    skipped: Counter[Skip] = Counter()
    sources = list(_admitted(_sources(folders), plan, skipped, warn))
    usual = "repository" if len(sources) >= _ENOUGH_TO_HOLD_OUT else "commit"
    totals = RowCounts(plan.split or usual, skipped=skipped)
    if sources and plan.held_out:
        totals.held_out = _hold_out(sources, totals.split, plan)
    with (
        replacing(to) as file,
        contextlib.closing(Writer(file)) as writer,
        contextlib.closing(Seen()) as seen,
    ):
        for source in sources:
            share = 1 if source.name in totals.held_out else plan.held_out * (totals.split == "commit")
            found = map(_unless_secret, _found(source, share, plan, seen, skipped))
            while page := list(itertools.islice(found, PAGE)):
                writer.write(rows := [row for row in page if isinstance(row, Row)])
                totals.rows.update((row.kind, row.split) for row in rows)
                skipped.update(reason for reason in page if isinstance(reason, Skip))
                announce(f"{source.name}: {totals.rows.total():,} rows so far")
        if not totals.rows:
            causes = (
                f"{reason}: {count:,}" + (f" (see {_REMEDIES[reason]})" if reason in _REMEDIES else "")
                for reason, count in (+skipped).most_common()
            )
            why = f"Left out: {'; '.join(causes)}" if +skipped else "The sources hold no change"
            raise UsageError(f"No row is left, so {to} is not written. {why}.")
    return totals


def _unless_secret(row: Row | Skip) -> Row | Skip:
    """Skip a row that holds a key, since a history keeps such mistakes and a model would learn them."""
    if isinstance(row, Skip):
        return row
    before = row.before if isinstance(row.before, str) else row.before.decode()
    return Skip.SECRET if any(any(keys_in(text)) for text in (row.message, before, row.diff)) else row


def _sources(folders: Sequence[Path]) -> Iterator[_Source]:
    """Name each source after its folder, and after as many folders above as tell it from the others."""
    for folder in folders:
        if not folder.is_dir():
            remedy = "Clone it first" if re.match(r"\w+:/|git@", str(folder)) else "Check the path"
            raise UsageError(f"{folder} is not a folder. {remedy}.")
    paths = {re.sub(r"/?\.git$", "", folder.resolve().as_posix()): folder for folder in folders}
    endings = {path: [path[slash.end() :] for slash in re.finditer("^|/", path)][::-1] for path in paths}
    uses = Counter(itertools.chain(*endings.values()))
    for path, folder in paths.items():
        name = next(ending for ending in endings[path] if uses[ending] == 1)
        name = name.encode(errors="replace").decode()
        yield _Source(name, folder, None if (folder / FILENAME).is_file() else Repository(folder))


def _admitted(
    sources: Iterator[_Source], plan: Plan, skipped: Counter[Skip], warn: Warn
) -> Iterator[_Source]:
    catalogue = Catalogue(plan.metadata) if plan.metadata else None
    for source in sources:
        if not source.repository:
            yield source
            continue
        if not source.repository.head:
            warn(f"{source.name} has no commits.")
            continue
        facts = catalogue.find(source.folder) if catalogue else None
        if catalogue and not facts:
            warn(f"{plan.metadata} does not name {source.name}, so its stars are not checked.")
        licence = (facts and facts.licence) or licences.of(source.repository)
        if not plan.any_licence and not licences.is_permissive(licence):
            skipped[Skip.LICENCE] += 1
            warn(f"{source.name} is left out: its licence is {licence or 'unknown'}. See --any-licence.")
        elif facts and facts.stars < plan.min_stars:
            skipped[Skip.STARS] += 1
        else:
            yield _Source(source.name, source.folder, source.repository, licence)


def _hold_out(sources: Sequence[_Source], split: str, plan: Plan) -> list[str]:
    """The sources that are wholly test. Those with a first commit in common are forks.

    By repository, forks stay together. By commit, only the first is trained on, since the others' older
    commits may be its newest.
    """
    families: list[tuple[set[str], list[str]]] = []
    for source in sources:
        roots, names = source.repository.roots() if source.repository else {source.name}, [source.name]
        for kin in [family for family in families if family[0] & roots]:
            families.remove(kin)
            roots, names = roots | kin[0], kin[1] + names
        families.append((roots, names))
    if split == "commit":
        order = [source.name for source in sources]
        return [name for _, names in families for name in sorted(names, key=order.index)[1:]]
    if len(families) < 2:
        raise UsageError("To hold a repository out takes two that are not forks. Give --split commit.")
    families.sort(key=lambda family: digest(plan.seed, min(family[0])))
    count = min(len(families) - 1, max(1, round(plan.held_out * len(families))))
    return [name for _, names in families[:count] for name in names]


def _found(
    source: _Source, share: float, plan: Plan, seen: Seen, skipped: Counter[Skip]
) -> Iterator[Row | Skip]:
    """Give a source's rows, of which the newest `share` are held out."""
    if not (repository := source.repository):
        from ulmus.training.improvements import improvements  # which takes a while to import

        yield from improvements(source.folder, source.name, share, plan.filters, seen)
        return
    with repository.blobs() as blobs:
        held_out = math.inf if share == 1 else share and round(share * repository.count())
        history = History(repository, blobs, source.name, source.licence, plan.filters, held_out)
        yield from itertools.chain.from_iterable(
            history.pages(seen, skipped, plan.workers or min(cores(), _WORKERS))
        )
        if not plan.bugs:
            return
        commit, split = (history.last_trained, TRAIN) if history.last_trained else (repository.head, TEST)
        files = {path: id for path, id in repository.files(commit).items() if path.endswith(".py")}
        contents = blobs.contents(files, plan.filters.max_size).items()
        texts = {path: content.decode() for path, content in contents if not fault(content)}
        for bug in make_bugs(list(texts), texts.__getitem__, plan.bugs, KINDS, Random(plan.seed)):
            about = source.name, commit, bug.kind, bug.path, "python", source.licence, bug.message
            diff = patch(bug.path, hunks_between(bug.before, bug.after, plan.filters.context))
            row = Row(*about, bug.before, bug.after, diff, split)
            yield row if seen.is_new(b"any bug", bug.after.encode()) else Skip.DUPLICATE
