"""Calls a task's evaluator as its own tool would. This runs inside the sandbox, in the evaluator's Python.

That may be as old as 3.9, and has no Ulmus. The package `ulmus_isolation` keeps the candidate out of this
process. Where it cannot, the candidate can tamper with all of it.
"""

from __future__ import annotations

import ast
import contextlib
import importlib
import json
import marshal
import math
import os
import sys
import tempfile
import traceback
import types
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ulmus.sandbox.evaluator.imports import import_without_listing

if TYPE_CHECKING:
    from .startup.ulmus_isolation import outcomes, random_state, reuse
    from .startup.ulmus_isolation.evaluation import VARIABLE, Evaluation
    from .startup.ulmus_isolation.loading import Loader
else:
    from ulmus_isolation import outcomes, random_state, reuse
    from ulmus_isolation.evaluation import VARIABLE, Evaluation
    from ulmus_isolation.loading import Loader

# Imported once if the task uses them, and not in each fork. None of them starts a thread.
_WARM = (
    "numpy scipy sympy networkx yaml openevolve.evaluation_result shinka.core argparse asyncio concurrent "
    "dataclasses decimal fractions importlib inspect logging multiprocessing pathlib pickle statistics "
    "subprocess unittest"
)

_SIMPLE = "+"  # among the modules that an evaluator imports, if its process may be used again

Report = dict[str, Any]
Job = Callable[[dict[str, Any], Any], tuple[str, bool]]


def prepare(settings: dict[str, Any], workspace: Any, can_isolate: bool) -> tuple[Job, Any]:
    """Return the functions that a worker and a host run. It is not yet confined, so it runs no task's code.

    Every host is forked from this process, which therefore never reads the evaluator: a fork of it does.
    """
    path = os.path.join(workspace.task, settings["evaluator"])
    compiled, wanted = (_compile_apart if can_isolate else _compile)(settings, workspace, path)
    is_reusable = _SIMPLE in wanted and settings["tool"] == "openevolve"
    is_reusable &= not settings.get("starts_beside_itself")
    sys.path.remove("")
    homes = dict.fromkeys([os.path.dirname(path), workspace.task])
    for name in [*wanted, *_imports(settings["seed"])]:
        stems = [
            os.path.join(workspace.master, os.path.relpath(home, workspace.task), name.split(".")[0])
            for home in homes
        ]
        is_sibling = any(os.path.exists(stem) or os.path.exists(stem + ".py") for stem in stems)
        if not is_sibling and any(f"{name}.".startswith(f"{warm}.") for warm in _WARM.split()):
            with contextlib.suppress(Exception):
                importlib.import_module(name)
    if "runpy" in wanted:
        importlib.import_module("pkgutil")  # which that imports as it is called
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random")
    import_without_listing()
    tempfile.tempdir = workspace.temporary
    encode = json.JSONEncoder(default=_plain, skipkeys=True).encode
    fields = {
        **settings["places"],
        "task": workspace.task,
        "top": workspace.top,
        "evaluator": path,
        "package": _package(workspace.master, settings["evaluator"]),
        "scratch": os.path.join(workspace.temporary, "home"),
        "notes": os.path.join(workspace.temporary, ".notes"),
    }
    # A seed may look for files above its own, as it can from ShinkaEvolve's folder of results.
    results = os.path.join(workspace.task, ".results", "gen_0")
    home = results if "__file__" in settings["seed"] else workspace.temporary

    baselines: list[reuse.Baseline] = []

    def job(request: dict[str, Any], partner: Any) -> tuple[str, bool]:
        may_stay = bool(partner and request["stay"] and is_reusable)
        if may_stay and not baselines:
            baselines.append(reuse.Baseline(partner.sockets))
        program = _write(request["files"], home, settings)
        if settings.get("starts_beside_itself"):
            os.chdir(os.path.dirname(path))
        known = {**fields, **request["isolation"], "program": program, "began": os.stat(program).st_ctime_ns}
        evaluation = Evaluation({**known, "simple": may_stay} if partner else {**known, "mode": "shared"})
        evaluation.main_process = os.getpid()
        os.environ[VARIABLE] = json.dumps(evaluation.fields)
        random_state.seed(request["seed"])
        loader = Loader(evaluation, list(request["files"].values()))
        if partner:
            os.mkdir(evaluation.scratch)
            loader.connect(partner.sockets, partner.wait, request["its_seed"])
        elif not can_isolate:
            evaluation.note("breach", "this sandbox cannot keep a candidate from the evaluator's files")
        code, arguments = marshal.loads(compiled())
        loader.install()
        sys.path[:0] = homes
        denials = _watch(workspace) if request["trace"] else dict
        try:
            tool = _shinka if settings["tool"] == "shinka" else _openevolve
            report = tool(code, evaluation, {**settings, "arguments": arguments})
            answer = encode({**report, **denials(), "notes": evaluation.summary()})
        except BaseException as error:
            answer = encode(
                {**_raised(error, program, workspace.task), **denials(), "notes": evaluation.summary()}
            )
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if may_stay:
            loader.uninstall()
            del os.environ[VARIABLE]
        may_stay = may_stay and not evaluation.is_breached
        return answer, may_stay and baselines[0].restore(workspace.temporary, path)

    if not can_isolate:  # the modules below need Linux
        return job, None
    importlib.import_module("ulmus_isolation.client")
    host = importlib.import_module("ulmus_isolation.host")
    host.level_allocator()
    return job, host.main


