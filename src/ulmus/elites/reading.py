"""What the readers of a MAP-Elites run share. Nothing here executes anything from its folder."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ulmus import domains
from ulmus.archives.decided import DecidedMap
from ulmus.archives.elites import EliteMap
from ulmus.core.confirmation import Confirmation
from ulmus.core.errors import CandidateError
from ulmus.core.records import Individual, Status, Tally
from ulmus.core.task import Artist
from ulmus.domains.domain import BuiltInDomain
from ulmus.elites import archives
from ulmus.elites.header import Header
from ulmus.run.log import Log
from ulmus.run.settings import validate

UNDRAWABLE = LookupError, TypeError, AttributeError, ValueError, OSError, CandidateError


def archive_after(count: int, header: Header, log: Log) -> EliteMap:
    """The archive as it stood after so many individuals, from the last snapshot and those since."""
    archive, start = archives.maker(header, log)(), 0
    if latest := log.snapshot(count):
        start, snapshot = latest
        archive.restore(snapshot["archives"][0], log.individual)
    add_logged(archive, log, start, count)
    return archive


def add_logged(archive: EliteMap, log: Log, start: int, stop: int) -> None:
    """Bring an archive from individual `start` to `stop`. What a user's archive decided is in the log."""
    if isinstance(archive, DecidedMap):
        for one in log.individuals(stop, start=start):
            if one.ok:
                archive.follow(one, log.dropped(one.id))
    else:
        for entrant in log.individuals(stop, start=start, entrants=True):
            archive.add(entrant)


def domain_of(header: Header) -> BuiltInDomain | None:
    """The run's built-in domain, if it has one. For a subclass of one, this is the base."""
    if header.domain not in domains.DOMAINS:
        return None
    kind, options = domains.load(header.domain), header.options
    return validate(kind, {name: options[name] for name in options.keys() & kind.model_fields.keys()})


def artist_of(header: Header, sample: Individual | None) -> Artist | None:
    if not sample or not (domain := domain_of(header)):
        return None
    try:
        domain.artist().svg(sample)
    except UNDRAWABLE:  # a subclass kept other data
        return None
    return domain.artist()


def goal_of(header: Header) -> Individual | None:
    """What the task aims at, for its artist to draw."""
    return None if header.goal is None else Individual(id=0, genome="", status=Status.OK, data=header.goal)


def settings_of(header: Header) -> dict[str, Any]:
    """The settings that the run uses, as JSON."""
    settings = header.settings
    idle = settings.idle() - ({"mating"} if any(arm.crosses for arm in header.arms) else set())
    idle |= type(settings).model_fields.keys() - set(header.used) if header.used else set()
    owns = ((spec.name, spec.decisive("name")) for spec in (*settings.model, settings.judge) if spec)
    return {
        **settings.model_dump(mode="json", exclude=idle),
        "measures": settings.measures
        and {
            name: {key: value for key, value in vars(axis).items() if value != ()}
            for name, axis in settings.measures.items()
        },
        "budget": settings.limit,
        "judge": settings.judge and settings.judge.name,
        "model": [spec.name for spec in settings.model],
        "of_models": {name: own for name, own in owns if own},
        "minimize": header.identity.minimize,
        **header.options,
    }


def best_after(count: int, header: Header, log: Log) -> Individual | None:
    best = log.best(count - 1)
    return best and marked(best, header)


def marked(one: Individual, header: Header) -> Individual:
    """The individual, marked as unverified if the run's header says so."""
    return replace(one, unverified=header.unverified) if header.unverified and not one.unverified else one


def summary_of(confirmed: Confirmation | None, header: Header) -> dict[str, Any] | None:
    return confirmed.summary(minimize=header.identity.minimize) if confirmed else None


def held_out_of(best: Individual | None, header: Header) -> dict[str, Any] | None:
    """The held-out scores, if they are of this best."""
    if best and header.held_out and header.held_out.best_id == best.id:
        of_examples = ("examples", "gain_interval") if header.held_out.examples else ()
        names = {"seed", "seed_id", "best", "feedback", "unverified", *of_examples}
        return header.held_out.model_dump(include=names)
    return None


def of_a_pipeline(tallies: Mapping[tuple[str, str | None], Tally]) -> dict[tuple[str, str | None], Tally]:
    """Its log counts the seed as a child, and the running of examples as a judge's calls."""
    return {
        ("(running examples)" if operator == "judge" else operator, model): tally
        for (operator, model), tally in tallies.items()
        if operator != "seed"
    }
