import itertools
import runpy
from pathlib import Path

import pytest

import ulmus
from ulmus.tasks.fingerprint import fingerprint

TASK = """
import functools, math
import numpy as np
LIMIT = 3
targets = [1, 2]
weights = np.ones(3)
calls, cache, count = [], {}, 0

@functools.cache
def helper(x):
    return math.sqrt(x) + LIMIT

class Judge:
    def __init__(self): self.strictness, self.seen = 5, []
    def rate(self, x):
        self.seen.append(x)
        return x * 7

judge = Judge()

def score(x, scale=10):
    global count
    count += 1
    calls.append(x)
    cache[x] = 1
    return helper(x) + sum(targets) + weights.sum() + judge.rate(x)

def unrelated():
    return 99
"""
numbers = itertools.count()


def scorer(source):
    path = Path(f"task{next(numbers)}.py")
    path.write_text(source)
    return runpy.run_path(str(path.resolve()))["score"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("+ sum", "- sum"), ("LIMIT = 3", "LIMIT = 4"), ("[1, 2]", "[1, 3]"), ("ones", "zeros"), ("sqrt", "log"),
     ("x * 7", "x * 8"), ("= 5,", "= 6,"), ("scale=10", "scale=11")],
)  # fmt: skip
def test_a_change_to_anything_the_scorer_uses_is_noticed(old, new):
    assert fingerprint(scorer(TASK.replace(old, new))) != fingerprint(scorer(TASK))


@pytest.mark.parametrize(
    ("old", "new"), [("99", "98"), ("count += 1", "count+=1  # one more\n"), ("\n", "\r\n")]
)
def test_comments_layout_and_unrelated_code_do_not_count(old, new):
    assert fingerprint(scorer(TASK.replace(old, new))) == fingerprint(scorer(TASK))


def test_state_that_the_scorer_keeps_does_not_count():
    score = scorer(TASK)
    before = fingerprint(score)
    score(4)
    assert fingerprint(score) == before


def test_closures_and_functions_without_source_are_told_apart():
    def scaled(factor):
        return lambda x: factor * x

    assert fingerprint(scaled(1)) == fingerprint(scaled(1)) != fingerprint(scaled(2))
    assert fingerprint(eval("lambda x: x + 1")) != fingerprint(eval("lambda x: x + 2"))


def test_the_options_of_a_judge_or_a_domain_in_a_scorer_count():
    def using(part):
        return fingerprint(lambda text: part)

    assert using(ulmus.Judge("openai:a")) == using(ulmus.Judge("openai:a")) != using(ulmus.Judge("openai:b"))
    used = ulmus.domains.Images(size=8)
    assert used.target.any()
    assert using(used) == using(ulmus.domains.Images(size=8)) != using(ulmus.domains.Images(size=9))


@pytest.mark.parametrize(
    "holder",
    ["pandas.DataFrame({'a': [N]})", "pandas.Series([N])", "types.SimpleNamespace(a=N)", "Slotted(N)",
     "argparse.Namespace(a=N)", "collections.deque([N])", "numpy.array([N, None])", "{(N, 2)}",
     "datetime.date(2000, 1, N)"],
)  # fmt: skip
def test_data_counts_whatever_holds_it(holder):
    source = (
        "import argparse, collections, dataclasses, datetime, types, numpy, pandas\n"
        "@dataclasses.dataclass(slots=True)\nclass Slotted:\n    a: int\n"
        f"data = {holder}\ndef score(x):\n    return data.a\n"
    )
    one, again, other = (fingerprint(scorer(f"N = {n}\n{source}")) for n in (1, 1, 2))
    assert one == again != other


def test_a_command_lines_other_options_and_a_table_that_the_scorer_fills_do_not_count():
    source = (
        "import argparse, pandas\nargs = argparse.Namespace(limit=1, budget=5)\n"
        "seen = pandas.Series([0])\ndef score(x):\n    seen.loc[x] = args.limit\n"
    )
    longer = scorer(source.replace("5", "50"))
    longer(3)
    assert fingerprint(longer) == fingerprint(scorer(source))


def test_a_lambda_is_its_own_source_and_not_its_neighbours():
    def second(line):
        return fingerprint(scorer(f"score = [{line}][1]"))

    plain = second("lambda x: 1, lambda x: max(x, key=lambda y: y)")
    assert plain == second("lambda x: 2, lambda x: max(\nx, key=lambda y: y)")
    assert plain != second("lambda x: 1, lambda x: min(x, key=lambda y: y)")
    assert plain != second(
        "lambda x: 1, lambda x: max(x, key=lambda z: z)"
    )  # which its bytecode would not show
