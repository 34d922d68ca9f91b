"""`claude:NAME`: Claude Code's `claude -p` as a plain model."""

import json
import re
import time
from dataclasses import dataclass, field, replace
from typing import Any

from ulmus.core.errors import UlmusError, Warn
from ulmus.core.model import Request
from ulmus.models.hosted import anthropic_api
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.faults import Fault, Kind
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

_PACKAGE = "@anthropic-ai/claude-code"
_ARGUMENTS = (
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--verbose",
    "--system-prompt-file=../preamble",
    "--safe-mode",  # no CLAUDE.md, skills, plugins, hooks or MCP servers; --bare would drop the login too
    "--setting-sources=",
    "--tools=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--permission-mode=dontAsk",
    "--no-session-persistence",
    "--max-turns=1",
    # Any reply spends this. Without it, one that is cut off, empty or refused is followed by more requests.
    "--max-budget-usd=0.000000001",
)
_VARIABLES = {
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "DISABLE_COMPACT": "1",
    "FORCE_PROMPT_CACHING_5M": "1",  # a write to its usual cache, of an hour, costs more than caps allow for
}
_LEVELS = ("low", "medium", "high", "xhigh", "max")
_LEAST_THINKING = 1024  # tokens; where thinking has a budget, the service refuses a limit that is not higher
_NEVER_CONNECTED = re.compile(r"ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UNREACH|certificate", re.I)
_LOG_IN = "Run `claude auth login` and choose your subscription"


def load(spec: ModelSpec, warn: Warn) -> ProgramModel:
    name, effort = model_name(spec), nearest_effort(spec.reasoning_effort, _LEVELS)
    login = inherited("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN")  # the second is a subscription's too
    program = Program("claude", find_program("claude", _PACKAGE), _PACKAGE, _VARIABLES | login)
    account, name = _account_and_model(program, name)
    api = ClaudeApi(program, name, effort, spec.reasoning_effort != "none", states_dollars=not spec.price)
    listed = listed_price(name.removesuffix("[1m]"), "https://api.anthropic.com", "anthropic")
    return ProgramModel(spec, api, listed, _plan(account), warn)


def _account_and_model(program: Program, name: str) -> tuple[dict[str, Any], str]:
    """Who would pay, and the model that an alias stands for. No model is called."""
    questions = "".join(
        json.dumps({"type": "control_request", "request_id": what, "request": {"subtype": what}}) + "\n"
        for what in ("initialize", "get_settings")
    )
    arguments = [*_ARGUMENTS, f"--model={name}"]
    with starting(program.path), program.run(arguments, questions, files={"preamble": "."}) as running:
        responses = [json_object(line).get("response") or {} for _, line in running.lines(STARTUP_TIMEOUT)]
        answers = {one.get("request_id"): one.get("response") or {} for one in responses}
        if "account" not in answers.get("initialize", {}):
            raise running.failure(has_begun=False)
    applied = answers.get("get_settings", {}).get("applied") or {}
    return answers["initialize"]["account"], applied.get("model") or name


def _plan(account: dict[str, Any]) -> str:
    is_direct = account.get("apiProvider", "firstParty") == "firstParty"
    if is_direct and (plan := account.get("subscriptionType")):
        return f"your {plan} subscription"
    source = account.get("apiKeySource") or account.get("tokenSource", "none")
    if is_direct and source in ("claude.ai", "CLAUDE_CODE_OAUTH_TOKEN"):
        return "your Claude subscription"
    if is_direct and source == "none":
        raise UlmusError(f"claude is not logged in. {_LOG_IN}.")
    payer = source if is_direct else account["apiProvider"]
    raise UlmusError(
        f"claude would bill an API account ({payer}), and not a subscription. {_LOG_IN}, or use an "
        "anthropic: model."
    )


@dataclass
class _Reply:
    """The service's stream, which the program passes on."""

    has_begun: bool = False
    model: str = ""
    parts: list[str] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    stop_reason: str | None = None

    def add(self, event: dict[str, Any]) -> None:
        message, delta = event.get("message") or {}, event.get("delta") or {}
        self.has_begun, self.model = True, message.get("model") or self.model
        counts = message.get("usage") or event.get("usage") or {}
        self.usage |= {name: count for name, count in counts.items() if count}
        self.stop_reason = delta.get("stop_reason") or self.stop_reason
        if delta.get("type") == "text_delta":
            self.parts.append(delta["text"])

    def answer(self, dollars: float | None) -> Answer:
        content, usage = [{"type": "text", "text": "".join(self.parts)}], {"input_tokens": 0, **self.usage}
        answer = anthropic_api.read({"content": content, "usage": usage, "stop_reason": self.stop_reason})
        if self.stop_reason == "tool_use":
            answer = replace(answer, text="the model called a tool, and has none", finish="refused")
        return replace(answer, dollars=dollars, model=self.model)


