"""The public interface, one fact a line.

`offered()` is all that the code allows, `shown()` is the part of it that the manual shows, and `pinned()` is
the list of promises in interface.txt. `python -m tests.promises.interface` adds what is shown to the list.
A member that only the manual's sentences show is added to the list by hand.
"""

import dataclasses
import inspect
import re
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import get_args

import typer.main

import ulmus
from tests.stand_ins import ROOT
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
from ulmus.pipelines.settings import NAMES as OF_OPTIMIZE
from ulmus.run.export import WRITERS
from ulmus.sandbox.remote_runner import TOKEN as SERVE_TOKEN
from ulmus.serve.app import Offer, make_app
from ulmus.tasks.own import Definition
from ulmus.tasks.settings import SANDBOXES
from ulmus.ui.server import TOKEN as UI_TOKEN

PINNED = Path(__file__).with_name("interface.txt")
FOR_CONTRIBUTORS = {"architecture", "contributing"}
DOCUMENTABLE = FunctionType | property | cached_property | classmethod | staticmethod
NOT_MADE_BY_USERS = {"Candidate", "Individual", "Program", "Progress", "Result"}
NOT_MADE_BY_USERS |= {"PipelineResult", "Prompt", "TradeOff"}


def offered():
    return set(facts(lambda name: True, lambda kind, member: True))


def shown():
    text = manual()
    return set(facts(lambda name: re.search(rf"[`\"]{re.escape(name)}\b", text), partial(is_rendered, text)))


def pinned():
    return set(PINNED.read_text().splitlines())


def manual():
    """The pages for users. Those for contributors use internal names."""
    pages = (page for page in (ROOT / "docs").rglob("*.md") if page.stem not in FOR_CONTRIBUTORS)
    return "\n".join(page.read_text() for page in (ROOT / "README.md", *pages))


def is_rendered(text, kind, member):
    """Whether the reference describes it: in the class's docstring, or under a heading of its own.

    A member gets a heading if it has a docstring, unless the class's `:::` line has `members:` without it.
    A field that is only seen in a dataclass's signature is no promise.
    """
    if not (entry := re.search(rf"^::: ulmus\.{kind.__name__}$(\n .*)*", text, re.MULTILINE)):
        return False
    if re.search(rf"^ +{member}:|`{member}`", kind.__doc__ or "", re.MULTILINE):
        return True
    _, is_selected, selection = entry[0].partition(" members:")
    if is_selected and member not in re.findall(r"\w+", selection):
        return False
    own = vars(kind).get(member)
    return member[0] != "_" and isinstance(own, DOCUMENTABLE) and bool(own.__doc__)


def facts(is_named, is_described):
    yield from python(is_named, is_described)
    yield from (f"{kind} {name}" for kind, names in choices().items() for name in names if is_named(name))
    yield from commands(typer.main.get_command(app), "ulmus")  # the manual has every command's --help
    yield from routes()


def python(is_named, is_described):
    for name in filter(is_named, ulmus.__all__):
        thing, path = getattr(ulmus, name), f"ulmus.{name}"
        yield path
        if inspect.isfunction(thing):
            yield from arguments(thing, path)
        elif inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{path} is an Exception"
        elif inspect.isclass(thing):
            yield from members(thing, path, partial(is_described, thing))
    for name in domains.__all__:
        kind, path = getattr(domains, name), f"ulmus.domains.{name}"
        yield from (f"{path}({option}=)" for option in filter(is_named, kind.model_fields))
        yield from (f"{path}.{method.__name__}()" for method in (kind.score, kind.own_seeds))
        yield f"task {kind.name}"
        yield from (f"task {kind.name}: operator {operator}" for operator in filter(is_named, kind.operators))
        yield from (f"task {kind.name}: format {format}" for format in filter(is_named, kind.formats))


def members(kind, path, is_described):
    if kind.__name__ not in NOT_MADE_BY_USERS:
        yield from arguments(kind, path, is_described)
    ours = [base for base in kind.__mro__ if base is kind or base.__module__.startswith("ulmus.")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names = {name for name in names if name[0] != "_" or name in ("__call__", "__enter__")}
    for name in filter(is_described, names):
        if inspect.isfunction(method := getattr(kind, name, None)):
            yield f"{path}.{name}()"
            yield from arguments(method, f"{path}.{name}")
        else:
            yield f"{path}.{name}"
    if dataclasses.is_dataclass(kind) and is_described("__dataclass_fields__"):
        yield f"{path} is a dataclass"


def arguments(function, path, is_described=lambda name: True):
    given = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for place, one in enumerate(given):
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
        is_required = one.default is one.empty and not stars
        position = f", at {place}" * (one.kind <= one.POSITIONAL_OR_KEYWORD)
        name = "_" if one.kind == one.POSITIONAL_ONLY or stars else one.name
        if is_described(one.name):
            yield f"{path}({stars}{name}){position}{', required' * is_required}"


def choices():
    return {
        "setting": Settings.model_fields,
        "setting of a task": Definition.model_fields,
        "setting of a folder": Options.model_fields,
        "setting of a model": ModelSpec.model_fields,
        "setting of poet": SETTINGS,
        "setting of optimize": OF_OPTIMIZE,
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


if __name__ == "__main__":
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(shown() | pinned())))
