import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ulmus.core.errors import CandidateError
from ulmus.core.records import Status
from ulmus.edits.unified import apply, has_hunks

TEXT = "def f(x):\n    y = x + 1\n\n    return y\n"
CHILD = TEXT.replace("+ 1", "+ 2")
BODY = " def f(x):\n-    y = x + 1\n+    y = x + 2\n \n     return y\n"
DIFF = "@@ -1,4 +1,4 @@\n" + BODY
TWICE = "a\nx\nb\nx\n"
LINES = st.sampled_from(["a", "a", "a", "b", "", "a ", "-- a", "++ b", "@@ -1 +1 @@", "a\fb", "a\r", "<NME>"])


def git(*arguments):
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull}
    done = subprocess.run(["git", *arguments], capture_output=True, env=os.environ | alone)
    assert not done.stderr
    return done.stdout.decode()


def git_diff(old, new, context):
    Path("old").write_bytes(old.encode())
    Path("new").write_bytes(new.encode())
    return git("diff", "--no-index", f"-U{context}", "old", "new").replace("b/new", "b/old", 2)


def git_apply(diff):
    Path("patch").write_bytes(diff.encode())
    git("apply", "--unidiff-zero", "--whitespace=nowarn", "patch")
    return Path("old").read_bytes().decode()


@st.composite
def edited(draw, lines):
    old = draw(lines)
    new = list(old)
    for _ in range(draw(st.integers(1, 4))):
        row = draw(st.integers(0, len(new)))
        new[row : row + draw(st.integers(0, 2))] = draw(st.lists(LINES, max_size=2))
    old, new = ("\n".join(side) + draw(st.sampled_from(["\n", ""])) for side in (old, new))
    assume(old != new)
    return old, new


def refusal(diff, text=TEXT):
    with pytest.raises(CandidateError) as caught:
        apply(diff, text)
    assert caught.value.status is Status.UNPARSED
    return str(caught.value)


@pytest.mark.parametrize("context", range(4))
@settings(max_examples=40)
@given(edited(st.lists(LINES, max_size=8) | st.lists(LINES, min_size=20, max_size=30)))
def test_a_correct_diff_applies_as_git_applies_it(context, texts):
    old, new = texts
    diff = git_diff(old, new, context)
    assert apply(diff, old) == git_apply(diff) == new


@settings(max_examples=40)
@given(edited(st.just([f"line {row}" for row in range(30)])), st.integers(1, 3), st.randoms())
def test_numbers_do_not_matter_where_the_context_is_unique(texts, context, random):
    old, new = texts
    header = "@@ -{},{} +{},{} @@"
    diff = git_diff(old, new, context)
    scrambled = re.sub(r"(?m)^@@.*", lambda _: header.format(*random.choices(range(50), k=4)), diff)
    assert apply(scrambled, old) == new


@pytest.mark.parametrize(
    "diff",
    [
        "diff --git a/f.py b/f.py\nindex 1a2b..3c4d 100644\n--- a/f.py\n+++ b/f.py\n" + DIFF,
        "Here is the plan:\n- add two\n\n```diff\n" + DIFF + "```\n",
        "<NME> f.py\n<MSG> Add two\n<DFF> " + DIFF,
        *(f"{header}\n{BODY}" for header in ["@@ @@", "@@ ... @@", "@@", "@@ -1 +1 @@ def f(x):"]),
        f"@@ -{'9' * 5000} +1 @@\n{BODY}",
        DIFF.replace("\n \n", "\n\n"),
        DIFF.replace("\n \n", "\n\n").replace("\n", "\r\n"),
        DIFF.replace("x + 1", "x + 1 \t").replace("return y", "return y  "),
        DIFF.rstrip(),
        DIFF.rstrip() + "<|endoftext|>",
        DIFF + "\n\n\n",
        DIFF + " \n  \n",
        DIFF + "@@ @@\n",
        DIFF + "\nThis adds two.\n- It is faster.\n---\n",
        DIFF + "<|endoftext|>\n+more\n",
        DIFF + "<NME> g.py\n<DFF> @@ -1 +1 @@\n-a\n+b\n",
    ],
    ids=lambda diff: diff[:20] + diff[-20:],
)
def test_a_diff_as_models_write_it_applies(diff):
    assert has_hunks(diff)
    assert apply(diff, TEXT) == CHILD


