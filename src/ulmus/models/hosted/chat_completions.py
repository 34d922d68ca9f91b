"""OpenAI's Chat Completions protocol, which most servers speak, and plain completions, which answer alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from ulmus.core.model import Request
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.messages import Message, messages_of
from ulmus.models.hosted.transport import DONE, Json, reported
from ulmus.models.hosted.usage import count, dollars_in

_FILTERS = "content_filter", "safety", "prohibited_content", "recitation", "refusal", "error_toxic"
_LIMITS = "length", "max_tokens", "model_length"
_FAILURES = "error", "abort", "insufficient_system_resource"  # OpenRouter's, vLLM's and DeepSeek's


def body(request: Request, effort: str | None) -> Json:
    """A request's parameters under this protocol's names. One that is None is not sent."""
    shared = {
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "top_p": request.top_p if request.top_p < 1 else None,
        "seed": request.seed % 2**31,
    }
    if not request.chat:
        return {**shared, "prompt": request.text, "stop": list(request.ends) or None}
    return {**shared, "messages": messages_of(request), "reasoning_effort": effort}


def written(message: Message, mark: Json) -> Json:
    """Not every server takes a list for the content, so it is one only where there is a mark."""
    return {"role": message.role, "content": message.blocks(mark) if mark else message.text}


def join(events: Iterator[Json]) -> Json | None:
    """A stream is whole once it has given a reason to finish, or has ended with the usage and `[DONE]`."""
    texts: list[str] = []
    refusals: list[str] = []
    whole: Json = {"usage": {}}
    finish, has_begun, is_counted = None, False, False
    for event in events:
        if event is DONE:
            finish = finish or ("stop" if is_counted else None)
            break
        choice = _choice(event, has_begun=has_begun)
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        texts.append(text := _text(delta.get("content")))
        refusals.append(delta.get("refusal") or "")
        has_begun = has_begun or any(value for name, value in delta.items() if name != "role")
        finish = choice.get("finish_reason") or finish
        usage = event.get("usage") or choice.get("usage") or {}
        is_counted = bool(usage) and not text
        whole["usage"].update((name, value) for name, value in usage.items() if value is not None)
        whole["model"] = event.get("model") or whole.get("model")
    message = {"content": "".join(texts), "refusal": "".join(refusals)}
    return {**whole, "choices": [{"message": message, "finish_reason": finish}]} if finish else None


def read(response: Json) -> Answer:
    usage = response.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    prompt, tokens = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if prompt is not None and (total := count(usage.get("total_tokens"))):
        tokens = max(tokens or 0, total - prompt)  # Gemini and xAI count reasoning in the total alone
    choice = _choice(response, has_begun=bool(tokens))
    reason = str(choice.get("finish_reason")).lower()
    is_filtered = reason.startswith(_FILTERS)  # Gemini adds why, and leaves out the message
    if reason in _FAILURES:
        raise reported(f"the server gave up on the reply ({reason})", has_begun=True)
    # Gemini also leaves it out when reasoning has taken all the room.
    message = choice.get("message") or {"content": "" if is_filtered else _plain_text(choice, reason)}
    refusal = message.get("refusal") or (is_filtered and f"a filter stopped it ({choice['finish_reason']})")
    return Answer(
        f"the model refused: {refusal!s:.300}" if refusal else _text(message.get("content")),
        "refused" if refusal else "length" if reason in _LIMITS else "stop",
        prompt,
        tokens,
        read=count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")) or 0,
        written=count(details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")) or 0,
        dollars=dollars_in(usage),
        model=str(response.get("model") or ""),
    )


def _choice(response: Json, *, has_begun: bool) -> Json:
    choice: Json = (response.get("choices") or [{}])[0]
    if (
        error := response.get("error")
        or choice.get("error")
        or (response.get("object") == "error" and response)
    ):
        raise reported(error, has_begun=has_begun)
    return choice


def _plain_text(choice: Json, reason: str) -> Any:
    """Raises `KeyError` for a choice that has neither a text nor a reason for having none."""
    return choice["text"] if reason == "none" else choice.get("text")


def _text(content: str | Sequence[Json] | None) -> str:
    """Mistral gives a list, with its reasoning in it."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part.get("type") == "text")
