"""Edits whose SEARCH text is not quite what the parent has."""

import pytest

from tests.edits.test_edits import block, child
from ulmus import CandidateError
from ulmus.core.model import Reply
from ulmus.edits.answers import child_in

BODY = """\
    # Start small.
    key = random_key(42)  # fixed
    size = 10
    grid = make(size)
    total = sum(grid)
    mean = total / size
    return mean"""
PARENT = f"def f():\n{BODY}\n"
NEW = BODY.replace("10", "20")


@pytest.mark.parametrize(
    "search",
    [
        BODY.replace("Start small.", "Begin small"),
        BODY.replace("  # fixed", ""),
        BODY.replace("    size", "    # The size.\n    size"),
        BODY.replace("make(", "mamake("),
        BODY.replace("    grid = make(size)\n", ""),
        BODY.replace("    total", "    check(grid)\n    total"),
        BODY.replace("    size", "        size"),
    ],
)
def test_a_mistake_that_cannot_change_the_child_is_forgiven(search):
    assert child(block(search, NEW), PARENT) == f"def f():\n{NEW}\n"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (block(*(text.replace("make(", "mamake(") for text in (BODY, NEW))), "no line 'grid = mamake"),
        (block(*(text.replace("    grid = make(size)\n", "") for text in (BODY, NEW))), "skip none"),
        (block(BODY.replace("make", "bake").replace("sum", "max"), NEW), "not found"),
        (block(BODY.replace("return mean", "return means"), NEW), "not found"),
        (block("    size = 11", "    size = 20"), "not found"),
        (block("total / size", "total // size") + block(BODY, NEW), "an earlier block has changed it"),
        (block("total / size", "total // size") + block(BODY.replace("fixed", "set"), NEW), "not found"),
    ],
)
def test_a_mistake_that_leaves_a_choice_is_refused(reply, reason):
    with pytest.raises(CandidateError, match=reason):
        child(reply, PARENT)


def test_a_misquotation_has_to_fit_one_place_and_leave_frozen_text_alone():
    reply = block(BODY.replace("fixed", "set"), NEW)
    with pytest.raises(CandidateError, match="not found"):
        child(reply, PARENT + PARENT.replace("f()", "g()"))
    with pytest.raises(CandidateError, match="frozen"):
        child(reply, f"{PARENT}# EVOLVE-BLOCK-START\nx = 1\n# EVOLVE-BLOCK-END\n")


def test_a_heading_in_a_string_or_a_text_is_no_comment():
    parent, reply = 'A = """\none\n# Rules\ntwo\n"""\n', Reply(block("one\ntwo", "one\nthree"))
    for language in ("python", "text"):
        with pytest.raises(CandidateError, match="not found"):
            child_in(reply, parent, language)


def test_a_text_with_a_block_for_each_of_its_places_is_edited_from_the_top():
    reply = block("x = 1", "x = 1\ny = 2") + block("x = 1", "z = 3")
    assert child(reply, "x = 1\nf()\nx = 1\n") == "x = 1\ny = 2\nf()\nz = 3\n"
    with pytest.raises(CandidateError, match="matches 3 places"):
        child(reply, "x = 1\n" * 3)


def test_a_first_line_gets_its_indentation_back_only_if_the_program_needs_it():
    assert child(block("    size = 10", "size = 20"), PARENT) == PARENT.replace("10", "20")
    assert child(block("    return mean", "g = f"), PARENT) == PARENT.replace("    return mean", "g = f")
