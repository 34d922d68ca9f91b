"""A subscription's usage limit pauses the run, for longer than any patience."""

import threading
import time

import pytest

from ulmus.core.errors import Stopped
from ulmus.core.model import Request
from ulmus.models.hosted import sender
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.python_api import wrap
from ulmus.models.spec import ModelSpec


def limited_until(end, told, warn):
    def model(prompt):
        if (left := end - time.monotonic()) > 0:
            raise Fault(429, "You have hit your limit", left if told else None, is_usage_limit=True)
        return "Yes."

    return wrap(model, ModelSpec(name="python:m", patience=0), warn)


@pytest.mark.parametrize("told", [True, False])
def test_the_request_is_answered_once_the_limit_is_renewed(told, monkeypatch):
    monkeypatch.setattr(sender, "_USED_UP_WAIT", 0.2)
    model = limited_until(time.monotonic() + 0.5, told, (warnings := []).append)
    assert model.generate([Request("?", chat=True)], threading.Event())[0].text == "Yes."
    assert "The run is paused" in warnings[0] and ("goes on at" if told else "tries again at") in warnings[0]


def test_a_paused_run_can_be_stopped():
    cancel = threading.Event()
    model = limited_until(time.monotonic() + 86_400, True, lambda warning: cancel.set())
    with pytest.raises(Stopped):
        model.generate([Request("?", chat=True)], cancel)
