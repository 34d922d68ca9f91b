"""Edits that Gemini and GPT-5 wrote in other tools' published runs. The programs are never run."""

import json
import lzma
from collections import Counter

import pytest

from tests.edits.test_edits import child
from ulmus import CandidateError
from ulmus.edits.python import parse


def lines(text):
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def is_complete(reply):
    return reply.rfind("<<<<<<< SEARCH") < reply.rfind(">>>>>>> REPLACE")


def outcome(edit):
    reply, theirs = edit["reply"] or "", edit["child"]
    try:
        ours = child(reply, edit["parent"])
    except CandidateError:
        return "refused by both" if theirs is None else "refused" if is_complete(reply) else "incomplete"
    if theirs is None:
        assert {line.strip() for line in lines(ours)} <= {
            line.strip() for line in lines(f"{edit['parent']}\n{reply}")
        }
        return "recovered" if parse(ours) else "recovered, with a syntax error"
    assert is_complete(reply)
    if lines(ours) == lines(theirs):
        return "identical" if ours == theirs else "same but for blank lines and trailing spaces"
    if [line.strip() for line in lines(ours)] != [line.strip() for line in lines(theirs)]:
        return "different"
    assert parse(ours) or not parse(theirs)
    return "same but for indentation"


@pytest.mark.slow
def test_real_edits_give_their_own_tools_child_and_most_that_it_refused_apply(shared):
    with lzma.open(shared / "real-runs" / "edits.jsonl.xz") as file:
        counts = Counter(outcome(json.loads(line)) for line in file)
    print(*(f"{count} {name}" for name, count in counts.most_common()), sep="\n")
    same = sum(count for name, count in counts.items() if name.startswith(("identical", "same")))
    assert counts.total() == 4694
    assert same >= 0.99 * (same + counts["different"] + counts["refused"])
    assert counts["same but for indentation"] <= 41 and counts["different"] <= 1
    assert counts["recovered"] >= 270 and counts["recovered, with a syntax error"] <= 3
