"""Whole answers, in the wrappings that models give them."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.edits.test_edits import block
from ulmus import CandidateError
from ulmus.core import bundle
from ulmus.core.fences import fenced
from ulmus.core.model import Reply
from ulmus.edits.answers import child_in, text_in
from ulmus.edits.search_replace import FORMAT

READERS = [lambda reply: child_in(reply, "Sort it.", "text"), lambda reply: text_in(reply, "Sort it.")]
BEFORE = st.sampled_from(["", "Here it is.\n\n", "The new one:\n", "<think>\n```\nHmm\n</think>\n"])
AFTER = st.sampled_from(["", "\n", "\n\nThis is clearer.", "\nIt is shorter."])
OUTER = st.sampled_from(["```", "```text", "```markdown", "~~~text", "````", "````md"])
INNER = st.builds(
    "{0}{1}{2}{3}\n{1}{4}\n{1}{2}\n{5}".format,
    st.sampled_from(["Use this form:\n", "Use this form:\n\n", "See below.\n\n", "See below.\n"]),
    st.sampled_from(["", "", "  ", "    "]),
    st.sampled_from(["```", "```", "````", "~~~"]),
    st.sampled_from(["", "", "json", "python"]),
    st.sampled_from(["<label>", "{}", "a:", "<think>"]),
    st.sampled_from(["", "\n"]),
)
TEXTS = st.lists(INNER | st.sampled_from(["Be brief.\n", "\tIt's `x`.\n"]), max_size=4).map(
    lambda parts: "".join(["Classify the ticket.\n", *parts]).strip()
)


def wrapped(text, outer, before="", after=""):
    return f"{before}{outer}\n{text}\n{outer.rstrip('abcdefghijklmnopqrstuvwxyz')}{after}"


@settings(max_examples=200)
@given(TEXTS, OUTER, BEFORE, AFTER, st.sampled_from(["\n", "\r\n"]), st.sampled_from(READERS))
def test_a_text_comes_back_whole_or_is_unparsed(text, outer, before, after, line_end, read):
    with suppress(CandidateError):
        assert read(Reply(wrapped(text, outer, before, after).replace("\n", line_end))) == text


@settings(max_examples=200)
@given(TEXTS, OUTER, BEFORE, AFTER, st.sampled_from(READERS))
def test_a_reply_that_is_cut_off_anywhere_gives_the_whole_text_or_none(text, outer, before, after, read):
    reply = wrapped(text, outer, before, after)
    for cut in (at + step for at, letter in enumerate(reply) if letter == "\n" for step in (0, 1, 3)):
        with suppress(CandidateError):
            assert read(Reply(reply[:cut], "length")) == text


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["```", "```a", "````", "~~~", "\n", "\n", "a", ":", " ", "> ", "\0"])))
def test_any_text_in_a_longer_fence_comes_back_whole(parts):
    text = "".join(["Text\n", *parts]).strip()
    assert [read(Reply(fenced(text, "text"))) for read in READERS] == [text, text]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "text",
    [
        "Use this form:\n\n```\n<label>\n```\n\nLabels: a, b.",
        "Use this form:\n```\n<label>\n```\nLabels: a, b.",
        "Use this form:\n```json\n{}\n```",
        "One:\n```\na\n```\n\nTwo:\n```json\n{}\n```\n\nThree:\n~~~\nc\n~~~",
        "1. Write:\n   ```\n   a\n   ```\n2. Stop.",
        "Write:\n````md\n```\na\n```\n````\nStop.",
        "Answer in: ```json\n{}\n```\nStop.",
        "Finish the code.\n```python",
    ],
)
def test_a_text_keeps_its_fences_inside_one_of_the_same_length(read, text):
    assert read(Reply(wrapped(text, "```text", "Here it is.\n\n", "\n\nThis is clearer."))) == text


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "reply",
    [
        "Classify the ticket. Use this form:\n\n```\n<label>\n```\n\nLabels: billing, access, bug.",
        "Sort it.\n\nA good answer is\n```\nbilling, and then the reason for it\n```",
        "```\nClassify it.\n```\nThen stop.\n```",
        "```text\nClassify it:\n```json\n{}\n```",
    ],
)
def test_an_unclear_reply_is_told_to_use_a_longer_fence(read, reply):
    with pytest.raises(CandidateError, match="more backticks"):
        read(Reply(reply))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        ("```\nSort it by its topic.\n```\n\nIt might give:\n\n```\nbug\n```", "stop"),
        ("```\nSort it by its topic.\n```\n\nIt was:\n\n```\nSort it.\n```", "stop"),
        ("````\n```text\nSort it by its topic.\n```\n````", "stop"),
        ("```text\nSort it by its topic.\n```\n\nThis is better, bec", "length"),
    ],
)
def test_the_answer_is_found_among_examples_quotations_and_a_cut_off_explanation(read, reply, finish):
    assert read(Reply(reply, finish)) == "Sort it by its topic."


@given(st.lists(st.sampled_from(["```", "```json", "", "a", "# it's", "<think>", FORMAT])), BEFORE, AFTER)
def test_a_program_keeps_whatever_its_strings_hold(lines, before, after):
    program = "\n".join(["# Don't say '''", 'HINT = """', *lines, '"""', "def f():", "    return 2"])
    for outer in ("```", "```python"):
        assert child_in(Reply(wrapped(program, outer, before, after)), "x = 1", "python") == program


OLD = "def f():\n    total = 1 + 2 + 3\n    return total\n"
NEW = OLD.replace("3", "4")


@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        (f"````markdown\nHere:\n```python\n{NEW}```\n````", "stop"),
        ("1. The code:\n" + "".join(f"   {line}\n" for line in f"```py\n{NEW}```".split("\n")), "stop"),
        (f"```python\n{NEW}```\nThe change", "length"),
        (f"```python\n{NEW}```\nRun:\n```bash\npyth", "length"),
    ],
)
def test_a_program_is_found(reply, finish):
    assert child_in(Reply(reply, finish), OLD, "python") == NEW


@pytest.mark.parametrize(
    "reply",
    [
        "```python\ndef f():\n    total = 1 + 2 + 3\n```\nis slow, so",
        "I will use\n```python\nx = 4\n```\nin the new",
        f"```python\n{NEW}```\nOr better:\n```python\ndef",
        f'```python\n{NEW}HINT = """\n```\n\nx',
        NEW,
    ],
)
def test_what_only_leads_up_to_a_cut_is_no_program(reply):
    with pytest.raises(CandidateError, match="cut off"):
        child_in(Reply(reply, "length"), OLD, "python")


def test_a_prompt_that_explains_edits_is_rewritten_and_not_edited():
    old, new = (f"Improve the code.\n{FORMAT}\nBe {how}." for how in ("bold", "careful"))
    assert child_in(Reply(fenced(new, "text")), old, "text") == new
    assert child_in(Reply(fenced(block("Be bold.", "Be careful."), "")), old, "text") == new


def test_a_file_of_prose_among_programs_keeps_its_fences():
    old = bundle.join({"main.py": OLD, "hint.md": "Hint.\n"})
    new = bundle.join({"main.py": NEW, "hint.md": "Use this:\n\n```\nx\n```\n\nNo more.\n"})
    assert child_in(Reply(f"```python\n{new}```"), old, "python") == new
    with pytest.raises(CandidateError, match="cut off"):
        child_in(Reply(f"main.py\n```python\n{NEW}```\n\nAnd now", "length"), old, "python")
