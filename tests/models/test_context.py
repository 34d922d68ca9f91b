"""Servers that count the reply's room against the context, each in its own words."""

import pytest

from ulmus.core.model import Request
from ulmus.models.hosted.context import shortened
from ulmus.models.hosted.faults import Fault, Kind

START = "This model's maximum context length is {context} tokens"
EXACT = [
    START + ". However, you requested {total} tokens ({prompt} in the messages, {asked} in the completion).",
    START + ", however you requested {total} tokens ({prompt} in your prompt; {asked} for the completion).",
    START + ". However, you requested about {total} tokens ({prompt} of text input, {asked} in the output).",
    "'max_tokens' or 'max_completion_tokens' is too large: {asked}. "
    + START
    + " and your request has {prompt} input tokens ({asked} > {context} - {prompt}).",
    START + ". However, you requested {asked} output tokens and your prompt contains {prompt} input tokens",
    "input length and `max_tokens` exceed context limit: {prompt} + {asked} > {context}, decrease input",
    "`inputs` tokens + `max_new_tokens` must be <= {context}. Given: {prompt} `inputs` tokens and {asked}",
]
VAGUE = [
    START + ". However, you requested {asked} output tokens and your prompt contains at least {least} input "
    "tokens, for a total of at least {above} tokens.",
    "max_tokens={asked} cannot be greater than max_model_len=max_total_tokens={context}.",
    "Request too large for m on tokens per min (TPM): Limit {context}, Requested {total}.",
    "The context window is full. Please reduce the length of the messages or completion.",
]


def fitted(words, context, parent, inspirations, asked=16_384, letters=3):
    """The request that such a server takes, how many tokens it left unused, and how many it rejected."""
    request = Request(
        "x" * letters * parent, "", ("y" * letters * inspirations,), chat=True, max_tokens=asked
    )
    for rejections in range(12):
        prompt, asked = len(request.text) // letters, request.max_tokens
        if prompt + asked <= context:
            return request, context - prompt - asked, rejections
        counts = {"total": prompt + asked, "least": max(0, context - asked) + 1, "above": context + 1}
        said = words.format(context=context, prompt=prompt, asked=asked, **counts)
        assert Fault(400, said).kind == Kind.TOO_LONG
        if not (request := shortened(request, asked, said)):
            return None, 0, rejections
    raise AssertionError("it never ends")


@pytest.mark.parametrize("words", EXACT)
@pytest.mark.parametrize(("context", "asked"), [(8192, 16_384), (32_768, 100_000), (20_000, 16_384)])
def test_the_reply_gets_the_room_that_is_left_and_the_inspirations_stay(words, context, asked):
    request, unused, rejections = fitted(words, context, 1000, 3000, asked)
    assert request.background and unused < 32 and rejections == 1


@pytest.mark.parametrize("words", VAGUE)
@pytest.mark.parametrize("letters", [2, 3, 4])
def test_where_the_prompt_is_not_counted_the_room_is_found_in_a_few_tries(words, letters):
    request, unused, rejections = fitted(words, 32_768, 2000, 6000, 100_000, letters)
    assert request.background and request.max_tokens > unused and rejections <= 6


@pytest.mark.parametrize("words", EXACT + VAGUE)
@pytest.mark.parametrize("inspirations", [6500, 20_000])
def test_inspirations_that_leave_too_little_room_are_left_out(words, inspirations):
    request, _, _ = fitted(words, 8192, 1000, inspirations)
    assert not request.background and request.max_tokens >= 4096


@pytest.mark.parametrize("words", EXACT + VAGUE)
def test_a_parent_that_fills_the_context_is_given_up(words):
    assert fitted(words, 8192, 9000, 100)[0] is None


def test_a_server_that_counts_only_the_prompt_keeps_the_limit():
    request = Request("Parent.", background=("Other.",), chat=True, max_tokens=16_384)
    shorter = shortened(request, 16_384, "prompt is too long: 208310 tokens > 200000 maximum")
    assert (shorter.background, shorter.max_tokens) == ((), 16_384)
