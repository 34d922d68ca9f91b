"""One contract for every back end: the kernel's, gVisor, and a sandbox behind `ulmus serve`."""

import contextlib
import functools
import os
from unittest import mock

import pytest

from tests.serving import TOKEN, serving
from ulmus.sandbox import MB, Limits, open_sandbox

SMALL = Limits(memory=256 * MB, scratch=4 * MB, result=2 * MB)
BACK_ENDS = ["kernel", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gvisor", "served"))]


@pytest.fixture(autouse=True)
def with_quick_starts():
    """Every test here is cold, since many change how a sandbox starts or watch it end."""


@pytest.fixture(scope="module")
def opened():
    """Gives an open sandbox of a back end: the last one, unless a test has closed that."""
    latest = {}
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, ULMUS_SERVE_TOKEN=TOKEN))
        url = functools.cache(lambda: stack.enter_context(serving("--sandbox=kernel")).url)

        def sandbox_of(name):
            if name not in latest or latest[name]._closed:
                kind = url() if name == "served" else name
                latest[name] = stack.enter_context(
                    open_sandbox(SMALL, kind, allow_unconfined=False, warn=print)
                )
            return latest[name]

        yield sandbox_of


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    return request.param


@pytest.fixture
def sandbox(back_end, opened):
    return opened(back_end)
