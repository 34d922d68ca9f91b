"""A hosted model that is reached through a program, and what the programs have in common."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ulmus.core.errors import UlmusError, UsageError, Warn, unknown
from ulmus.core.model import Request
from ulmus.models.hosted.api import Api
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.prices import Price
from ulmus.models.spec import EFFORTS, ModelSpec

STARTUP_TIMEOUT = 60.0  # seconds for a program to say who is logged in, and which models it has
_CONCURRENCY = 4  # each call is a large process, and a subscription has low limits
_NO_PREAMBLE = "Answer the user's message."  # with none, a program would use its own


class ProgramModel(HostedModel):
    """`plan` names the subscription that pays."""

    def __init__(self, spec: ModelSpec, api: Api, listed: Price | None, plan: str, warn: Warn) -> None:
        if spec.api_base:
            warn(f"{spec.name} ignores the address {spec.api_base}: its login goes only to its maker.")
        spec = spec.model_copy(update={"concurrency": spec.concurrency or _CONCURRENCY})
        super().__init__(spec, api, None, listed, warn)
        self._route = f"{spec.name} through {api.address}, paid by {plan} and not by an API key"

    @property
    def route(self) -> str:
        return self._route


def model_name(spec: ModelSpec) -> str:
    """The NAME of `KIND:NAME`, which no program can take for an option."""
    name = spec.name.partition(":")[2]
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}(\[1m\])?", name):
        raise UsageError(f"{spec.name!r} is not a model's name. Write one such as claude:sonnet.")
    return name


def nearest_effort(effort: str | None, levels: Sequence[str]) -> str | None:
    """The one among a model's `levels` that is nearest to the setting `reasoning_effort`."""
    if effort is None:
        return None
    if effort not in EFFORTS:
        raise unknown("reasoning effort", effort, EFFORTS)
    known = (level for level in EFFORTS if level in levels)
    return min(known, key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(effort)), default=None)


def body_of(request: Request) -> dict[str, Any]:
    """The programs take no temperature, seed or stop texts, and refuse an empty message."""
    preamble, prompt = request.preamble, "".join([*request.background, request.prompt])
    if not prompt.strip():
        preamble, prompt = "", preamble if preamble.strip() else "."
    return {
        "preamble": preamble if preamble.strip() else _NO_PREAMBLE,
        "prompt": prompt.encode(errors="replace").decode(),
        "max_tokens": request.max_tokens,
    }


@contextlib.contextmanager
def starting(path: str) -> Iterator[None]:
    """Around the questions that a program is asked once, which nothing tries again."""
    try:
        yield
    except Fault as fault:
        what = f"gave no answer in {STARTUP_TIMEOUT:g} s" if fault.timed_out else f"failed ({fault})"
        raise UlmusError(f"{path} {what}. Check that it starts in a terminal.") from None
