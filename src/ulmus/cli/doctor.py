"""What this machine can confine, accelerate and reach."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterator

from ulmus import models
from ulmus.core.errors import UlmusError, missing_extra
from ulmus.core.version import build
from ulmus.sandbox import MB, Limits, confined
from ulmus.sandbox.commands.workspace import Workspaces
from ulmus.sandbox.limits import limits_for
from ulmus.tasks.settings import OWN_LIMITS


def findings() -> Iterator[tuple[str, str]]:
    """Give each topic with what was found, without any network request."""
    versions = f"{importlib.metadata.version('ulmus')} on Python {platform.python_version()}"
    yield "Ulmus", f"{versions}, {platform.system()} {platform.release()} ({platform.machine()})"
    yield from _sandbox()
    yield _commands()
    yield from _beyond()
    yield from _engine()


def _sandbox() -> Iterator[tuple[str, str]]:
    limits = limits_for(OWN_LIMITS["memory"])
    try:
        confined(limits).close()
    except (OSError, UlmusError) as error:
        yield "Sandbox", f"NOT confined: {error}"
        yield (
            "",
            "Programs run only with --allow-unconfined, behind a weak guard in a process that can be killed.",
        )
        yield "", "They could then read and write your files, use the network and start or signal processes."
        return
    from ulmus.sandbox import landlock

    yield "Sandbox", f"confined by Landlock (ABI {landlock.version()}) and seccomp; the self-test passed"
    sizes = f"{limits.memory // MB} MB of memory, {limits.scratch // MB} MB of scratch space"
    yield "Limits", f"{sizes}, {limits.result // MB} MB returned, {limits.output // MB} MB printed"


def _commands() -> tuple[str, str]:
    try:
        with contextlib.closing(Workspaces("kernel", None, OWN_LIMITS["memory"])) as workspaces:
            workspaces.started()
    except UlmusError as error:
        return "Commands", f"no repository can be run. {error}"
    return "Commands", "a repository's commands can be confined; the self-test passed"


def _beyond() -> Iterator[tuple[str, str]]:
    try:
        confined(Limits(), "gvisor").close()
        yield "gVisor", "--sandbox gvisor works; the self-test passed"
    except (OSError, UlmusError) as error:
        yield "gVisor", f"not available: {error}"
    try:
        yield "Cluster", f"Ray {importlib.metadata.version('ray')}; each node needs that, and Ulmus {build()}"
    except importlib.metadata.PackageNotFoundError:
        yield "Cluster", str(missing_extra("--cluster", "cluster"))


def _engine() -> Iterator[tuple[str, str]]:
    try:
        import torch
        from huggingface_hub import try_to_load_from_cache

        from ulmus.models.embedded.hardware import detect
    except ModuleNotFoundError:
        yield "Device", str(missing_extra("The embedded engine", "local"))
        return
    hardware = detect()
    yield "Device", f"{hardware.device}: {hardware.label}, with torch {torch.__version__}"
    cached = isinstance(try_to_load_from_cache(models.DEFAULT.removeprefix("hf:"), "model.safetensors"), str)
    yield (
        "Model",
        f"{models.DEFAULT} {'is downloaded' if cached else 'will be downloaded on first use (270 MB)'}",
    )
