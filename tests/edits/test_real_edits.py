"""Edits that Gemini and GPT-5 wrote in other tools' published runs. The programs are never run."""

import ast
import json
import lzma
from collections import Counter
from itertools import islice

import pytest

from tests.edits.test_edits import child
from ulmus import CandidateError
from ulmus.core.fences import fenced
from ulmus.edits import frozen
from ulmus.edits.python import parse

pytestmark = pytest.mark.slow


@pytest.fixture
def edits(shared):
    with lzma.open(shared / "real-runs" / "edits.jsonl.xz") as file:
        yield map(json.loads, file)


def lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


def is_complete(reply):
    return reply.rfind("<<<<<<< SEARCH") < reply.rfind(">>>>>>> REPLACE")


def meaning(tree):
    """The syntax tree, but for the white space in docstrings."""
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Constant(str(text))):
                node.value.value = text.split()
    return ast.dump(tree)


def outcome(edit):
    reply, theirs = edit["reply"] or "", edit["child"]
    try:
        ours = child(reply, edit["parent"])
    except CandidateError:
        return "refused by both" if theirs is None else "refused" if is_complete(reply) else "incomplete"
    if theirs is None:
        assert set(lines(ours)) <= set(lines(f"{edit['parent']}\n{reply}"))
        return "recovered" if parse(ours) else "recovered, with a syntax error"
    assert is_complete(reply)
    if ours == theirs:
        return "identical"
    if lines(ours) != lines(theirs):
        return "other lines"
    our_tree, their_tree = parse(ours), parse(theirs)
    if not their_tree:
        return "only ours parses" if our_tree else "neither parses"
    assert our_tree
    return "the same tree" if meaning(our_tree) == meaning(their_tree) else "another tree"


def test_real_edits_give_their_own_tools_child_and_most_that_it_refused_apply(edits):
    counts = Counter(map(outcome, edits))
    print(*(f"{count} {name}" for name, count in counts.most_common()), sep="\n")
    same = counts["identical"] + counts["the same tree"]
    assert counts.total() == 4694
    assert same >= 0.99 * (same + counts["another tree"] + counts["other lines"] + counts["refused"])
    assert counts["another tree"] <= 13 and counts["other lines"] <= 1 and counts["refused"] <= 19
    assert counts["recovered"] >= 270 and counts["recovered, with a syntax error"] <= 3


def test_real_children_are_found_as_rewrites_among_their_parent_an_excerpt_and_output(edits):
    found = 0
    for edit in islice(edits, 0, None, 24):
        parent, new = edit["parent"], edit["child"]
        if not new or not parse(new) or lines(new) == lines(parent):
            continue
        old, whole, excerpt = (fenced(text, "python") for text in (parent, new, new[new.index("\ndef ") :]))
        output = fenced("best 2.63 after 4 s\n" * 900, "")
        reply = f"We have\n{old}\nand I suggest\n{whole}\nThe key part:\n{excerpt}\nIt prints\n{output}"
        assert child(reply, parent).rstrip() == frozen.graft(parent, new).rstrip()
        found += 1
    assert found > 150
