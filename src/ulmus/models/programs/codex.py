"""`codex:NAME`: OpenAI's `codex exec` as a plain model."""

import contextlib
import json
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from ulmus.core.errors import UlmusError, Warn, unknown
from ulmus.core.model import Request
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.faults import Fault, Kind, complaint
from ulmus.models.hosted.prices import listed_price
from ulmus.models.programs.model import (
    STARTUP_TIMEOUT,
    ProgramModel,
    body_of,
    model_name,
    nearest_effort,
    starting,
)
from ulmus.models.programs.process import Program, find_program, inherited, json_object
from ulmus.models.spec import ModelSpec

_PACKAGE = "@openai/codex"
_ARGUMENTS = (
    "exec",
    "--json",
    "--strict-config",  # a version that does not know one of the settings below stops
    "--ephemeral",
    "--ignore-user-config",
    "--ignore-rules",
    "--skip-git-repo-check",
    "--sandbox=read-only",
)
_FEATURES_OFF = (
    *("shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation", "sleep_tool"),
    *("apps", "plugins", "hooks", "memories", "goals", "tool_suggest", "browser_use", "computer_use"),
    *("fast_mode", "unbounded_connection_retries"),
    "incremental_tools",  # with it, the preamble is sent twice
)
_SETTINGS = {
    **{f"features.{name}": False for name in _FEATURES_OFF},
    "model_instructions_file": "../preamble",
    "model_catalog_json": "../models.json",
    "approval_policy": "never",
    "web_search": "disabled",
    "agents.enabled": False,
    "tools.update_plan.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.bundled.enabled": False,
    "skills.include_instructions": False,
    "project_doc_max_bytes": 0,
    "project_root_markers": [],
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "include_apps_instructions": False,
    "include_collaboration_mode_instructions": False,
    "analytics.enabled": False,
    # The built-in provider's retries cannot be set. One with no address goes to the same service.
    "model_provider": "ulmus",
    "model_providers.ulmus.name": "OpenAI",
    "model_providers.ulmus.requires_openai_auth": True,
    "model_providers.ulmus.request_max_retries": 0,
    "model_providers.ulmus.stream_max_retries": 0,
}
# A model's entry in the catalogue brings tools and instructions that no setting turns off.
_WITHOUT_TOOLS: dict[str, Any] = {
    "tool_mode": "direct",
    "shell_type": "disabled",
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
    "model_messages": None,
    "base_instructions": "",
}
_VARIABLES = {
    "CODEX_EXEC_SERVER_URL": "none",  # no machine for a tool to act on
    "RUST_LOG": "error,codex_api::sse=trace",  # `exec` prints only whole messages, but this logs each event
    "TZ": "UTC",  # it gives the end of a usage limit in words
}
_EVENT = "SSE event: "
# It words some of the service's errors itself, and leaves out their status.
_STATUSES = {
    r"log(ging)? ?in again|sign(ing)? in again|not logged in": 401,
    r"upgrade to plus|quota exceeded|out of credits|spend cap": 402,
    r"model is not supported": 404,
    r"context window|exceeds the maximum length": 413,
    r"at capacity|high demand": 503,
}
_LOG_IN = "Run `codex login` and sign in with ChatGPT"


def load(spec: ModelSpec, warn: Warn) -> ProgramModel:
    name = model_name(spec)
    # No setting keeps it from reading the AGENTS.md and skills in its home. So it gets an empty one, with
    # links through which it reads and renews its login, under the lock that the user's own sessions take.
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()
    program = Program(
        "codex",
        find_program("codex", _PACKAGE),
        _PACKAGE,
        _VARIABLES | inherited("CODEX_CA_CERTIFICATE"),
        links={f"home/{file}": str(home / file) for file in ("auth.json", "auth.lock")},
        homes=("HOME", "CODEX_HOME"),
    )
    _check_login(program)
    entry = _catalogue_entry(program, name)
    levels = [level["effort"] for level in entry.get("supported_reasoning_levels", ())]
    version = _ask(program, r"codex-cli (\S+)", "--version")[1]
    api = CodexApi(program, entry, nearest_effort(spec.reasoning_effort, levels), version)
    listed = listed_price(name, "https://api.openai.com/v1", "openai")
    return ProgramModel(spec, api, listed, "your ChatGPT subscription", warn)


def _ask(program: Program, answer: str, *arguments: str) -> re.Match[str]:
    """The first line of the output that matches `answer`. No model is called."""
    with starting(program.path), program.run(arguments) as running:
        matches = [re.match(answer, line) for _, line in running.lines(STARTUP_TIMEOUT)]
        if not (match := next(filter(None, matches), None)):
            raise running.failure(has_begun=False)
    return match


def _check_login(program: Program) -> None:
    statuses = "Logged in using ChatGPT|Not logged in|Logged in|API key"
    status = _ask(program, statuses, "login", "status")[0]
    if status == "Not logged in":
        raise UlmusError(
            f"codex is not logged in. {_LOG_IN}. If it keeps its login in the system's keyring, add "
            "`-c cli_auth_credentials_store=file`."
        )
    if status != "Logged in using ChatGPT":
        raise UlmusError(
            f"codex would bill an API account, and not a subscription. {_LOG_IN}, or use an openai: model."
        )


def _catalogue_entry(program: Program, name: str) -> dict[str, Any]:
    catalogue = json_object(_ask(program, r'\{.*"models".*', "debug", "models")[0])
    entries: dict[str, dict[str, Any]] = {entry["slug"]: entry for entry in catalogue.get("models", ())}
    if name not in entries:
        shown = (slug for slug, entry in entries.items() if entry.get("visibility") != "hide")
        raise unknown("codex model", name, shown, "A newer model may need a newer codex.")
    return entries[name]


