"""No reader of replies takes a part for the whole."""

import pytest

from tests.first_turn import FirstTurn
from tests.operators.test_operators import ask
from ulmus import CandidateError
from ulmus.core.model import Reply, Request
from ulmus.core.operator import Brief
from ulmus.llm_poet.terrains.prompts import caption_in, terrain_in
from ulmus.models.hosted import continuation
from ulmus.operators.instructions import reword

OLD = "def f(x):\n    y = x + 1\n    return y\n"
CHAT, TEXT = Brief(instructed=True), Brief(language="text", instructed=True)
REWORDING = FirstTurn(reword, (), Brief(instruction="Be bold.", instructed=True))
HUNK = "@@ -2 +2 @@\n-    y = x + 1\n+    y = x + 2\n"


@pytest.mark.parametrize(
    ("read", "said"),
    [
        (ask("complete", OLD).read, "\n    y = 2\n    if x:\n        return y\n    y +="),
        (ask("complete", "A long walk.", TEXT).read, "A longer walk to the"),
        (ask("crossover", "def f(x):\n    print(x)\n").read, "\n    print(1)\n    pri"),
        (ask("crossover", "A long walk.", TEXT).read, "A longer walk to the"),
        (ask("diff", OLD, CHAT).read, f"```diff\n{HUNK}"),
        (REWORDING.read, "```\nBe bolder, so:\n```\nand"),
        (caption_in, "After: a wide ho"),
        (lambda reply: terrain_in(reply, 40), "flat5 hole2 fl"),
    ],
)
def test_a_part_of_an_answer_is_unparsed(read, said):
    with pytest.raises(CandidateError, match="cut off"):
        read(Reply(said, "length", tokens=5))


@pytest.mark.parametrize(
    ("read", "said", "more"),
    [
        (ask("complete", OLD).read, "\n    return 2", "\n    y +="),
        (ask("diff", OLD, CHAT).read, f"```diff\n{HUNK}```", "\nThis adds"),
        (REWORDING.read, "```\nBe bolder.\n```", "\n\nThis is"),
        (caption_in, "```text\na wide hole\n```", "\nIt has"),
        (lambda reply: terrain_in(reply, 20)[0], "flat9 hole2 flat9", " fl"),
    ],
)
def test_a_whole_answer_before_the_cut_is_used(read, said, more):
    assert read(Reply(said + more, "length")) == read(Reply(said))


def test_only_a_lower_limit_than_its_own_ends_the_text_of_a_model_that_continues():
    question = ask("complete", "A long walk.", Brief(language="text"))
    assert question.read(Reply("A walk to", "length", tokens=3)) == ["A walk to"]
    with pytest.raises(CandidateError, match="cut off"):
        question.read(Reply("A walk to", "length", tokens=question.request.max_tokens))


def test_the_label_of_a_fence_is_no_caption():
    assert caption_in(Reply("```text\na wide hole\n```")) == "a wide hole"


@pytest.mark.parametrize("wrapping", ["```diff\n{}{}```", "{}{}", "```diff\n{}```\nAnd:\n```diff\n{}```"])
def test_a_diff_keeps_the_hunks_after_a_fence_in_its_context(wrapping):
    hunks = "@@ -1,2 +1,2 @@\n-a\n+A\n ```\n", "@@ -3,3 +3,3 @@\n b\n ```\n-c\n+C\n"
    question = ask("diff", "a\n```\nb\n```\nc\n", TEXT)
    assert question.read(Reply(wrapping.format(*hunks))) == ["A\n```\nb\n```\nC\n"]


def test_a_draft_of_a_diff_gives_way_to_the_last():
    reply = Reply(f"```diff\n{HUNK.replace('x + 2', 'x + 9')}```\nOr better:\n```diff\n{HUNK}```")
    assert ask("diff", OLD, CHAT).read(reply) == [OLD.replace("+ 1", "+ 2")]


@pytest.mark.parametrize(
    ("prompt", "said", "meant"),
    [
        ("x = ", "```python\n1 + 2```", "1 + 2"),
        ("Version 2:\n", "```\nA\n```\nB\n```\nC\n```", "A\n```\nB\n```\nC"),
        ("int f() {\n", "```c++\nreturn 1;\n```", "return 1;"),
        ("Version 2:\n", "````\r\nUse:\r\n```\r\nx\r\n```\r\n````", "Use:\n```\nx\n```"),
        ("def f():", "Sure:\n~~~python\ndef f():\n    return 1\n~~~\nDone.", "\n    return 1"),
        ("Version 2:\n", "Use:\n```python\nx\n```\nNo more.", "Use:\n```python\nx\n```\nNo more."),
    ],
)
def test_a_chat_models_continuation_loses_its_wrapping_and_nothing_else(prompt, said, meant):
    assert continuation.finished(Request(prompt), Reply(said), chatted=True).text == meant