def _compile(settings: dict[str, Any], workspace: Any, path: str) -> tuple[Callable[[], bytes], list[str]]:
    """Return a getter of the evaluator's marshalled code and arguments, and the modules that it imports."""
    with open(os.path.join(workspace.master, settings["evaluator"]), "rb") as file:
        source = file.read()
    wanted = list(_imports(source))
    code: Any = source  # if it does not compile, running it says why
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(source, path)
        wanted += [_SIMPLE] * reuse.is_simple(tree)
        outcomes.report_handlers(tree)
        code = compile(tree, path, "exec", dont_inherit=True)
    dumped = marshal.dumps((code, settings["arguments"]))
    return lambda: dumped, wanted


def _compile_apart(
    settings: dict[str, Any], workspace: Any, path: str
) -> tuple[Callable[[], bytes], list[str]]:
    """Do `_compile` in a fork, and pass the code through a file that a worker can read and a host cannot."""
    kept, (reading, writing) = os.path.join(workspace.root, ".evaluator"), os.pipe()
    if not (helper := os.fork()):
        try:
            compiled, wanted = _compile(settings, workspace, path)
            with open(kept, "wb") as file:
                file.write(compiled())
            os.write(writing, " ".join(wanted).encode())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        wanted = pipe.read().decode().split()
    os.waitpid(helper, 0)
    del settings["arguments"]

    def read() -> bytes:
        with open(kept, "rb", buffering=0) as file:
            return file.readall()

    return read, wanted


def _package(top: str, name: str) -> str:
    """Return the name of the package that the evaluator is a module of, or ""."""
    folder = os.path.dirname(name)
    return folder.replace("/", ".") if os.path.exists(os.path.join(top, folder, "__init__.py")) else ""


def _imports(source: str | bytes) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def _write(files: dict[str, str], folder: str, settings: dict[str, Any]) -> str:
    """Write the candidate's files, and return its path: a file, or the folder of its files."""
    stem = "main" if settings["tool"] == "shinka" else "candidate"
    program = os.path.join(folder, stem + settings["suffix"] * ("" in files))
    for name, text in files.items():
        if name or not os.path.exists(folder):
            os.makedirs(os.path.dirname(os.path.join(program, name)) if name else folder, exist_ok=True)
        with open(os.path.join(program, name) if name else program, "wb") as file:
            file.write(text.encode(errors="replace"))
    return program


def _run(code: Any, name: str, evaluation: Evaluation) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    path = module.__file__ = evaluation.fields["evaluator"]
    module.__package__ = evaluation.fields["package"]
    exec(code if isinstance(code, types.CodeType) else compile(code, path, "exec"), vars(module))
    return module


def _openevolve(code: Any, evaluation: Evaluation, settings: dict[str, Any]) -> Report:
    path, program = evaluation.fields["evaluator"], evaluation.program
    sys.argv = [path]
    module = _run(code, "evaluation_module", evaluation)
    thresholds = settings["thresholds"]
    if thresholds is None or not hasattr(module, "evaluate_stage1"):
        metrics, artifacts = _parts(module.evaluate(program, **settings["arguments"]))
    else:
        metrics, artifacts = _parts(module.evaluate_stage1(program))
        for number, threshold in enumerate(thresholds[:2], 2):
            stage = getattr(module, f"evaluate_stage{number}", None)
            if not stage or _failed(metrics) or not (_fitness(metrics, ["error"], bool) or 0.0) >= threshold:
                if stage:
                    evaluation.note("skipped")
                break
            later, more = _parts(stage(program))
            # That tool makes a float of every number as it merges, so that booleans count from here on.
            merged = {**metrics, **later}
            metrics = {
                name: float(v) if isinstance(v, bool) and name != "timeout" else v
                for name, v in merged.items()
            }
            metrics = (
                merged if _failed(merged) else {name: v for name, v in metrics.items() if name != "error"}
            )
            artifacts = {**artifacts, **more}
    fitness = _fitness(metrics, settings["features"])
    return {
        "metrics": metrics,
        "artifacts": artifacts,
        "fitness": _fitness(metrics, []) if fitness is None else fitness,
    }


