"""A repository's commits as rows, through the paper's filters."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from ulmus.edits.commits import CONTEXT, patch
from ulmus.training import languages
from ulmus.training.diffs import TEST, TRAIN, Row, Seen, Skip
from ulmus.training.repository import Blobs, Change, Commit, Repository

PAGE = 400  # changes that a worker takes at once
_PAGE_BYTES = 40_000_000  # or fewer, if that many files of the largest size would be more

Page = list[Row | Skip]
_Wanted = tuple[Commit, Change, str, str]  # with its language and its split


@dataclass(frozen=True)
class Filters:
    languages: Mapping[str, str] | None = None  # by ending; with None, all of a commit has to be popular code
    min_message: int = 11  # characters
    max_size: int = 100_000  # bytes of a file
    context: int = CONTEXT  # lines around a change; with none, `git apply` needs --unidiff-zero


@dataclass
class History:
    """The newest `held_out` commits are the test split, so no training row holds a change of theirs."""

    repository: Repository
    blobs: Blobs
    name: str
    licence: str
    filters: Filters
    held_out: float
    last_trained: str | None = None  # the newest commit of the training split, once the pages are read

    def pages(self, seen: Seen, skipped: Counter[Skip], workers: int) -> Iterator[Page]:
        """In order, with a few in the making."""
        wanted = self._wanted(seen, skipped)
        size = min(PAGE, _PAGE_BYTES // self.filters.max_size)
        making: deque[Future[Page]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            while page := list(itertools.islice(wanted, size)):
                making.append(pool.submit(self._rows, page))
                while making and (len(making) > workers or making[0].done()):
                    yield making.popleft().result()
            while making:
                yield making.popleft().result()

    def _wanted(self, seen: Seen, skipped: Counter[Skip]) -> Iterator[_Wanted]:
        filters = self.filters
        known = filters.languages or languages.POPULAR
        for number, commit in enumerate(self.repository.commits()):
            split = TEST if number < self.held_out else TRAIN
            if split == TRAIN and not self.last_trained:
                self.last_trained = commit.id
            found = [known.get(languages.ending(one.path.decode(errors="replace"))) for one in commit.changes]
            if commit.parents > 1:
                skipped[Skip.MERGE] += 1
            elif commit.id in self.repository.boundary:  # every file would seem new
                skipped[Skip.SHALLOW] += 1
            elif len(commit.message) < filters.min_message:
                skipped[Skip.MESSAGE] += len(found)
            elif not filters.languages and not all(found):
                skipped[Skip.LANGUAGE] += len(found)
            else:
                for change, language in zip(commit.changes, found, strict=True):
                    if reason := _unwanted(change, seen) if language else Skip.LANGUAGE:
                        skipped[reason] += 1
                    else:
                        yield commit, change, language or "", split

    def _rows(self, wanted: Sequence[_Wanted]) -> Page:
        ids = dict.fromkeys(id for _, change, _, _ in wanted for id in (change.after, change.before) if id)
        sizes = self.blobs.sizes(ids)
        contents = self.blobs.read({id: size for id, size in sizes.items() if size <= self.filters.max_size})
        faults = {
            id: fault(contents[id]) if id in contents else Skip.LARGE if id in sizes else Skip.MISSING
            for id in ids
        }
        page: Page = []
        kept = []
        for one in wanted:
            commit, change, _, _ = one
            if reason := faults[change.after] or faults.get(change.before) or fault(change.path):
                page.append(reason)
            elif not change.before and not contents[change.after]:
                page.append(Skip.UNCHANGED)
            elif len(commit.message) > self.filters.max_size:
                page.append(Skip.LARGE)
            else:
                kept.append(one)
        all_hunks = self.blobs.hunks([change for _, change, _, _ in kept], self.filters.context)
        for (commit, change, language, split), hunks in zip(kept, all_hunks, strict=True):
            path = change.path.decode()
            texts = contents.get(change.before, b""), contents[change.after], patch(path, hunks.decode())
            page.append(
                Row(
                    self.name,
                    commit.id,
                    "commit",
                    path,
                    language,
                    self.licence,
                    commit.message,
                    *texts,
                    split,
                )
            )
        return page


def fault(content: bytes) -> Skip | None:
    """Why it is not text, if it is not."""
    try:
        content.isascii() or content.decode()
    except UnicodeDecodeError:
        return Skip.BINARY if b"\0" in content else Skip.ENCODING
    return Skip.BINARY if b"\0" in content else None


def _unwanted(change: Change, seen: Seen) -> Skip | None:
    if not change.regular:
        return Skip.SPECIAL
    if not change.after:
        return Skip.DELETED
    if change.before == change.after:
        return Skip.UNCHANGED
    return None if seen.is_new(change.before, change.after) else Skip.DUPLICATE
