"""Opening a run of `optimize`, new or resumed. Wrong settings leave no folder behind."""

import contextlib
import glob
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ulmus.core import bundle, secrets
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.seeding import digest
from ulmus.elites.header import PIPELINE, Header, Identity
from ulmus.models.spec import decisive
from ulmus.pipelines.examples import Split
from ulmus.pipelines.operators import check_operators
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.search import PromptSearch
from ulmus.pipelines.settings import USED, Options, with_defaults
from ulmus.run.approvals import Approvals
from ulmus.run.blocking import BlockingCaller
from ulmus.run.folder import claim
from ulmus.run.log import Log
from ulmus.run.model_pool import check_model_names
from ulmus.run.session import open_session
from ulmus.run.settings import PER_SESSION
from ulmus.tasks.fingerprint import described, without_keys
from ulmus.tasks.inputs import Inputs, changed_task
from ulmus.tasks.task_secrets import collect_secrets

_ANOTHER = "Undo that to resume, or give another `out`."


@contextlib.contextmanager
def open_search(
    pipeline: Pipeline,
    split: Split,
    out: Path | None,
    given: Mapping[str, Any],
    options: Options,
    objects: Mapping[str, Any],
) -> Iterator[PromptSearch]:
    header = _header(pipeline, split, given, options)
    check_operators(header.settings.operator)
    check_model_names((*header.settings.model, header.settings.judge), header.settings, objects)
    _check_seed(pipeline.seed, header.settings.max_length)
    with claim(out or _default_folder(header)) as log:
        inputs = Inputs(log, Path.cwd())
        if len(log):
            header = _resumed(Header.read(log), header, given, log)
        if changes := inputs.changed_since_the_seeds():
            raise changed_task(log.folder, changes)
        inputs.accept()
        seconds = log.spend(len(log) - 1).seconds
        with (
            open_session(log, header, seconds, Approvals(given), objects=objects) as session,
            BlockingCaller(session.caller) as caller,
        ):
            session.save()
            yield PromptSearch(session, pipeline, split, caller, inputs)


def _header(pipeline: Pipeline, split: Split, given: Mapping[str, Any], options: Options) -> Header:
    settings = with_defaults(given)
    collect_secrets(None, settings)
    identity = Identity(
        scorer=digest(code := described(pipeline.code)),
        seeds=digest(list(pipeline.seed.items())),
        description=split.fingerprint,  # the examples are what describes the task
        instruction="",
        language="text",
        minimize=False,
        noisy=True,
    )
    return Header(
        settings=settings,
        name=pipeline.name,
        description=secrets.masked(options.description),
        domain=PIPELINE,
        options={f"{use}_examples": len(examples) for use, examples in vars(split).items()}
        | {"failure_score": options.failure_score},
        identity=identity,
        keyless_scorer=without_keys(code),
        evaluation_salt=digest(identity.model_dump(), settings.seed, decisive(settings.judge)),
        suffix=".txt",
        filename="prompt.txt",
        used=USED,
    )


def _default_folder(header: Header) -> Path:
    """It is named after all that decides the scores. A pipeline whose key was replaced finds its old one."""
    identity, settings = header.identity, header.settings
    label = digest(identity.seeds, identity.description, settings.seed, decisive(settings.judge))
    start = f"{header.name}-{label[:4]}"
    for folder in sorted(Path("runs").glob(f"{glob.escape(start)}*")):
        with contextlib.suppress(UlmusError), Log(folder) as log:
            if not _difference(Header.read(log), header):
                return folder
    return Path("runs", start + header.evaluation_salt[:4])


def _check_seed(seed: Mapping[str, str], most: int) -> None:
    for name, text in seed.items():
        if secrets.holds_a_key(text):
            raise UsageError(f"The prompt {name} seems to hold a key, which would be logged. Remove it.")
        if bundle.headers_in(f"{text}\n"):
            raise UsageError(
                f"The prompt {name} has a line ##### FILE: ... #####, which Ulmus uses. Change it."
            )
    if (length := len(bundle.join(seed))) > most:
        raise UsageError(f"The prompts have {length:,} characters, and max_length is {most:,}.")


def _resumed(stored: Header, today: Header, given: Mapping[str, Any], log: Log) -> Header:
    """What is not given stays as it was. The writer and the caps may change, and what scores may not."""
    if stored.domain != PIPELINE:
        raise UsageError(f"{log.folder} holds a run of `evolve`, and not of `optimize`. Give another `out`.")
    changes = {name: dict(today.settings)[name] for name in (*given, *PER_SESSION) if name in USED}
    if what := _difference(
        stored, today.model_copy(update={"settings": stored.settings}).with_settings(**changes)
    ):
        raise UsageError(f"{what} that the run in {log.folder} began with. {_ANOTHER}")
    options = stored.options | {name: one for name, one in today.options.items() if one is not None}
    news = {"description": today.description or stored.description, "options": options, "early_end": ""}
    return stored.resumed_with(changes).model_copy(update=news)


def _difference(old: Header, new: Header) -> str | None:
    differences = {
        "The pipeline or its metric is not the one": not old.has_scorer_of(new),
        "The prompts are not those": old.identity.seeds != new.identity.seeds,
        "The examples, or their split, are not those": old.identity.description != new.identity.description,
        "The seed is not the one": old.settings.seed != new.settings.seed,
        "The task_model is not the one": decisive(old.settings.judge) != decisive(new.settings.judge),
    }
    return next((what for what, differs in differences.items() if differs), None)
