"""Builds the JSON that the page's routes return about a run."""

import json
import math
from dataclasses import replace
from typing import Any

from ulmus.core.commands import Command, Steering
from ulmus.core.errors import UsageError
from ulmus.core.model import Slot
from ulmus.core.records import MOVES, Individual, Status
from ulmus.edits.frozen import has_markers
from ulmus.elites.view import ElitesView
from ulmus.llm_poet.log import PoetLog
from ulmus.report.drawing import TextArtist, excerpt
from ulmus.report.layout import SHADES, View
from ulmus.run.pictures import ARCHIVE
from ulmus.run.view import Moment, RunView
from ulmus.ui.individual_filter import IndividualFilter
from ulmus.ui.watcher import Watcher

Json = dict[str, Any]

PAGE = 50  # of individuals, ancestors or commands
MOST_SKIPPED = 10_000  # individuals of a list
_COLUMNS = 4  # measures in a list
_PLACES = 20_000  # the best, if a map has more
_WORDED = 2000  # of which these come with their text
_SHARING = 24  # elites that are listed for one place
_LINE = 200  # characters of a text in a list
_DATA = 20_000  # characters
_REASONS = 20  # for each status


def overview(watcher: Watcher) -> Json:
    with watcher.opened() as (run_view, log):
        waiting, now = watcher.inbox.waiting(), run_view.overview
        children = run_view.children(watcher.logged_commands)
        preferences = Steering(watcher.logged_commands).preferences(math.inf)
        commands = []
        for logged_command in watcher.logged_commands[-PAGE:]:
            waiting.pop(logged_command.name, None)
            id = children.get(logged_command.name)
            made = [] if id is None else [line(one) for one in run_view.individuals(log, id, id + 1)]
            taken = {
                "at": logged_command.at,
                "refusal": logged_command.refusal,
                "id": id,
                "child": next(iter(made), None),
            }
            commands.append(_command(logged_command.name, logged_command.command) | taken)
        # A favour or a ban shows as soon as it is given, or its button would offer it again.
        chosen = {one.id: "favour" for one in preferences.favoured} | dict.fromkeys(preferences.banned, "ban")
        chosen |= {one.parents[0]: one.kind for one in waiting.values() if one.parents and not one.breeds}
        return {
            **vars(now),
            "epoch": watcher.epoch,
            "pictures": {
                "version": log.pictures_version(),
                "last": log.last_picture(),
                "archive": log.picture_version(ARCHIVE),
            },
            "cost": log.total(),
            "unanswered": log.unanswered()[1].dollars,
            "small": "words"
            if isinstance(artist := run_view.artist(log), TextArtist)
            else artist and "picture",
            "commands": commands
            + [_command(name, command) | {"waiting": True} for name, command in waiting.items()],
            "command_count": len(watcher.logged_commands) + len(waiting),
            "favoured": [id for id, kind in chosen.items() if kind == "favour"],
            "banned": sorted(id for id, kind in chosen.items() if kind == "ban"),
        }


def _command(name: str, command: Command) -> Json:
    return {
        "name": name,
        "breeds": command.breeds,
        "paces": command.paces,
        **command.model_dump(exclude={"genome"}),
    }


def line(one: Individual) -> Json:
    """Return the fields that a list shows of an individual."""
    names = "id", "status", "fitness", "parents", "operator", "model", "move"
    known = {name: getattr(one, name) for name in names} | {"idea": one.idea[:_LINE]}
    caption = str(one.data.get("caption", "")) if isinstance(one.data, dict) else ""
    return known | {"note": ((one.instruction or caption) if one.ok else one.feedback)[:_LINE]}


def listed(watcher: Watcher, wanted: IndividualFilter, skip: int, *, elites: bool) -> Json:
    """Return one page of the list of individuals, starting from the newest or the best."""
    with watcher.opened() as (run_view, log):
        now, placed = run_view.overview, (latest := run_view.moment(log, None)).elites
        operators = sorted({operator for (operator, _), one in run_view.tallies(log).items() if one.children})
    most, newest = skip + PAGE + 1, (placed[id] for id in sorted(placed, reverse=True))
    page = (wanted.first(most, newest, minimize=now.minimize) if elites else watcher.first(wanted, most))[
        skip:
    ]
    rows = [
        line(_as_then(one, latest))
        | {"elite": one.id in placed, "measures": list(one.measures.items())[:_COLUMNS]}
        for one in page[:PAGE]
    ]
    has_more = len(page) > PAGE and skip + PAGE <= MOST_SKIPPED
    return {"rows": rows, "more": has_more, "operators": operators, "statuses": list(Status)}


def map_of(run_view: RunView[PoetLog], log: PoetLog, view: View, step: int | None) -> Json:
    layout, artist = run_view.layout(log, view, step), run_view.artist(log)
    then = run_view.moment(log, step)
    places = [
        {
            "x": round(place.x, 6),
            "y": round(place.y, 6),
            "site": place.site,
            "count": len(place.elites),
            "elites": [(one.id, one.fitness) for one in place.elites[:_SHARING]],
            "words": excerpt(artist, place.elites[0]) if rank < _WORDED else None,
        }
        for rank, place in enumerate(layout.places[:_PLACES])
    ]
    return {
        "shape": layout.shape,
        "title": layout.title + f"; the best {_PLACES:,} are drawn" * (len(layout.places) > _PLACES),
        "across": {"name": layout.across[0], **vars(layout.across[1])},
        "up": {"name": layout.up[0], **vars(layout.up[1])},
        "sites": None if layout.sites is None else layout.sites.round(5).tolist(),
        "places": places,
        "shades": SHADES,
        "at": then.step,
        "best": then.best and (then.best.id, then.best.fitness),
        "solved": sorted(then.solved),
    }


