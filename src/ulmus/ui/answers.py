"""What the page is told of a run, as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

from ulmus.api.watch.scene import Scene
from ulmus.api.watch.sieve import Sieve
from ulmus.api.watch.watcher import Watcher
from ulmus.core.errors import UsageError
from ulmus.core.model import Slot
from ulmus.core.orders import Order, Steering
from ulmus.core.records import Individual, Status
from ulmus.core.task import Artist
from ulmus.edits.frozen import has_markers
from ulmus.report.drawing import Lettered, excerpt
from ulmus.report.layout import SHADES, Layout
from ulmus.runs.poet_log import PoetLog

Json = dict[str, Any]

PAGE = 50  # of individuals, ancestors or orders
MOST_SKIPPED = 10_000  # individuals of a list
_COLUMNS = 4  # measures in a list
_PLACES = 20_000  # the best, if a map has more
_WORDED = 2000  # of which these come with their text
_SHARING = 24  # elites that are listed for one place
_LINE = 200  # characters of a text in a list
_DATA = 20_000  # characters
_REASONS = 20  # for each status


def standing(watcher: Watcher) -> Json:
    with watcher.opened() as (scene, log):
        waiting, now = watcher.inbox.waiting(), scene.standing
        children, stances = scene.children(watcher.rulings), Steering(watcher.rulings).stances(math.inf)
        orders = []
        for ruling in watcher.rulings[-PAGE:]:
            waiting.pop(ruling.name, None)
            id = children.get(ruling.name)
            made = [] if id is None else [line(one) for one in scene.individuals(log, id, id + 1)]
            taken = {"at": ruling.at, "refusal": ruling.refusal, "id": id, "child": next(iter(made), None)}
            orders.append(_order(ruling.name, ruling.order) | taken)
        return {
            **vars(now),
            "epoch": watcher.epoch,
            "cost": log.total(),
            "unanswered": log.unanswered()[1].dollars,
            "small": "words" if isinstance(artist := scene.artist(log), Lettered) else artist and "picture",
            "orders": orders + [_order(name, order) | {"waiting": True} for name, order in waiting.items()],
            "ordered": len(watcher.rulings) + len(waiting),
            "favoured": [one.id for one in stances.favoured],
            "banned": sorted(stances.banned),
        }


def _order(name: str, order: Order) -> Json:
    return {
        "name": name,
        "breeds": order.breeds,
        "paces": order.paces,
        **order.model_dump(exclude={"genome"}),
    }


def line(one: Individual) -> Json:
    """What a list shows of it."""
    known = {name: getattr(one, name) for name in ("id", "status", "fitness", "parents", "operator", "model")}
    caption = str(one.data.get("caption", "")) if isinstance(one.data, dict) else ""
    return known | {"note": ((one.instruction or caption) if one.ok else one.feedback)[:_LINE]}


def listed(watcher: Watcher, sieve: Sieve, skip: int, *, elites: bool) -> Json:
    """One page. It starts from the newest, or the best."""
    with watcher.opened() as (scene, log):
        now, placed = scene.standing, {one.id: one for one in scene.elites(log)}
        operators = sorted({operator for (operator, _), one in scene.tallies(log).items() if one.children})
    source = (placed[id] for id in sorted(placed, reverse=True)) if elites else watcher.newest_first()
    page = sieve.first(skip + PAGE + 1, source, minimize=now.minimize)[skip:]
    rows = [
        line(one) | {"elite": one.id in placed, "measures": list(one.measures.items())[:_COLUMNS]}
        for one in page[:PAGE]
    ]
    has_more = len(page) > PAGE and skip + PAGE <= MOST_SKIPPED
    return {"rows": rows, "more": has_more, "operators": operators, "statuses": list(Status)}


def map_of(layout: Layout, artist: Artist | None) -> Json:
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
    }


def found(scene: Scene, log: PoetLog, id: int) -> Individual:
    for one in scene.individuals(log, id, id + 1):
        return one
    raise UsageError(f"The run has no individual {id}.")


def individual(scene: Scene, log: PoetLog, id: int) -> Json:
    one = found(scene, log, id)
    parents = [found(scene, log, parent) for parent in one.parents]
    return {
        **{name: value for name, value in vars(one).items() if name not in ("embedding", "cases")},
        "data": None if one.data is None else json.dumps(one.data, ensure_ascii=False)[:_DATA],
        "note": line(one)["note"],
        "words": excerpt(scene.artist(log), one),
        "parents": [line(parent) | {"genome": parent.genome} for parent in parents],
        "elite": any(elite.id == id for elite in scene.elites(log)),
        "pictured": scene.portrait(log, id) is not None,
        "frozen": has_markers(one.genome),
    }


def ancestors(scene: Scene, log: PoetLog, id: int) -> list[Json]:
    """By first parents, from the individual itself."""
    chain = [found(scene, log, id)]
    while chain[-1].parents and len(chain) < PAGE:
        chain.append(found(scene, log, chain[-1].parents[0]))
    return [line(one) | {"words": excerpt(scene.artist(log), one)} for one in chain]


def calls(scene: Scene, log: PoetLog, id: int) -> list[Json]:
    """Those that made it."""
    one = found(scene, log, id)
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


def progress(scene: Scene, log: PoetLog) -> Json:
    return {
        "history": [vars(totals) | vars(spend) for totals, spend in scene.history(log)],
        "yield": [
            {"operator": operator, "model": model, **vars(tally)}
            for (operator, model), tally in scene.tallies(log).items()
        ],
    }


def failures(watcher: Watcher) -> Json:
    with watcher.opened():
        failures, is_whole = watcher.failures()
        groups = [
            {
                "status": status,
                "count": failure.count,
                "reasons": [
                    {"count": count, "id": (one := failure.examples[reason]).id, "text": one.feedback[:1000]}
                    for reason, count in failure.reasons.most_common(_REASONS)
                ],
            }
            for status, failure in failures.by_status()
        ]
    return {"groups": groups, "whole": is_whole}


def family(scene: Scene, log: PoetLog) -> Json:
    from ulmus.api.watch.pairs import PairsScene
    from ulmus.report.poet_figures import by_descent

    if not isinstance(scene, PairsScene):
        raise UsageError("Only a run of POET has a family tree.")
    state, arrivals = scene.state, dict[int, list[Mapping[str, float]]]()
    for move in state.transfers:
        arrivals.setdefault(move.target, []).append(
            {"at": move.iteration, "source": move.source, "score": move.score}
        )
    return {
        "pairs": [
            line(found(scene, log, id))
            | {"generation": generation, "born": state.pairs[id].born, "retired": state.pairs[id].retired}
            | {"arrivals": arrivals.get(id, [])}
            for id, generation in by_descent(state)
        ]
    }