@dataclass
class _Reply:
    """What the program prints of a reply, and what its log adds."""

    messages: list[str] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    has_begun: bool = False
    calls_tool: bool = False

    def add_log(self, line: str) -> None:
        event = json_object(line.partition(_EVENT)[2])
        self.has_begun |= bool(event)
        response = event.get("response") or {}
        self.model = response.get("model") or self.model
        if usage := response.get("usage"):
            cache = usage.get("input_tokens_details") or {}
            self.usage = usage | {
                "cached_input_tokens": cache.get("cached_tokens"),
                "cache_write_input_tokens": cache.get("cache_write_tokens"),
            }
        self.calls_tool |= (event.get("item") or {}).get("type", "").endswith("_call")

    def answer(self, finish: Literal["stop", "length", "refused"], reason: str = "") -> Answer:
        return Answer(
            reason or "\n\n".join(self.messages),
            finish,
            self.usage.get("input_tokens"),
            self.usage.get("output_tokens"),
            self.usage.get("cached_input_tokens") or 0,
            self.usage.get("cache_write_input_tokens") or 0,
            model=self.model,
        )


class CodexApi(Api):
    completes = False
    fixed_limit = 128_000  # it sends no limit, so this is the models' own

    def __init__(self, program: Program, entry: dict[str, Any], effort: str | None, version: str) -> None:
        self.address = program.path
        self._program, self._model = program, entry["slug"]
        self._catalogue = json.dumps({"models": [entry | _WITHOUT_TOOLS]})
        self._settings = {
            **_SETTINGS,
            "model_providers.ulmus.http_headers.version": version,  # as the built-in provider sends it
            **({"model_reasoning_effort": effort} if effort else {}),
        }

    def body(self, request: Request) -> dict[str, Any]:
        return body_of(request)

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        own_timeout = {"model_providers.ulmus.stream_idle_timeout_ms": round(1000 * (timeout + 60))}
        settings = (
            f"--config={name}={json.dumps(it)}" for name, it in (self._settings | own_timeout).items()
        )
        arguments = [*_ARGUMENTS, *settings, f"--model={self._model}", "-"]
        files = {"preamble": body["preamble"], "models.json": self._catalogue}
        reply, has_started = _Reply(), False
        end: dict[str, Any] = {}
        with self._program.run(arguments, body["prompt"], files=files) as running:
            for is_error, line in running.lines(timeout):
                if is_error:
                    reply.add_log(line)
                if reply.calls_tool:
                    # It would tell the model that there is no such tool, and ask again, without end.
                    return Answer("the model called a tool, and has none", "refused", model=self._model)
                match event := {} if is_error else json_object(line):
                    case {"type": "turn.started"}:
                        has_started = True
                    case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                        reply.messages.append(text)
                    case {"type": "turn.completed" | "turn.failed"}:
                        end = event
            if not end and "exceeds the maximum length" in running.errors:
                raise Fault(413, "the prompt is too long for codex")
            if not end:
                raise running.failure(has_begun=has_started)
        reply.model, reply.usage = reply.model or self._model, end.get("usage") or reply.usage
        if end["type"] == "turn.completed":
            return reply.answer("stop")
        said = end["error"]["message"]
        if "reason: max_output_tokens" in said:
            return reply.answer("length")
        if re.search("reason: content_filter|flagged", said):
            return reply.answer("refused", "the service's filter stopped the reply")
        raise self._failure(said, has_begun=reply.has_begun or bool(reply.messages))

    def _failure(self, said: str, *, has_begun: bool) -> Exception:
        if re.search(r"hit your .{0,40}limit", said):
            return Fault(429, said, seconds_to_reset(said, datetime.now(UTC)), is_usage_limit=True)
        if numbered := re.search(r"status:? (\d{3})\b", said):
            status = int(numbered[1])
        else:
            worded = (status for words, status in _STATUSES.items() if re.search(words, said, re.I))
            status = next(worded, 400 if json_object(said) else 0)  # a 400's body is printed as it came
        # With no status, only a connection that was never made is sure to be free.
        may_be_billed = has_begun or status == 504 or (not status and "disconnected" in said)
        fault = Fault(status or None, complaint(json_object(said) or said), may_be_billed=may_be_billed)
        if fault.kind == Kind.KEY:
            return UlmusError(f"codex is not logged in ({fault.message:.300}). {_LOG_IN}, then run again.")
        if fault.kind == Kind.MISSING:
            return UlmusError(
                f"Your subscription has no model {self._model} ({fault.message:.300}). Give another as "
                "--model; /model in codex lists them."
            )
        return fault


def seconds_to_reset(said: str, now: datetime) -> float | None:
    """From "try again at 3:25 AM", which is today, or "at Jan 6th, 2027 8:55 PM". Both are in UTC."""
    found = re.search(r"again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", said)
    if not found:
        return None
    month, day, year, hour, minute, half = found.groups()
    with contextlib.suppress(ValueError):
        # By hand, since strptime follows the user's locale and codex does not.
        months = "JanFebMarAprMayJunJulAugSepOctNovDec"
        date = now.replace(int(year), months.index(month) // 3 + 1, int(day)) if month else now
        reset = date.replace(hour=int(hour) % 12 + 12 * (half == "P"), minute=int(minute), second=0)
        wait = (reset + timedelta(minutes=1) - now).total_seconds()  # it leaves out the seconds
        return wait if wait > 0 else None
    return None
