"""Works out what the sandbox denied an evaluator while it scored the seed, and which flag would grant it."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ulmus.sandbox.evaluator.copy import TaskCopy
from ulmus.sandbox.evaluator.sandboxes import Outcome, Plan
from ulmus.sandbox.evaluator.workspace import Workspace

_PATH = r"/[^\s'\"`:,()]+"
_DENIED = re.compile(
    rf"({_PATH})['\"`]?\)?:? [^\n/]{{0,40}}Permission denied|Permission denied[^\n/]{{0,40}}({_PATH})"
)
_UNSEEN = re.compile(rf"No such file or directory: \W*({_PATH})")  # as gVisor hides a file
_GPU = re.compile(r"\b(cuda|nvidia|nvml|gpu|rocm)\b", re.IGNORECASE)
_JAVA_OFFLINE = re.compile(r"java\.net\.(Socket|UnknownHost|Connect)Exception")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")  # libraries look here, and cope if they cannot
# Libraries look upwards for these, and do without.
_SOUGHT_BY_TOOLS = re.compile(r"/(\.[^/]*|pyproject\.toml|setup\.(cfg|py)|tox\.ini|__pycache__(/.*)?)$")
_OURS = os.path.join(Path(__file__).parents[1], "")  # PyTorch, for one, reads the source of its callers
_MOST = 5


def remedies(outcome: Outcome, workspace: Workspace, plan: Plan, failure: str) -> list[str]:
    """List the advice for the user. `failure` may be empty, since an evaluator can hide a denial."""
    report = outcome.result if isinstance(outcome.result, dict) else {}
    said = f"{failure}\n{report}\n{outcome.output}".replace("\\n", "\n") if failure else ""
    found = [*_paths(report, said, workspace, plan.copy), *_variables(report, plan)]
    wanted_network = outcome.wanted_network or _JAVA_OFFLINE.search(f"{said}{report}{outcome.output}")
    if wanted_network and not plan.grants.network:
        found.append("It tried to use the network: grant that with --allow-network.")
    if _GPU.search(said) and not plan.grants.gpu:
        found.append("If it needs the GPU, grant that with --allow-gpu.")
    if "synchronize.py" in said or "SemLock" in said or "/dev/shm" in said:
        found.append("For multiprocessing on this machine, grant --allow-write /dev/shm.")
    if not found and re.search(r"No such file or directory: ['\"][^/]", said):
        found.append("Its working folder is a copy of the task's folder, and relative paths start there.")
    if module := re.search(r"No module named \W+([\w.]+)", said):
        found.append(
            f"{plan.access.python} has no {module[1]} that it may read: install it, or pick another "
            "environment with --python. A package from `pip install -e` needs --allow-read on its folder."
        )
    return list(dict.fromkeys(found))[:_MOST]


def _paths(report: dict[str, Any], said: str, workspace: Workspace, copy: TaskCopy) -> Iterator[str]:
    seen = report.get("denied")
    denied = (
        [(str(item[0]), bool(item[1])) for item in seen if isinstance(item, list) and len(item) == 2]
        if isinstance(seen, list)
        else []
    )
    known = {path for path, _ in denied}
    quoted = {first or second for first, second in _DENIED.findall(said)} - known
    quoted |= {path for path in _UNSEEN.findall(said) if os.path.exists(path.removeprefix(workspace.root))}
    for path, writing in [
        *denied,
        *((path, not os.path.exists(path.removeprefix(workspace.root))) for path in sorted(quoted)),
    ]:
        original = path.removeprefix(workspace.root)
        is_harmless = original.startswith(_SYSTEM) and original not in said
        if is_harmless or original.startswith((workspace.top, _OURS)):
            continue
        real = os.path.realpath(original)
        if writing:
            folder = shlex.quote(real if os.path.exists(real) else os.path.dirname(real))
            yield (
                f"It tried to write {original}: have it use `tempfile` or its working folder, or grant that "
                f"with --allow-write {folder}, which all workers then share."
            )
        elif not os.path.exists(original) or (not said and _SOUGHT_BY_TOOLS.search(original)):
            continue
        elif any(Path(original).is_relative_to(copy.place / name) for name in copy.hidden):
            yield f"It tried to read {original}, which is held out: move what both evaluators need elsewhere."
        else:
            yield f"It tried to read {original}: grant that with --allow-read {shlex.quote(real)}."


def _variables(report: dict[str, Any], plan: Plan) -> Iterator[str]:
    unset = report.get("unset")
    for name in map(str, unset if isinstance(unset, list) else []):
        if name in os.environ and name not in plan.access.environment:
            yield f"It looked for the variable {name}: grant that with --pass-env {name}."
