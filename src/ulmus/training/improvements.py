"""A run as a source of diffs: each child that is fitter than its parent."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from ulmus.edits.commits import IMPROVE, hunks_between, patch
from ulmus.run.header import read_header
from ulmus.run.log import Log
from ulmus.training import languages
from ulmus.training.diffs import TEST, TRAIN, Row, Seen, Skip
from ulmus.training.history import Filters, fault


class _Header(BaseModel):
    """What a data set needs of the header of a run of MAP-Elites."""

    filename: str = "program.py"
    language: str = Field(validation_alias=AliasPath("identity", "language"))
    minimize: bool = Field(validation_alias=AliasPath("identity", "minimize"))


def improvements(
    folder: Path, name: str, held_out: float, filters: Filters, seen: Seen
) -> Iterator[Row | Skip]:
    """Give a row for each file that a fitter child changed. The last share `held_out` is the test split."""
    with Log(folder) as log:
        header, count = read_header(_Header, log), len(log)
        sign = -1 if header.minimize else 1
        first_held_out = count - held_out * log.progress(count - 1).evaluated
        for child in (one for one in log.individuals(count) if one.parents):
            parent = log.individual(child.parents[0])
            if (
                child.fitness is None
                or parent.fitness is None
                or sign * (child.fitness - parent.fitness) <= 0
            ):
                yield Skip.WORSE
                continue
            for file, after in child.files.items():
                before, path = parent.files.get(file, ""), file or header.filename
                old, new = (text.encode(errors="surrogatepass") for text in (before, after))
                if before == after:
                    continue
                if max(len(old), len(new)) > filters.max_size:
                    yield Skip.LARGE
                elif reason := fault(old) or fault(new):
                    yield reason
                elif not seen.is_new(old, new):
                    yield Skip.DUPLICATE
                else:
                    language = languages.POPULAR.get(languages.ending(path), header.language)
                    about = name, str(child.id), "run", path, language, "", child.instruction or IMPROVE
                    split = TEST if child.id >= first_held_out else TRAIN
                    diff = patch(path, hunks_between(before, after, filters.context))
                    yield Row(*about, before, after, diff, split)
