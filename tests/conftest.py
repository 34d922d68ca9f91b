import collections
import contextlib
import functools
import gc
import os
import signal

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tests import warm
from tests.services import Service
from tests.stand_ins import ROOT, with_readers
from ulmus import models
from ulmus.core import secrets
from ulmus.run import database
from ulmus.sandbox import MB, Limits, confined
from ulmus.sandbox.evaluator import access
from ulmus.sandbox.opening import BACKENDS
from ulmus.tasks import threads
from ulmus.tasks.fork_server import ForkServer

# A shell starts background jobs with SIGINT ignored, which the runs that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may start this machine's own copy of these programs, which would spend its owner's subscription.
os.environ.update(ULMUS_CLAUDE="/nonexistent/claude", ULMUS_CODEX="/nonexistent/codex")

# Packed weights stay out of the user's own cache.
os.environ["HF_ASSETS_CACHE"] = str(ROOT / ".pytest_cache/assets")

describe = access.describe_interpreter
own_python = functools.cache(lambda: describe(None))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """A model's threads stall on shared cores: slow tests get cores of their own, quick ones one thread."""
    if not (worker := getattr(config, "workerinput", None)):
        return
    threadpool_limits(1, "blas")  # NumPy is loaded by now, and has counted all the cores
    if config.option.markexpr != "slow":
        os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    else:
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[int(worker["workerid"][2:]) :: worker["workercount"]] or cores)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries make a million objects that stay, and the collector would visit them again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases = collections.Counter()
    for item in items:
        if marker := item.get_closest_marker("slow_after"):
            cases[item.function] += 1
            if cases[item.function] > marker.args[0]:
                item.add_marker("slow")


@pytest.fixture(scope="session")
def warm_processes():
    with contextlib.ExitStack() as stack:
        runners = stack.enter_context(contextlib.closing(warm.Runners(BACKENDS["kernel"])))
        yield runners, functools.cache(lambda: stack.enter_context(contextlib.closing(warm.Interpreter())))


@pytest.fixture(autouse=True)
def with_quick_starts(request, monkeypatch, warm_processes):
    """Share the processes of `warm.py`, start no watchdog for stalls, and do not wait for the disk."""
    if request.node.get_closest_marker("cold") or request.node.get_closest_marker("slow"):
        return
    runners, interpreter = warm_processes
    monkeypatch.setitem(BACKENDS, "kernel", runners)
    monkeypatch.setattr(warm, "interpreter", interpreter)
    monkeypatch.setattr(ForkServer, "spawned", lambda *given: interpreter().fork_server(ForkServer, *given))
    monkeypatch.setattr(access, "describe_interpreter", lambda path: describe(path) if path else own_python())
    monkeypatch.setattr(threads, "StallGuard", lambda *_: None)
    monkeypatch.setattr(database, "_SYNCHRONOUS", "OFF")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_the_users_services(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path.parent / "state" / tmp_path.name))
    endings = "_API_KEY", "_BASE_URL", "_API_BASE", "_PROXY", "_CUSTOM_HEADERS"
    for name in list(os.environ):
        if name.upper().endswith(endings) or name.startswith(("OPENAI_", "AZURE_", "AWS_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def without_other_tests_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._Known())


@pytest.fixture
def service():
    with Service() as service:
        yield service


@pytest.fixture(scope="session")
def sandbox():
    with confined(Limits(memory=256 * MB, scratch=4 * MB, result=2 * MB)) as sandbox:
        yield sandbox


@pytest.fixture
def encoders(monkeypatch):
    monkeypatch.setattr(models, "load_model", with_readers(models.load_model))


@pytest.fixture(params=["qwen3+odd-size", pytest.param("llama", marks=pytest.mark.slow)])
def each_runner(request, monkeypatch):
    """The tiny networks run on torch, and then on Ulmus's own kernels, which take 15 s to compile."""
    monkeypatch.setattr("tests.models.tiny.USUAL", request.param)


@pytest.fixture(scope="session")
def babbler():
    """A tiny random network in the real engine. It keeps to forms, and knows nothing."""
    from tests.models import tiny

    return tiny.engine(tiny.network(context=8192))


@pytest.fixture
def shared():
    if not (folder := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the shared data is not beside the checkout")
    return folder
