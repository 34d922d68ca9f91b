import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ulmus.core import fences
from ulmus.core.reasoning import without_reasoning

LINES = st.lists(st.sampled_from(["a", "", "  b", "\tc", "d:", "# e", "- f", "> g", "<p>"]), max_size=5)
CONTAINERS = [("", ""), ("> ", "> "), ("- ", "  "), ("1. ", "   "), ("> - ", ">   "), ("  ", "  ")]


def texts(reply, *args, **options):
    return [block.text if block.closed else None for block in fences.blocks(reply, *args, **options)]


@settings(max_examples=200)
@given(st.lists(st.tuples(LINES, st.sampled_from(CONTAINERS), st.sampled_from(["```", "````", "~~~"]))))
def test_labelled_blocks_with_no_fences_inside_are_read_as_commonmark_reads_them(parts):
    reply = "".join(
        f"Words.\n\n{first}{run}c\n{''.join(rest + line + chr(10) for line in lines)}{rest}{run}\n\n"
        for lines, (first, rest), run in parts
    )
    assert texts(reply) == [token.content for token in MarkdownIt().parse(reply) if token.type == "fence"]


@pytest.mark.parametrize("margin", ["", "> ", "   "])
def test_tabs_line_ends_and_nul_stay_as_they_are(margin):
    lines = ["all:", "\tcc a\0.c\r", "a\rb\x0c"]
    reply = "".join(f"{margin}{line}\n" for line in ["```make", *lines, "```"])
    assert texts(reply) == ["\n".join(lines) + "\n"]


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ("Here: ```python\nx = 1\n```\nRun it:\n```\nf()\n```", ["x = 1\n", "f()\n"]),
        ("<CODE>\n```python\nx = 1\n```\n</CODE>", ["x = 1\n"]),
        ("```\nA\n```\n\nOr:\n```\nB\n```", ["A\n", "B\n"]),
        ("```c\nA\n```\nOr:\n```\nB\n```", ["A\n", "B\n"]),
        ("```\nA\n```\nOr:\n```\nB\n```", [None]),
        ("```\nQ\nAnswer:\n```\nIt is better.", ["Q\nAnswer:\n"]),
        ("```c\nA\n  ````", ["A\n"]),
        ("```python\nx = 1\n```\n```", ["x = 1\n", None]),
        ('```python\nend."""\n```\nNow:\n```python\n"""Doc."""\n```', ['end."""\n', '"""Doc."""\n']),
        ("```diff\n@@\n ```\n-a\n+```\n```", ["@@\n ```\n-a\n+```\n"]),
        ("One\n\n~~~\n\nTwo\n\n~~~\n\nTitle\n~~~~~\nThree", []),
        ("Use ```x``` here.\n```y```", []),
        ("```\nA\n```\nB\n```", [None]),
        ("```\nA\n```\nB\n```\nC\n```", [None]),
        ("```text\nA draft\n```text\nB\n```", [None]),
        ("> ```\n> A\nB\n> ```", [None]),
    ],
)
def test_fences_pair_as_they_are_meant_or_not_at_all(reply, found):
    assert texts(reply) == found


SHOWN = "def f():\n    return 1\n"
PROMPT = f"Here is a program.\n\n```python\n{SHOWN}```\n\nChange it."


@pytest.mark.parametrize(
    ("reply", "prompt", "stops"),
    [
        ("Here.\n```python\ndef f():\n    return 2\n```", PROMPT, True),
        ('```python\ndef f():\n    return """Answer so:\n```', PROMPT, False),
        (f"You have:\n```python\n{SHOWN}```", PROMPT, False),
        ("```python\ndef f():\n    return 2\n```", PROMPT.replace("1", "1 + " * 20 + "1"), True),
        ("```python\ndef f():\n    ...\n```", PROMPT.replace("1", "1 + " * 20 + "1"), False),
        ("I will add:\n```python\nx = 2\n```", PROMPT, False),
        ("```text\nClassify it. Use this form:\n```", "```text\nClassify.\n```", False),
        ("Write this:\n```python\ndef f():\n    return 2\n```", "```text\nWrite.\n```", False),
    ],
)
def test_a_model_is_stopped_only_at_a_fence_that_surely_ends_its_answer(reply, prompt, stops):
    assert fences.may_stop(reply, prompt) is stops


@pytest.mark.parametrize("head", ["", "<think>\n```\nHmm.</think>", "Hmm:\n```\nx\n</think>"])
@pytest.mark.parametrize("label", ["", "xml"])
@pytest.mark.parametrize("tags", ["<think>\nwhy\n</think>", "</think>", "<reasoning>"])
def test_tags_in_a_block_inside_the_answer_are_no_reasoning(head, label, tags):
    answer = f"\n```text\nUse this form:\n\n```{label}\n{tags}\n```\n\nBe brief.\n```\n"
    assert without_reasoning(head + answer) == answer