def found(run_view: RunView[PoetLog], log: PoetLog, id: int) -> Individual:
    for one in run_view.individuals(log, id, id + 1):
        return one
    raise UsageError(f"The run has no individual {id}.")


def _as_then(one: Individual, then: Moment) -> Individual:
    """With the score that the map or the totals show. POET's rise, and the best's may be a later mean."""
    shown = then.best if then.best and then.best.id == one.id else then.elites.get(one.id, one)
    return replace(one, fitness=shown.fitness)


def individual(run_view: RunView[PoetLog], log: PoetLog, id: int, view: View, step: int | None) -> Json:
    """An individual, and how it stands in the map that is shown: after that step, and in those slices."""
    then = run_view.moment(log, step)
    one = _as_then(found(run_view, log, id), then)
    places = run_view.layout(log, view, step).places if view.slices else None
    parents = [_as_then(found(run_view, log, parent), then) for parent in one.parents]
    return {
        **{name: value for name, value in vars(one).items() if name not in ("embedding", "cases")},
        "data": None if one.data is None else json.dumps(one.data, ensure_ascii=False)[:_DATA],
        "note": line(one)["note"],
        "asked_for": MOVES.get(one.move, one.move),
        "words": excerpt(run_view.artist(log), one),
        "parents": [line(parent) | {"genome": parent.genome} for parent in parents],
        "at": then.step,
        "made": id < then.count,
        "elite": id in then.elites,
        "in_slice": places is None or any(elite.id == id for place in places for elite in place.elites),
        "best": bool(then.best and then.best.id == id),
        "solved": id in then.solved,
        "pictured": run_view.large_picture(log, id) is not None,
        "frozen": has_markers(one.genome),
    }


def ancestors(run_view: RunView[PoetLog], log: PoetLog, id: int, step: int | None) -> list[Json]:
    """List an individual and its ancestors, following each one's first parent."""
    chain = [found(run_view, log, id)]
    while chain[-1].parents and len(chain) < PAGE:
        chain.append(found(run_view, log, chain[-1].parents[0]))
    then = run_view.moment(log, step)
    return [line(_as_then(one, then)) | {"words": excerpt(run_view.artist(log), one)} for one in chain]


def calls(run_view: RunView[PoetLog], log: PoetLog, id: int) -> list[Json]:
    """List the model calls that made an individual."""
    one = found(run_view, log, id)
    return [
        {
            "model": call.model,
            **{name: getattr(call.request, name) for name in ("chat", "temperature", "top_p", "max_tokens")},
            "preamble": call.request.preamble,
            "prompt": "".join([*call.request.background, call.request.prompt]),
            "form": [
                {"pattern": part.pattern} if isinstance(part, Slot) else part for part in call.request.form
            ],
            "reply": reply,
        }
        for call, reply in log.calls(id, one.operator)
        if one.model
    ]


def differences(one: Watcher, other: Watcher) -> Json:
    """The parts of their tasks in which two runs differ, and those of which one of them has no record."""
    with one.opened() as (run_view, log):
        ours = run_view.task_parts(log)
    with other.opened() as (run_view, log):
        theirs = run_view.task_parts(log)
    unlike = [name for name, hashes in ours.items() if name in theirs and not hashes & theirs[name]]
    unknown = [name for name in unlike if not (ours[name] and theirs[name])]
    return {"different": [name for name in unlike if name not in unknown], "unknown": unknown}


def progress(run_view: RunView[PoetLog], log: PoetLog) -> Json:
    return {
        "history": [vars(totals) | vars(spend) for totals, spend in run_view.history(log)],
        "yield": [
            {"operator": operator, "model": model, **vars(tally)}
            for (operator, model), tally in run_view.tallies(log).items()
        ],
    }


def gain(run_view: RunView[PoetLog], log: PoetLog) -> Json:
    return _of_elites(run_view).gain(log)


def ideas(run_view: RunView[PoetLog], log: PoetLog, skip: int) -> Json:
    """Return where the money went and a page of failed ideas. If the answer is not `whole`, ask again."""
    answer = _of_elites(run_view).ideas(log, skip, PAGE)
    return (answer or {}) | {"whole": answer is not None}


def _of_elites(run_view: RunView[PoetLog]) -> ElitesView:
    if not isinstance(run_view, ElitesView):
        raise UsageError("A run of POET records no ideas.")
    return run_view


def failures(watcher: Watcher) -> Json:
    with watcher.opened():
        failures, is_whole = watcher.failures()
        groups = []
        for status, failure in failures.by_status():
            shown, rest = failure.commonest(_REASONS)
            reasons = [{"count": count, "id": one.id, "text": one.feedback[:1000]} for count, one in shown]
            groups.append({"status": status, "count": failure.count, "reasons": reasons, "rest": rest})
    return {"groups": groups, "whole": is_whole}


def family(run_view: RunView[PoetLog], log: PoetLog) -> Json:
    from ulmus.llm_poet.figures import by_descent
    from ulmus.llm_poet.view import PoetView

    if not isinstance(run_view, PoetView):
        raise UsageError("Only a run of POET has a family tree.")
    state, solved = run_view.state, set(run_view.moment(log, None).solved)
    return {
        "pairs": [
            line(found(run_view, log, id))
            | {"born": state.pairs[id].born, "retired": state.pairs[id].retired, "solved": id in solved}
            for id, _ in by_descent(state)
        ],
        "transfers": list(map(vars, state.transfers)),
        "result": run_view.result(log),
    }
