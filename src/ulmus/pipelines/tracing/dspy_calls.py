"""Tracing DSPy's model calls. From version 3.5 it has a transport of its own; before that it used httpx."""

import copy
import functools
import importlib
import importlib.util
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ulmus.core import secrets
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.faults import Fault
from ulmus.pipelines.tracing import context
from ulmus.pipelines.tracing.own_calls import NO_LIMIT, Outgoing
from ulmus.pipelines.tracing.trace import Trace

_EXECUTION = "dspy.clients.execution"


@functools.cache
def follow_dspy() -> None:
    """From now on, a call that DSPy makes in a rollout goes through its trace."""
    if not importlib.util.find_spec(_EXECUTION):
        return
    execution: Any = importlib.import_module(_EXECUTION)
    execute, execute_async = execution.execute, execution.aexecute

    def execute_traced(lm: Any, call: Any) -> Any:
        return _through(trace, lm, call, execute) if (trace := context.current()) else execute(lm, call)

    async def execute_async_traced(lm: Any, call: Any) -> Any:
        if not (trace := context.current()):
            return await execute_async(lm, call)
        return await context.off_the_loop(
            lambda wait: _through(trace, lm, call, lambda *both: wait(execute_async(*both)))
        )

    execution.execute, execution.aexecute = execute_traced, execute_async_traced


def _through(trace: Trace, lm: Any, call: Any, execute: Callable[[Any, Any], Any]) -> Any:
    """The run makes each try and keeps each reply, so DSPy's own retries and cache are left out."""
    from dspy.clients.call_result import combine

    lm = copy.copy(lm)
    lm.num_retries = 0
    secrets.add([str((lm.kwargs | call.options).get("api_key") or "")], sure=False)
    results = [_one(trace, lm, replace(one, n=1, cache=False), execute) for one in call.candidates()]
    return results[0] if len(results) == 1 else combine(results, model_type=lm.model_type)


def _one(trace: Trace, lm: Any, call: Any, execute: Callable[[Any, Any], Any]) -> Any:
    from dspy.clients.call_result import CallResult, response_text
    from dspy.clients.execution import request_to_dict
    from dspy.clients.lm15_boundary import history_messages

    errors: list[Exception] = []

    def send() -> tuple[Answer, str]:
        try:
            result = execute(lm, call)
        except Exception as error:
            errors.append(error)
            raise _fault(error) from None
        usage, details = result.usage, result.usage.get("prompt_tokens_details") or {}
        answer = Answer(
            response_text(result.responses[0]) or "",
            prompt_tokens=usage.get("prompt_tokens"),
            tokens=usage.get("completion_tokens"),
            read=details.get("cached_tokens") or 0,
            written=details.get("cache_creation_tokens") or 0,
        )
        return answer, json.dumps(result.dump())

    outgoing = Outgoing(
        lm.model.partition("/")[2] or lm.model,
        str(lm.kwargs.get("api_base") or ""),
        json.dumps([request_to_dict(call.request), call.rollout_id], sort_keys=True, default=str),
        lm.kwargs,
        call.request.config.max_tokens or NO_LIMIT,
        [str(message.get("content")) for message in history_messages(call.request)],
        send,
    )
    try:
        return CallResult.load(json.loads(trace.send(outgoing)))
    except Fault:
        raise errors[-1] from None


def _fault(error: Exception) -> Fault:
    from dspy.utils import exceptions

    statuses = {
        exceptions.LMAuthError: 401,
        exceptions.LMConfigurationError: 401,
        exceptions.LMBillingError: 402,
        exceptions.LMUnsupportedModelError: 404,
        exceptions.ContextWindowExceededError: 413,
        exceptions.LMRateLimitError: 429,
    }
    usual = None if exceptions.is_retryable_lm_error(error) else 400
    status = next((status for kind, status in statuses.items() if isinstance(error, kind)), None)
    status = status or getattr(error, "status", None) or usual
    is_lost = status in (None, 408, 504) and "refused" not in str(error).lower()
    return Fault(status, str(error)[:2000], getattr(error, "retry_after", None), may_be_billed=is_lost)
