"""OpenAI's Responses protocol, which is the only one for some of its models."""

from collections.abc import Iterator

from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.messages import Message
from ulmus.models.hosted.transport import Json, reported
from ulmus.models.hosted.usage import count, dollars_in

LEAST_TOKENS = 16  # that `max_output_tokens` may be

_LAST = "response.completed", "response.incomplete", "response.failed"
_POLICIES = "invalid_prompt", "content_filter", "bio_policy", "cyber_policy", "misalignment_policy_violation"


def written(message: Message, mark: Json) -> Json:
    """The system's message too is input, since some models leave `instructions` out of the cached prefix."""
    return {"role": message.role, "content": message.blocks(mark, "input_text")}


def join(events: Iterator[Json]) -> Json | None:
    """The last event holds the whole response, though some gateways leave out the items already sent."""
    items: list[Json] = []
    has_begun = False
    for event in events:
        kind = event.get("type")
        if kind in _LAST:
            response = event["response"]
            return {**response, "output": response.get("output") or items, "has_begun": has_begun}
        if kind == "error" or event.get("error"):
            return {"error": event.get("error") or event, "has_begun": has_begun}
        has_begun = has_begun or str(kind).startswith(("response.output", "response.reasoning"))
        if kind == "response.output_item.done":
            items.append(event["item"])
    return None


def read(response: Json) -> Answer:
    usage = response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    error, reason = response.get("error"), (response.get("incomplete_details") or {}).get("reason")
    status = response.get("status") or "completed"
    if isinstance(error, dict) and error.get("code") in _POLICIES:
        text, refusal = "", error.get("message") or error["code"]
    elif error or status not in ("completed", "incomplete"):
        has_begun = bool(response.get("has_begun") or usage.get("output_tokens") or not error)
        raise reported(error or f"the response is {status}", has_begun=has_begun)
    else:
        text, refusal = _said(response["output"])
        refusal = refusal or ("a filter stopped it" if reason == "content_filter" else "")
    return Answer(
        f"the model refused: {refusal!s:.300}" if refusal else text,
        "refused" if refusal else "length" if status == "incomplete" else "stop",
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
        read=count(details.get("cached_tokens")) or 0,
        written=count(details.get("cache_write_tokens")) or 0,
        dollars=dollars_in(usage),
        model=str(response.get("model") or ""),
    )


def _said(items: list[Json]) -> tuple[str, str]:
    """The text and the refusal. A model's commentary on its work counts only if it said nothing else."""
    messages = [item for item in items if item["type"] == "message"]
    contents = [one["content"] for one in messages if one.get("phase") != "commentary"]
    contents = contents or [one["content"] for one in messages]
    texts = ("".join(part["text"] for part in parts if part["type"] == "output_text") for parts in contents)
    return "\n\n".join(texts), "".join(part.get("refusal") or "" for parts in contents for part in parts)
