"""Opening a POET run in a claimed folder, from its settings. Wrong ones leave no folder behind."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.core.seeding import digest
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.own import OwnParts
from ulmus.llm_poet.pairs import PoetState
from ulmus.llm_poet.settings import MODELS, PoetHeader, PoetSettings, with_preset
from ulmus.llm_poet.terrains.files import read_robot
from ulmus.models.spec import ModelSpec, Sampling, Service
from ulmus.physics.voxels.world import World
from ulmus.run.approvals import Approvals
from ulmus.run.database import FILENAME
from ulmus.run.folder import reserved
from ulmus.run.model_pool import check_model_names, with_model_names
from ulmus.run.replay import Original
from ulmus.run.session import Session, open_session
from ulmus.run.settings import CHANGEABLE, OWN, PER_SESSION, Caps, validate


@contextlib.contextmanager
def open_poet(
    settings: Mapping[str, Any],
    parts: OwnParts,
    out: Path | None,
    original: Original[PoetHeader, PoetLog] | None = None,
) -> Iterator[tuple[Session[PoetHeader], PoetLog, PoetState]]:
    """Start or resume the run in `out`, or replay `original` there. Gives the state that its log holds."""
    given, objects = _as_stored(settings)
    own = parts.fingerprints()
    if original:
        replayed = _header_of_replay(original, given, own, out)
    elif not (out and (out / FILENAME).exists()):
        new = with_preset(given)
        check_model_names(new.specs, new, objects)
        out = out or _default_folder(new, own)
    assert out is not None
    with reserved(out), PoetLog(out, write=True) as log:
        stored = PoetHeader.read(log) if log.header() else None
        state = PoetState(log.rounds() if stored else ())
        if original:
            header = replayed
            if stored:
                original.refuse_other_run(log, CHANGEABLE, _genomes)
        elif stored and (state.iteration or stored.own == own or not own):
            header = _resumed(stored, given, own, state, log)
        else:
            if stored:  # a learner that never worked has been mended
                log.forget_results()
            header = PoetHeader(settings=with_preset(given), own=own)
        for name, value in (("generator", header.settings.generator), ("learner", header.settings.learner)):
            if value == OWN and name not in header.own:
                raise UsageError(f"A {name} of your own is given as an object, to ulmus.poet().")
        with open_session(log, header, state.seconds, Approvals(given), objects=objects) as session:
            session.pool.remember_approvals(header.settings.specs, header.settings)
            yield session, log, state


@contextlib.contextmanager
def scratch_session(settings: Mapping[str, Any]) -> Iterator[Session[PoetHeader]]:
    """A session in a folder that is not kept, for asking a model outside any run."""
    with (
        tempfile.TemporaryDirectory(prefix="ulmus-") as folder,
        open_poet(settings, OwnParts(), Path(folder)) as (session, _, _),
    ):
        yield session


def _as_stored(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings with the robot as JSON and a name for each model, and the models that are objects."""
    given = dict(settings)
    if "robot" in given:
        robot = read_robot(given["robot"]).at((0, 0))
        given["robot"] = World(*robot.bounds()[2:], (replace(robot, name="robot"),)).to_json()
    return with_model_names(given, "caption_model")


def _default_folder(settings: PoetSettings, own: Mapping[str, str]) -> Path:
    """A folder named after the settings and the user's parts, so that the same call resumes."""
    plain = settings.model_dump(exclude={"iterations", *MODELS, *CHANGEABLE}, exclude_defaults=True)
    label = digest(plain, str(next(iter(settings.model), None)), str(settings.caption_model), own)
    return Path("runs", f"poet-{settings.generator}-{label[:8]}")


def _header_of_replay(
    original: Original[PoetHeader, PoetLog],
    given: Mapping[str, Any],
    own: Mapping[str, str],
    out: Path | None,
) -> PoetHeader:
    if out is None:
        raise UsageError("A replay needs a folder of its own. Give --out.")
    if not (rounds := original.log.rounds()):
        raise UsageError(f"The run in {original.log.folder} has nothing to replay yet.")
    original.header.refuse_other_parts(own, original.log.folder, free=["generator"])
    return original.header_of_replay(given, CHANGEABLE, rounds[-1].iteration)


def _genomes(log: PoetLog) -> list[str]:
    return [one.genome for one in PoetState(log.rounds()).environments]


def _resumed(
    stored: PoetHeader, given: Mapping[str, Any], own: dict[str, str], state: PoetState, log: PoetLog
) -> PoetHeader:
    """The header of a resumed run, which keeps what is left out. Models may change until one answers."""
    has_bred = any(one.parents for one in state.environments)
    stored.refuse_other_parts(own, log.folder, free=["generator"] * ("generator" in own and not has_bred))
    kept = {name: value for name, value in stored.settings if name not in PER_SESSION}
    wanted = validate(PoetSettings, kept | dict(given))
    free = {"iterations", *CHANGEABLE, *(() if log.total().calls else (*MODELS, *Sampling.model_fields))}
    if wanted.robot != stored.settings.robot:  # its JSON is too long to show
        raise UsageError(f"The run in {log.folder} has another robot. Leave that out, or {stored.new_run}")
    stored.refuse_changes(kept, {name: value for name, value in wanted if name not in free}, log.folder)
    if added := sorted(own.keys() - stored.own.keys()):
        raise UsageError(f"The run in {log.folder} began with no {added[0]} of its own. Give another --out.")

    before, service = stored.settings, given.keys() & Service.model_fields.keys()
    # An address or a price that is new for the run replaces the one that a model had.
    stale = {name for name in service if dict(wanted)[name] != dict(before)[name]}
    changes = dict(wanted)
    if [spec.name for spec in wanted.specs] != [spec.name for spec in before.specs]:
        stale.add("price")
        changes["price"] = wanted.price if "price" in given else None

    def reached(setting: str, spec: ModelSpec, earlier: ModelSpec | None) -> ModelSpec:
        earlier = earlier and earlier.model_copy(update=dict.fromkeys(stale))
        return spec.over(earlier) if setting in given or not earlier else earlier

    changes["model"] = tuple(reached("model", spec, next(iter(before.model), None)) for spec in wanted.model)
    if wanted.caption_model:
        changes["caption_model"] = reached("caption_model", wanted.caption_model, before.caption_model)
    # The rest of the header is saved only once the models work, and never if the run is complete.
    if (capped := stored.with_settings(**dict(Caps(**changes)))) != stored:
        log.add_header(capped.model_dump_json())
    return stored.resumed_with(changes).model_copy(update={"own": own})
