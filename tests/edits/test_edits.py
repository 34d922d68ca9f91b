import pytest
from hypothesis import given
from hypothesis import strategies as st

from ulmus import CandidateError
from ulmus.core import bundle
from ulmus.core.model import Reply
from ulmus.edits import frozen, markers
from ulmus.edits.answers import child_in
from ulmus.edits.likeness import likeness

HEAD, TAIL = "import math  \n\n# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n\ndef grade():\n\treturn f(1)\n"
BODY = "def f(x):\n    y = x + 1\n\n    if y:\n        y += 2\n    return y\n"
PARENT = HEAD + BODY + TAIL
FILES = bundle.join({"main.py": "import lib\nN = 1\n", "src/lib.py": "N = 1\nM = 2\n"})


def block(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"


def child(reply, parent=PARENT, finish="stop"):
    return frozen.graft(parent, child_in(Reply(reply, finish), parent, "python"))


@pytest.mark.parametrize(
    "reply",
    [
        block("    if y:\n        y += 2", "    if y:\n        y += 3"),
        block("    if y:  \n        y += 2\t", "    if y:\n        y += 3"),
        block("    if y:\n        y += 2", "    if y:\n        y += 3").replace("\n", "\r\n"),
        block("if y:\n    y += 2", "if y:\n    y += 3"),
        block("\tif y:\n\t\ty += 2", "\tif y:\n\t\ty += 3"),
        block("  if y:\n    y += 2", "  if y:\n    y += 3"),
        block("+= 2", "+= 3"),
        f"Old:\n```\n{PARENT}```\nNew:\n```\n{BODY.replace('+= 2', '+= 3')}```",
        block("y += 2", "y += 9") + "And then:\n" + block("y += 9", "y += 3"),
        f"Sure!\n```python\n{block('y += 2', 'y += 3')}```\nThat should do.",
        f"<think>\n{block('y += 2', 'y += 7')}</think>\n{block('y += 2', 'y += 3')}",
        f"{block('y += 2', 'y += 7')}</think>\n{block('y += 2', 'y += 3')}",
        f"```python\n{PARENT.replace('+= 2', '+= 3')}```",
        f"```python\n{BODY.replace('+= 2', '+= 3')}```",
    ],
)
def test_an_edit_applies_however_loosely_it_is_written(reply):
    assert child(reply) == PARENT.replace("+= 2", "+= 3")


@pytest.mark.parametrize(
    ("reply", "finish", "reason"),
    [
        (block("", "y = 0"), "stop", "SEARCH text is empty"),
        (block("  \n", "y = 0"), "stop", "SEARCH text is empty"),
        (block("y", "z"), "stop", "matches 4 places"),
        (block("y += 5", "y += 3"), "stop", "not found"),
        (block("y += 2", "y += 3") + block("absent", "x"), "stop", "in block 2"),
        (block("y += 2", "y += 3")[:-17], "length", "cut off"),
        (block("y += 2", "y += 3") + "<<<<<<< SEARCH\nreturn", "stop", "cut off"),
        (block("y += 2", "y += 3"), "length", "cut off"),
        (f"```python\n{BODY}", "length", "cut off"),
        ("<think>Let me see", "length", "cut off"),
        ("", "stop", "empty"),
        ("```diff\n-y += 2\n+y += 3\n```", "stop", "is a diff"),
        ("I would rather not.", "stop", "no edit"),
        (block("return f(1)", "return 100"), "stop", "frozen"),
        (
            block(
                "    return y\n# EVOLVE-BLOCK-END\n\ndef grade():",
                "    return y\n# EVOLVE-BLOCK-END\ndef g():",
            ),
            "stop",
            "frozen",
        ),
        (block("    return y", "    return y\n# EVOLVE-BLOCK-END"), "stop", "no partner"),
    ],
)
def test_an_edit_that_would_corrupt_is_refused_with_the_reason(reply, finish, reason):
    with pytest.raises(CandidateError, match=reason):
        child(reply, finish=finish)


@pytest.mark.parametrize("text", ["<reasoning>\nhere\n</reasoning>", "Use <thinking></thinking> tags."])
def test_reasoning_tags_inside_the_answer_stay(text):
    for reply in (f"```\n{text}\n```", block("Old.", text)):
        assert child(f"<think>\n```\nHmm.</think>\n{reply}", "Old.\n") == text + "\n"


def test_a_block_that_says_how_to_run_it_is_not_the_child():
    assert child("```python\nx = 2\n```\nRun:\n```bash\npython program.py\n```", "x = 1\n") == "x = 2\n"


def test_a_rewrite_that_touches_the_scoring_code_keeps_only_its_open_text():
    rewritten = PARENT.replace("+= 2", "+= 3").replace("f(1)", "100").replace("import math  ", "import os")
    assert child(f"```\n{rewritten}```") == HEAD + "import os\n" + BODY.replace("+= 2", "+= 3") + TAIL


LINES = st.lists(st.sampled_from([*PARENT.split("\n"), "x = 2", "=======", "```", "<think>"]), max_size=12)


@given(LINES.map("\n".join), LINES.map("\n".join))
def test_frozen_text_is_byte_identical_whatever_the_reply(one, other):
    for reply in (
        block(one, other),
        f"````\n{one}\n````",
        block("    return y", other),
        f"````\n{HEAD}{one}\n{TAIL}{other}\n````",
    ):
        try:
            made = child(reply)
        except CandidateError:
            continue
        assert made.startswith(HEAD) and made.endswith(TAIL) and len(frozen.open_spans(made)) == 1


@pytest.mark.parametrize(
    "comment", ["# {}", "// {}", "/* {} */", "<!-- {} -->", "! {}", "-- {}", "(* {} *)", "  #{}  ", "% {}"]
)
def test_markers_are_found_in_any_comment_style_and_may_be_several(comment):
    start, end = comment.format(markers.START), comment.format(markers.END.lower())
    assert frozen.open_text(f"a\n{start}\nb\n{end}\nc\n{start}\nd\n{end}") == "b\nd\n"


def test_a_mention_of_a_marker_is_not_one():
    text = f'"""Change only what follows {markers.START}."""\nx = 1\n'
    assert frozen.open_text(text) == text


@pytest.mark.parametrize(
    "reply",
    [
        "src/lib.py\n" + block("N = 1", "N = 5"),
        "In `src/lib.py`:\n```python\n" + block("N = 1", "N = 5") + "```",
        block("N = 1\nM = 2", "N = 5\nM = 2"),
        f"```python\n{bundle.header('src/lib.py')}N = 5\nM = 2\n```",
        "**src/lib.py**\n```python\nN = 5\nM = 2\n```",
    ],
)
def test_an_edit_finds_its_file_and_leaves_the_others(reply):
    assert bundle.split(child(reply, FILES)) == {
        "main.py": "import lib\nN = 1\n",
        "src/lib.py": "N = 5\nM = 2\n",
    }


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (block("N = 1", "N = 5"), "matches 2 places"),
        (f"```\n{bundle.header('../evil.py')}x\n```", "none may be added"),
        (block("M = 2", bundle.header("new.py") + "x"), "none may be added"),
        ("```\nN = 5\n```", "header"),
    ],
)
def test_an_edit_cannot_add_a_file_or_guess_one(reply, reason):
    with pytest.raises(CandidateError, match=reason):
        child(reply, FILES)


@given(st.dictionaries(st.sampled_from(["a.py", "b/c.h", "d"]), st.text("ab \n#"), min_size=1))
def test_files_survive_being_one_text(files):
    assert bundle.split(bundle.join(files)) == files


def test_likeness_ignores_comments_and_layout_but_not_code():
    assert likeness(BODY, BODY.replace("x + 1", "x+1  # one more"), "python") == 1
    assert likeness("a = 1; // x", "a=1; /* y */", "c") == 1
    assert 0.5 < likeness(BODY, BODY.replace("2", "3"), "python") < 1
    assert likeness(BODY, "print('other')", "python") < 0.1
