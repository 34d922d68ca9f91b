"""Requests to continue a text, for a service that knows no forms or patterns, and may only chat."""

import re
from dataclasses import replace

from ulmus.core import fences
from ulmus.core.model import Reply, Request
from ulmus.core.reasoning import without_reasoning

_AS_CHAT = (
    "The user sends the start of a file, which may end inside a line. Reply with the text that comes next, "
    "exactly as it would follow, with its spaces and line breaks, and with nothing else.\n"
)
_PYTHON_ENDING = re.compile(r"^(?:def|class) .*\s*\Z", re.MULTILINE)


def opened(request: Request) -> Request:
    """A form becomes its first line, which the model finishes freely."""
    if not request.form:
        return request
    # Tokens begin with their space, so a prompt that ends in one is continued badly.
    return replace(request, prompt=request.prompt + _opening(request).rstrip(" "), ends=("\n",))


def as_chat(request: Request) -> Request:
    return replace(request, preamble=_AS_CHAT, prompt=request.text, background=(), chat=True, ends=())


def finished(request: Request, reply: Reply, *, chatted: bool) -> Reply:
    """The reply as the embedded engine would have given it."""
    text = _unwrapped(reply, opened(request).prompt) if chatted else reply.text
    if request.form:
        line, ended, _ = text.partition("\n")
        whole = line.strip() and (ended or reply.finish == "stop")
        opening = _opening(request)
        line = line.lstrip(" ") if opening.endswith(" ") else line
        return replace(reply, text=f"{opening}{line}\n" if whole else "")
    ends = [match.start() for pattern in request.stop if (match := re.search(pattern, text))]
    return replace(reply, text=text[: min(ends)], finish="stop") if ends else replace(reply, text=text)


def _opening(request: Request) -> str:
    return request.form[0] if isinstance(request.form[0], str) else ""


def _unwrapped(reply: Reply, prompt: str) -> str:
    """Chat models add a fence, and start the unfinished line again."""
    text = without_reasoning(reply.text if "\r" in prompt else reply.text.replace("\r\n", "\n"))
    if len(blocks := fences.blocks(text, cut_off=reply.finish == "length")) == 1:
        [block] = blocks
        is_alone = not (block.lead + text[block.span[1] :]).strip()
        # Words around a block are the model's own only if the file is a program, as its last lines show.
        is_explained = block.language in fences.PYTHON and _PYTHON_ENDING.search(prompt[-500:])
        if (is_alone or is_explained) and (block.closed or reply.finish == "length"):
            text = block.text.removesuffix("\n" * block.closed)
        elif is_alone and block.text.rstrip().endswith(
            "```"
        ):  # whatever is inside, the last fence is the end
            text = block.text.rstrip().rstrip("`").removesuffix("\n")
    line = prompt.rpartition("\n")[2].strip()
    return text.lstrip().removeprefix(line) if line and text.lstrip().startswith(line) else text
