"""What a generator reads of a model's reply."""

from ulmus.core.errors import failed
from ulmus.core.model import Reply
from ulmus.core.reasoning import without_reasoning
from ulmus.core.records import Status


def said(reply: Reply) -> str:
    """A reply's text without its reasoning. Raises `CandidateError` if the model gave none."""
    if reply.finish in ("refused", "too_long"):
        raise failed(reply.text, Status(reply.finish))
    return without_reasoning(reply.text)
