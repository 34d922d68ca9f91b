"""Telling a server that cuts prompts from a healthy one, by their counts of tokens alone."""

import argparse
import inspect
import re
from bisect import bisect
from random import Random

import pytest

from ulmus.models.hosted.truncation import TruncationCheck

CODE = inspect.getsource(argparse).replace("    ", " ")
TOKENIZERS = {
    "thrifty": lambda text: len(re.findall(r"\W?\w{1,12}|\s+|[^\w\s]{1,3}", text)),
    "wasteful": lambda text: len(re.findall(r" ?[a-zA-Z]{1,4}|.", text, re.DOTALL)),
    "by length": lambda text: len(text) // 4,
}
each_tokenizer = pytest.mark.parametrize("tokens", TOKENIZERS.values(), ids=TOKENIZERS)


def prompts(tokens, size, seed, number=40):
    """As a run's: one start, and parents that vary by a few per cent around `size` tokens in all."""
    random, length = Random(seed), bisect(range(len(CODE)), size, key=lambda end: tokens(CODE[:end]))
    for _ in range(number):
        start = random.randrange(len(CODE) - length)
        yield CODE[: length * 9 // 10] + CODE[start : start + int(length * random.uniform(0.07, 0.13))]


def caught_at(counted):
    check = TruncationCheck()
    return next((n for n, one in enumerate(counted, 1) if check.was_cut(*one)), None)


@each_tokenizer
@pytest.mark.parametrize("kept", [4096, 4095, 2050, 2051])
def test_a_prompt_far_over_the_context_is_caught_at_once(tokens, kept):
    assert caught_at((one, kept) for one in prompts(tokens, 12_000, 0)) == 1


@each_tokenizer
@pytest.mark.parametrize(("context", "within"), [(2048, 6), (3000, 8)])
def test_prompts_a_tenth_over_the_context_are_caught_soon(tokens, context, within):
    counted = ((one, min(context, tokens(one))) for one in prompts(tokens, context * 11 // 10, 1))
    assert caught_at(counted) <= within


@each_tokenizer
def test_prompts_that_outgrow_the_context_are_caught_when_they_do(tokens):
    growing = [CODE[:length] for length in range(2000, 12_000, 150)]
    first = next(n for n, one in enumerate(growing, 1) if tokens(one) > 2048)
    assert first <= caught_at((one, min(2048, tokens(one))) for one in growing) <= first + 2


@each_tokenizer
@pytest.mark.parametrize("size", [1024, 2048])
def test_a_healthy_server_is_not_accused_though_its_counts_are_near_a_usual_context(tokens, size):
    for seed in range(5):
        assert not caught_at((one, tokens(one)) for one in prompts(tokens, size, seed))


def test_white_space_and_long_words_may_take_few_tokens():
    for text in ("x" + " " * 80 + "\n" * 20, "international ", "=" * 79 + "\n", "中文没有空格所以词很长。"):
        assert not caught_at([(text * 1000, 4096), (text * 1000, 4096)])


def test_one_prompt_that_is_sent_again_and_again_proves_nothing():
    assert not caught_at([(CODE[:12_000], 4096)] * 10)


@pytest.mark.parametrize("count", [0, 1, 100, 1000, 10**6])
def test_a_count_that_is_made_up_proves_nothing(count):
    assert not caught_at((CODE[:length], count) for length in range(500, 20_000, 700))


@pytest.mark.parametrize("says_so", [True, False])
def test_a_server_may_leave_its_cache_out_of_the_count(says_so):
    tokens, fresh = TOKENIZERS["thrifty"], [10**6, 300, 2048, 1024, 17, 2048, 1500]
    sizes = [(one, tokens(one)) for one in prompts(tokens, 6000, 2, len(fresh))]
    counts = [
        (one, min(n, size), max(0, size - n) * says_so) for (one, size), n in zip(sizes, fresh, strict=True)
    ]
    assert not caught_at(counts)
