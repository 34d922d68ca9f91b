"""The HTTP routes of `ulmus ui`. Those under /api serve the page, and are not a public interface."""

import contextlib
import json
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.staticfiles import StaticFiles

from ulmus.core.commands import Command
from ulmus.core.errors import UlmusError, UsageError
from ulmus.report.layout import Shape, View
from ulmus.run.inbox import MAX_COMMAND
from ulmus.ui import answers, pictures
from ulmus.ui.guard import Guard
from ulmus.ui.individual_filter import IndividualFilter
from ulmus.ui.registry import RunRegistry
from ulmus.ui.served import ServedRun
from ulmus.ui.takeaway import takeaway

_MOST = 10**12
_OVERVIEW = (
    "task",
    "state",
    "count",
    "step",
    "budget",
    "unit",
    "progress",
    "spend",
    "cost",
    "evidence",
    "error",
)
_PICTURE = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
    "Cache-Control": "private, max-age=86400",  # its address changes whenever it does
}


def _registry(request: Request) -> RunRegistry:
    registry: RunRegistry = request.app.state.registry
    return registry


def _served(request: Request, run: str) -> ServedRun:
    return _registry(request)[run]


def _view(
    shape: Shape | None = None,
    x: str | None = None,
    y: str | None = None,
    slice: Annotated[list[str], Query()] = [],  # noqa: B006  each is BIN:MEASURE
) -> View:
    bins = [part.partition(":") for part in slice]
    if not all(number.isdecimal() and len(number) < 9 for number, _, _ in bins):
        raise UsageError("A slice is the number of a bin, a colon, and a measure.")
    return View(shape, x, y, {name: int(number) for number, _, name in bins})


MapView = Annotated[View, Depends(_view)]
Run = Annotated[ServedRun, Depends(_served)]
Id = Annotated[int, Path(ge=0, le=_MOST)]
Count = Annotated[int | None, Query(ge=0, le=_MOST)]

api = APIRouter(prefix="/api")


def make_app(registry: RunRegistry, token: str) -> Guard:
    app = FastAPI(openapi_url=None)
    app.state.registry = registry
    app.include_router(api)
    app.mount("/", StaticFiles(packages=[("ulmus.ui", "static")], html=True))
    app.add_exception_handler(UlmusError, _explain)
    app.add_exception_handler(RequestValidationError, _explain)
    return Guard(RequestBodyLimitMiddleware(app, MAX_COMMAND), token)


def _json(value: Any, status: int = 200) -> Response:
    """Make a JSON response, in ASCII, since evolved text may hold half of a character."""
    body = json.dumps(value, default=vars, separators=(",", ":"))
    return Response(body, status, media_type="application/json")


def _explain(request: Request, error: Exception) -> Response:
    if not isinstance(error, RequestValidationError):
        return _json({"error": str(error)}, 400 if isinstance(error, UsageError) else 500)
    first = error.errors()[0]
    where = "".join(f"{name}: " for name in first["loc"][1:2])
    return _json({"error": f"{where}{first['msg'].removeprefix('Value error, ')}."}, 400)


@api.get("/runs")
def names(request: Request) -> Response:
    return _json(list(_registry(request).runs()))


@api.get("/overview")
def overview(request: Request) -> Response:
    rows = []
    for name, run in _registry(request).runs().items():
        status = run.status()
        row = {"name": name} | {key: status.get(key) for key in _OVERVIEW}
        if status.get("count"):
            with (
                contextlib.suppress(UlmusError),
                run.watcher.opened() as (run_view, log),
            ):  # it may just have gone
                row["result"] = run_view.result(log)
        rows.append(row)
    return _json(rows)


@api.get("/status")
def status(run: Run) -> Response:
    return _json(run.status())


@api.get("/map")
def map_of(run: Run, view: MapView, at: Count = None) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.map_of(run_view, log, view, at))


@api.get("/differences")
def differences(request: Request, run: Run, other: str) -> Response:
    return _json(answers.differences(run.watcher, _served(request, other).watcher))


@api.get("/progress")
def progress(run: Run) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.progress(run_view, log))


@api.get("/settings")
def settings(run: Run) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(run_view.settings(log))


@api.get("/gain")
def gain(run: Run) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.gain(run_view, log))


@api.get("/ideas")
def ideas(run: Run, skip: Count = None) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.ideas(run_view, log, skip or 0))


@api.get("/failures")
def failures(run: Run) -> Response:
    return _json(answers.failures(run.watcher))


@api.get("/family")
def family(run: Run) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.family(run_view, log))


@api.get("/individuals")
def individuals(
    run: Run,
    wanted: Annotated[IndividualFilter, Depends()],
    elites: bool = False,
    skip: Annotated[int, Query(ge=0, le=answers.MOST_SKIPPED)] = 0,
) -> Response:
    return _json(answers.listed(run.watcher, wanted, skip, elites=elites))


@api.get("/individuals/{id}")
def individual(run: Run, id: Id, view: MapView, at: Count = None) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.individual(run_view, log, id, view, at))


@api.get("/individuals/{id}/text")
def text(run: Run, id: Id) -> Response:
    return _json(takeaway(run.watcher, id))


@api.get("/individuals/{id}/download")
def download(run: Run, id: Id) -> Response:
    name, content = takeaway(run.watcher, id).download()
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name, '', errors='replace')}"}
    return Response(content, 200, headers, "application/octet-stream")


@api.get("/individuals/{id}/ancestors")
def ancestors(run: Run, id: Id, at: Count = None) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.ancestors(run_view, log, id, at))


@api.get("/individuals/{id}/calls")
def calls(run: Run, id: Id) -> Response:
    with run.watcher.opened() as (run_view, log):
        return _json(answers.calls(run_view, log, id))


@api.get("/individuals/{id}/small.png")
def small(run: Run, id: Id) -> Response:
    return _picture(pictures.small(run.watcher, id), "image/png")


@api.get("/individuals/{id}/large.svg")
def large(run: Run, id: Id) -> Response:
    return _picture(pictures.large(run.watcher, id), "image/svg+xml")


@api.get("/goal.svg")
def goal(run: Run) -> Response:
    return _picture(pictures.large(run.watcher, None), "image/svg+xml")


@api.get("/archive.png")
def archive(run: Run) -> Response:
    return _picture(pictures.of_archive(run.watcher), "image/png")


def _picture(content: bytes | None, kind: str) -> Response:
    return Response(content, 200, _PICTURE, kind) if content else _json({"error": "It has no picture."}, 404)


@api.post("/commands")
def commands(run: Run, command: Command) -> Response:
    return _json({"name": run.send(command)})


@api.delete("/commands/{name}")
def withdraw(run: Run, name: str) -> Response:
    if run.watcher.live:
        raise UsageError("The run is live, and may have taken that command.")
    run.watcher.inbox.remove(name)
    return _json({})