@pytest.mark.parametrize(
    ("text", "diff", "child"),
    [
        (TWICE, "@@ -4,9 +1,7 @@\n-x\n+y\n", "a\nx\nb\ny\n"),
        (TWICE, "@@ @@\n-b\n+c\n@@ -2 +2 @@\n-x\n+y\n", "a\nx\nc\ny\n"),
        ("x \nx\n", "@@ -1 +1 @@\n-x\n+y\n", "x \ny\n"),
        ("a  \nx\t\n", "@@ @@\n a\n-x\n+y\n", "a  \ny\n"),
        ("ax\nx\nxa\n", "@@ @@\n-x\n", "ax\nxa\n"),
        ("a\nb\n", "@@ -1,0 +2 @@\n+x\n\n", "a\nx\nb\n"),
        ("", "@@ @@\n+x\n", "x\n"),
        ("a\n", "@@ -1 +0,0 @@\n-a\n", ""),
        ("a", "@@ @@\n a\n+b\n", "a\nb"),
        ("a", "@@ @@\n-a\n\\ No newline at end of file\n+a\n", "a\n"),
        ("a\n", "@@ @@\n-a\n+a\n\\ No newline at end of file\n", "a"),
        ("a\nb\n", "@@ @@\n-a\n+c\n\\ No newline at end of file\n", "c\nb\n"),
        ("-- a\nb\n", "@@ @@\n--- a\n+++ a\n@@ @@\n-b\n", "++ a\n"),
        ("a\fb\u2028c\nb\n", "@@ @@\n-b\n+d\x85e\n", "a\fb\u2028c\nd\x85e\n"),
        ("a\r\n\r\nb\r\n", "@@ @@\r\n a\r\n\r\n-b\r\n+c\r\n", "a\r\n\r\nc\r\n"),
        ("a\n", "@@ @@\n-a\n+end = '<|endoftext|>'\n", "end = '<|endoftext|>'\n"),
    ],
)
def test_a_hunk_goes_to_its_place(text, diff, child):
    assert apply(diff, text) == child


@pytest.mark.parametrize(
    ("diff", "reason"),
    [
        ("@@ @@\n-x\n+y\n", "in hunk 1, the lines match several places"),
        ("@@ -3 +3 @@\n-x\n+y\n", "several places"),
        ("@@ -3 +3 @@\n-x  \n+y\n", "several places"),
        ("@@ @@\n-a\n@@ @@\n-z\n", "in hunk 2, the context and removed lines were not found"),
        ("@@ @@\n-b\n@@ -1 +1 @@\n-a\n", "below the hunk before: 'a'"),
        ("@@ @@\n+y\n", "names no place"),
        ("@@ -5,0 +6 @@\n+y\n", "names no place"),
        ("@@ @@\n-b\n@@ -1,0 +2 @@\n+y\n", "names no place"),
        ("@@ @@\n-a\nx\n-b\n", "does not start with a space, + or -: 'x'"),
        ("@@ @@\n-a\ndiff --git a/g b/g\n--- a/g\n+++ b/g\n@@ @@\n-b\n", "one file only"),
        ("-a\n+b\n", "no hunk"),
        ("@@ @@\n-a\n+a\n", "changes nothing"),
        ("@@ @@\n", "changes nothing"),
        pytest.param("@@ -0,0 +1 @@\n+y\n" * 201, "more than 200 hunks", id="201 hunks"),
    ],
)
def test_a_diff_that_does_not_fit_is_unparsed(diff, reason):
    assert reason in refusal(diff, TWICE)


def test_places_that_overlap_are_ambiguous():
    assert "several places" in refusal("@@ @@\n x\n+y\n x\n", "x\nx\nx\n")


@pytest.mark.parametrize("text", ["", TEXT, "@@count += 1\n", "a @@ b @@\n", "a\f@@ @@\n"])
def test_other_text_has_no_hunks(text):
    assert not has_hunks(text)


def test_a_long_text_of_equal_lines_takes_linear_time():
    start = time.process_time()
    text = "".join("a\n" * 2500 + f"{row}\n" for row in range(200))
    diff = "".join("@@ @@\n" + " a\n" * 100 + f"-{row} \n" for row in range(200))
    assert apply(diff, text) == "a\n" * 500_000
    assert "not found" in refusal("@@ @@\n" + " a\n" * 50_000 + "-b\n" + " a\n" * 50_000, "a\n" * 500_000)
    assert time.process_time() - start < 10
