"""The public interface, one fact a line. `python -m tests.promises.interface` adds new facts to the list."""

import dataclasses
import inspect
from pathlib import Path
from typing import get_args

import typer.main

import ulmus
from ulmus import domains
from ulmus.archives import ARCHIVES
from ulmus.cli.commands import app
from ulmus.core.operator import Aim
from ulmus.core.records import Status
from ulmus.core.task import Selection
from ulmus.elites.mating import Mating
from ulmus.elites.measures import BUILT_IN
from ulmus.elites.settings import Settings
from ulmus.importers.folder import Options
from ulmus.llm_poet.result import OWN_FORMATS
from ulmus.llm_poet.settings import GENERATORS, PRESETS, SETTINGS
from ulmus.models import KINDS
from ulmus.models.spec import ModelSpec
from ulmus.operators import OPERATORS
from ulmus.run.export import WRITERS
from ulmus.sandbox.remote_runner import TOKEN as SERVE_TOKEN
from ulmus.serve.app import Offer, make_app
from ulmus.tasks.own import Definition
from ulmus.tasks.settings import SANDBOXES
from ulmus.ui.server import TOKEN as UI_TOKEN

PINNED = Path(__file__).with_name("interface.txt")
NOT_MADE_BY_USERS = {"Candidate", "Individual", "Program", "Progress", "Result"}


def facts():
    return {*python(), *settings(), *commands(typer.main.get_command(app), "ulmus"), *routes()}


def python():
    for name in ulmus.__all__:
        thing, path = getattr(ulmus, name), f"ulmus.{name}"
        yield path
        if not inspect.isclass(thing):
            yield from arguments(thing, path)
            continue
        if issubclass(thing, Exception):
            yield f"{path} is an Exception"
            continue
        if name not in NOT_MADE_BY_USERS:
            yield from arguments(thing, path)
        yield from members(thing, path)
    for name in domains.__all__:
        kind, path = getattr(domains, name), f"ulmus.domains.{name}"
        yield from (f"{path}({option}=)" for option in kind.model_fields)
        yield from (f"{path}.{method.__name__}()" for method in (kind.score, kind.own_seeds))
        yield f"task {kind.name}"
        yield from (f"task {kind.name}: operator {operator}" for operator in kind.operators)
        yield from (f"task {kind.name}: format {format}" for format in kind.formats)


def members(kind, path):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("ulmus.")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in (name for name in names if name[0] != "_" or name in ("__call__", "__enter__")):
        if inspect.isfunction(method := getattr(kind, name, None)):
            yield f"{path}.{name}()"
            yield from arguments(method, f"{path}.{name}")
        else:
            yield f"{path}.{name}"
    if dataclasses.is_dataclass(kind):
        yield f"{path} is a dataclass"


def arguments(function, path):
    given = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for place, one in enumerate(given):
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
        is_required = one.default is one.empty and not stars
        position = f", at {place}" * (one.kind <= one.POSITIONAL_OR_KEYWORD)
        name = "_" if one.kind == one.POSITIONAL_ONLY or stars else one.name
        yield f"{path}({stars}{name}){position}{', required' * is_required}"


def settings():
    lists = {
        "setting": Settings.model_fields,
        "setting of a task": Definition.model_fields,
        "setting of a folder": Options.model_fields,
        "setting of a model": ModelSpec.model_fields,
        "setting of poet": SETTINGS,
        "generator": GENERATORS,
        "preset": PRESETS,
        "operator": OPERATORS,
        "archive": ARCHIVES,
        "model": KINDS,
        "format": (*WRITERS, "svg", *OWN_FORMATS),
        "selection": get_args(Selection),
        "mating": get_args(Mating),
        "aim": get_args(Aim),
        "sandbox": SANDBOXES,
        "measure": BUILT_IN,
        "variable": (SERVE_TOKEN, UI_TOKEN),
        "status": Status,
    }
    return (f"{kind} {name}" for kind, names in lists.items() for name in names)


def commands(command, path):
    yield path
    places = iter(range(len(command.params)))
    for one in command.params:
        marks = ", required" * one.required + ", repeated" * (one.multiple or one.nargs < 0)
        if one.param_type_name == "argument":
            yield f"{path} ARGUMENT, at {next(places)}{marks}"
        else:
            value = "" if one.is_flag else " VALUE"
            yield from (f"{path} {flag}{value}{marks}" for flag in (*one.opts, *one.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def routes():
    """The server's others are for our own client of the same version."""
    for route in make_app(None, Offer("kernel", 1, 16, 1, 1, 1), "token").routes:
        if route.path == "/health":
            yield from (f"ulmus serve: {method} {route.path}" for method in route.methods - {"HEAD"})


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(facts() | pinned())))