def _parts(result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(result, types.CoroutineType):
        result = importlib.import_module("asyncio").run(result)
    metrics = getattr(result, "metrics", result)
    if not isinstance(metrics, dict):
        raise TypeError(f"the evaluator returned {type(metrics).__name__}, and not a dictionary of metrics")
    metrics = {name: _number(value) for name, value in metrics.items()}
    return metrics, dict(getattr(result, "artifacts", None) or {})


def _number(value: Any) -> Any:
    """Convert a scalar of NumPy or a similar library to Python's own, and return anything else as it is."""
    return value.item() if getattr(type(value), "item", None) and getattr(value, "ndim", None) == 0 else value


def _failed(metrics: dict[str, Any]) -> bool:
    error = metrics.get("error")
    said = isinstance(error, str) and error.lower() not in ("", "none", "null")
    return metrics.get("timeout") is True or error is True or said


def _fitness(metrics: dict[str, Any], left_out: list[str], also: type | None = None) -> float | None:
    """The combined score, or the mean of the other numbers. Booleans count only if `also` is bool."""
    if "combined_score" in metrics:
        try:
            return float(metrics["combined_score"])
        except (TypeError, ValueError):
            return math.nan
    numbers = [
        value
        for name, value in metrics.items()
        if name not in left_out and isinstance(value, (int, float)) and (also or not isinstance(value, bool))
    ]
    return float(sum(numbers) / len(numbers)) if numbers else None


def _shinka(code: Any, evaluation: Evaluation, settings: dict[str, Any]) -> Report:
    path, program = evaluation.fields["evaluator"], evaluation.program
    results = os.path.join(os.path.dirname(program), "results")
    os.mkdir(results)
    flags = {"program_path": program, "results_dir": results, **settings["arguments"]}
    sys.argv = [path, *(part for name, value in flags.items() for part in (f"--{name}", str(value)))]
    with contextlib.suppress(SystemExit):  # its files say how it went
        _run(code, "__main__", evaluation)
    report = {}
    for name in ("metrics", "correct"):
        try:
            with open(os.path.join(results, f"{name}.json"), "rb") as file:
                report[name] = json.load(file)
        except FileNotFoundError:
            return {"status": "crash", "raised": f"the evaluator ended without writing {name}.json"}
    return report


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.item() if getattr(value, "size", 0) == 1 and hasattr(value, "item") else str(value)


def _raised(error: BaseException, program: str, task: str) -> Report:
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename.startswith(program)] or [
        f for f in frames if f.filename.startswith(task)
    ]
    where = f" (line {own[-1].lineno} of {os.path.basename(own[-1].filename)})" if own else ""
    if isinstance(error, SyntaxError):
        return {"status": "syntax", "raised": f"{type(error).__name__}: {error}"}
    status = "limit" if isinstance(error, MemoryError) else "error"
    return {"status": status, "raised": f"{type(error).__name__}: {error}{where}"}


def _watch(workspace: Any) -> Callable[[], Report]:
    """Record the files and variables that are looked for. Returns a function that reports the denied ones."""
    opened: dict[tuple[str, bool], None] = {}
    unset: dict[str, None] = {}
    kind, look_up, stat = type(os.environ), type(os.environ).__getitem__, os.stat

    def note_file(event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(details[0], (str, os.PathLike)) and len(opened) < 100_000:
            opened[os.path.abspath(details[0]), bool(details[2] & (os.O_WRONLY | os.O_RDWR))] = None
        elif event in ("os.listdir", "os.scandir"):
            note_if_missing(details[0])

    def note_if_missing(path: Any) -> None:
        """Record a missing path, since code that checks before it opens a file raises no usual error."""
        is_missing = isinstance(path, (str, os.PathLike)) and not os.access(path, os.F_OK)
        if is_missing and len(opened) < 100_000 and os.path.abspath(path).startswith(workspace.root):
            opened[os.path.abspath(path), False] = None

    def noting_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return stat(path, **options)
        except FileNotFoundError:
            if options.get("dir_fd") is None:
                note_if_missing(path)
            raise

    def note_variable(environment: Any, name: str) -> Any:
        try:
            return look_up(environment, name)
        except KeyError:
            frame: Any = sys._getframe(1)
            while frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
                frame = frame.f_back
            if frame.f_code.co_filename.startswith(workspace.top) or "KEY" in name:  # libraries try many
                unset[name] = None
            raise

    def denied(path: str, writing: bool) -> bool:
        if path.startswith(os.path.dirname(__file__)):  # for a warning or a traceback
            return False
        if writing and not os.path.exists(path):
            return not path.startswith((*workspace.writable, "/dev/shm"))
        try:
            os.close(os.open(path, (os.O_WRONLY if writing else os.O_RDONLY) | getattr(os, "O_NONBLOCK", 0)))
        except PermissionError:
            return True
        except OSError:  # the copy may lack what the original has
            return path.startswith(workspace.root) and not path.endswith(".pyc") and not os.path.exists(path)
        return False

    sys.addaudithook(note_file)
    os.stat = noting_stat
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.update([noting_stat] * (stat in functions))
    kind.__getitem__ = note_variable  # type: ignore[method-assign]
    return lambda: {
        "denied": [use for use in list(opened) if denied(*use)][:2000],
        "unset": list(unset)[:100],
    }