class ClaudeApi(Api):
    completes = False
    added_tokens = 1000  # it adds its name, the date and the account's e-mail address: under 1,000 bytes

    def __init__(
        self, program: Program, model: str, effort: str | None, thinks: bool, *, states_dollars: bool
    ) -> None:
        self.address = program.path
        self._program, self._model = program, model
        self._thinks, self._states_dollars = thinks, states_dollars
        self._arguments = [*_ARGUMENTS, f"--model={model}", *([f"--effort={effort}"] if effort else [])]

    def body(self, request: Request) -> dict[str, Any]:
        return body_of(request)

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        content = [{"type": "text", "text": body["prompt"]}]
        # `client_composed` makes it plain text, in which neither /command nor @path means anything.
        message = {"type": "user", "message": {"role": "user", "content": content}, "client_composed": True}
        files, variables = {"preamble": body["preamble"]}, self._variables(body["max_tokens"], timeout)
        reply, has_started = _Reply(), False
        error: dict[str, Any] = {}
        limit: dict[str, Any] = {}
        text = json.dumps(message) + "\n"
        with self._program.run(self._arguments, text, files=files, variables=variables) as running:
            for event in (json_object(line) for is_error, line in running.lines(timeout) if not is_error):
                match event:
                    case {"type": "system", "subtype": "init"}:
                        has_started = True
                        self._check_no_tools(event)
                    case {"type": "system", "status": "requesting"} if reply.has_begun:
                        break  # it would ask a second time
                    case {"type": "system", "subtype": "model_refusal_no_fallback"}:
                        # It keeps back the end of the stream, which has the counts.
                        return Answer("the model refused", "refused", model=reply.model)
                    case {"type": "stream_event"}:
                        reply.add(event["event"])
                    case {"type": "rate_limit_event"}:
                        limit = event["rate_limit_info"]
                    case {"type": "assistant", "error": _}:
                        error = event
                    case {"type": "result"} if reply.stop_reason:
                        return reply.answer(event.get("total_cost_usd") if self._states_dollars else None)
                    case {"type": "result"}:
                        raise self._failure(event, error, limit, may_be_billed=reply.has_begun)
            else:
                if not reply.stop_reason:
                    raise running.failure(has_begun=has_started)
        if not reply.stop_reason:
            raise Fault(None, "the reply broke off", may_be_billed=True)
        return reply.answer(None)

    def _variables(self, max_tokens: int, timeout: float) -> dict[str, str]:
        own_timeouts = (
            "API_TIMEOUT_MS",
            "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
            "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
        )
        return {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(max_tokens),
            **dict.fromkeys(own_timeouts, str(round(1000 * (timeout + 60)))),  # so that ours comes first
            **({} if self._thinks and max_tokens > _LEAST_THINKING else {"MAX_THINKING_TOKENS": "0"}),
        }

    def _check_no_tools(self, start: dict[str, Any]) -> None:
        if kept := start.get("tools") or start.get("mcp_servers"):
            raise UlmusError(
                f"{self.address} keeps tools that Ulmus turned off ({kept!s:.200}), so it was stopped. "
                "Check your organisation's managed settings, or use an anthropic: model."
            )

    def _failure(
        self, result: dict[str, Any], error: dict[str, Any], limit: dict[str, Any], *, may_be_billed: bool
    ) -> Exception:
        status, cause = result.get("api_error_status"), error.get("error")
        said = " ".join(str(result.get("result") or "the reply broke off").split())[:500]
        # A passing 429 is "rejected" too, but names no allowance.
        is_used_up = limit.get("status") == "rejected" and (
            limit.get("resetsAt") or limit.get("rateLimitType")
        )
        if is_used_up or error.get("api_error") == "usage_limit_reached":
            wait = (limit.get("resetsAt") or 0) - time.time()
            return Fault(429, said, wait if wait > 0 else None, is_usage_limit=True)
        if cause == "rate_limit":  # its words are "not your usage limit", which would read as no credit
            return Fault(429, "the service is limiting requests", may_be_billed=may_be_billed)
        if cause == "authentication_failed":
            return UlmusError(f"claude is not logged in ({said}). {_LOG_IN}, then run again.")
        was_heard = status is None and not _NEVER_CONNECTED.search(said)
        fault = Fault(status, said, may_be_billed=may_be_billed or was_heard or status == 504)
        if cause == "model_not_found" or fault.kind == Kind.MISSING:
            return UlmusError(
                f"Your subscription has no model {self._model} ({said}). Give another as --model, such as "
                "claude:sonnet; /model in claude lists them."
            )
        return fault
