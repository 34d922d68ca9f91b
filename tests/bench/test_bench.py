import ast
import difflib
import itertools
import json
import re
from pathlib import Path
from random import Random

import pytest
from scipy.stats import binomtest

from tests.models import tiny
from tests.services import chat, completion, error
from tests.stand_ins import Reader, cli, evolve
from tests.training.repositories import built, counting
from ulmus.bench import cases
from ulmus.bench.scores import Benchmark, share
from ulmus.core.errors import UlmusError, UsageError
from ulmus.edits.commits import hunks_between
from ulmus.edits.unified import right_headers
from ulmus.elites.settings import Settings
from ulmus.training.bugs import KINDS, Bug, make_bugs

RIGHT = cases.parity(0)
SOURCE = '''\
class Shape:
    def area(self, é, height):
        """Its size, as a + b."""
        size = (é) * height
        print(size, True)
        return size + 0.5 if size is not None else 2
'''
FUNCTION = re.sub(r"(?m)^    ", "", SOURCE.partition("\n")[2])


def bench(service, operator=(), out=None):
    settings = Settings(model="openai:m", api_base=service.url, operator=operator)
    return Benchmark(settings, out, print, lambda done, total: None, print)


def counts(report, name):
    return [row[name]["count"] for row in report["rows"]]


def test_each_count_of_bugs_breaks_parity_and_none_does_not():
    def right(code):
        exec(code, space := {})
        try:
            return all(
                space["parity"](*bits) == sum(bits) % 2 for bits in itertools.product((0, 1), repeat=4)
            )
        except NameError:
            return False

    assert [right(cases.parity(bugs)) for bugs in range(6)] == [True] + [False] * 5
    assert "[c1, c2, b3, b4]" in cases.parity(2) and "% 3" in cases.parity(5)


def test_parity_is_scored_by_running_each_child(service):
    def answer(call):
        code = re.search(r"\n<BEF> (.*)\n<MSG> Fixed bugs\n<DFF>$", call.text, re.DOTALL)[1]
        hunks = hunks_between(code, RIGHT)
        replies = {
            1: hunks,
            2: hunks.replace("-1,4", "-2,4"),
            3: hunks_between(code, "def parity(*bits):\n    return bits.count(1) & 1\n"),
            4: hunks_between(code, code + "# mended\n"),
            5: hunks_between(code, RIGHT.replace("% 2", "% 3")),
        }
        return chat(f"```diff\n{replies[[bug.before for bug in cases.PARITY].index(code) + 1]}```")

    service.usual = answer
    report = bench(service, "diff").parity(3)
    assert [row["bugs"] for row in report["rows"]] == [1, 2, 3, 4, 5]
    assert counts(report, "correct") == [3, 3, 3, 0, 0]
    assert counts(report, "valid") == [3, 3, 3, 0, 3]
    assert counts(report, "headers") == [3, 0, 3, 3, 3]
    assert len({call.body["seed"] for call in service.calls}) == 15


def test_a_plain_model_gets_the_papers_prompt(service):
    service.usual = completion(RIGHT.removeprefix("def") + "\nprint(")
    report = bench(service, "complete").bugs(cases.PARITY[:1], 2)
    assert service.calls[0].text == cases.parity(1) + "\n# Fixed bugs\ndef"
    assert (report["all"]["correct"]["count"], report["all"]["headers"]) == (2, None)


def test_after_an_outage_the_kept_replies_are_not_asked_for_again(service):
    service.script, service.usual = [chat(f"```python\n{RIGHT}```")] * 7, error(401)
    with pytest.raises(UlmusError):
        bench(service, out=Path("kept")).bugs(cases.PARITY, 2)
    service.usual, service.calls = chat("No."), []
    report = bench(service, out=Path("kept")).bugs(cases.PARITY, 2)
    assert (report["operator"], report["all"]["correct"]["count"], len(service.calls)) == ("rewrite", 7, 3)
    evolve(budget=0)
    with pytest.raises(UsageError, match="holds a run"):
        bench(service, out=Path("run")).bugs(cases.PARITY, 1)


@pytest.mark.parametrize(
    ("header", "right"),
    [
        ("@@ -2,2 +2,3 @@", True),
        (" @@ -2,2 +2,3 @@ def f():", True),
        ("@@ -1,2 +1,3 @@", False),
        ("@@ -2,3 +2,3 @@", False),
        ("@@ -2,2 +2,2 @@", False),
        ("@@ -2,2 +3,3 @@", False),
        ("@@ @@", False),
    ],
)
def test_a_header_is_right_only_with_all_four_numbers(header, right):
    diff = f"{header}\n b\n+new\n c\n@@ -5 +6 @@\n-e\n+f\n\nThat is all."
    assert right_headers(diff, "a\nb\nc\nd\ne\n") == [right, True]


@pytest.mark.parametrize(("count", "of"), [(0, 20), (3, 20), (20, 20), (144, 3200)])
def test_intervals_are_wilsons(count, of):
    ours = share(count, of, of)
    assert (ours["low"], ours["high"]) == pytest.approx(binomtest(count, of).proportion_ci(method="wilson"))


def test_more_samples_of_the_same_bugs_do_not_narrow_the_interval(service):
    service.usual = chat("No.")
    few, many = (bench(service).bugs(cases.PARITY, samples)["all"]["correct"] for samples in (1, 4))
    assert (few["of"], many["of"], few["high"]) == (5, 20, many["high"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_made_bug_changes_one_thing_and_still_parses(kind):
    spoilt = set()
    for seed in range(25):
        [bug] = make_bugs(["a.py"], lambda path: SOURCE.replace("\n", "\r\n"), 5, [kind], Random(seed))
        assert (bug.kind, bug.after) == (kind, FUNCTION)
        assert ast.dump(ast.parse(bug.before)) != ast.dump(ast.parse(FUNCTION))
        marks = [line[0] for line in difflib.ndiff(FUNCTION.split("\n"), bug.before.split("\n"))]
        assert (marks.count("-"), marks.count("+")) == (1, kind != "missing-line")
        assert "a + b" in bug.before
        spoilt.add(bug.before)
    assert len(spoilt) > 1


def test_a_set_made_from_a_tree_is_saved_in_the_github_format_and_read_back():
    for name in ("tree/a", "tree/.venv"):
        Path(name).mkdir(parents=True)
    for number, name in enumerate(["a/one.py", "two.py", ".venv/not.py"]):
        Path("tree", name).write_text(SOURCE.replace("area", f"area{number}"))
    Path("tree/old.py").write_bytes(b"print 'caf\xe9'")
    assert cli("bench", "bugs", "--data", "tree", "--save", "bugs.json").stdout == "Bugs in bugs.json: 2\n"
    rows = json.loads(Path("bugs.json").read_text())
    assert {row["task"] for row in rows} == {"bin-op", "var-misuse"}
    assert {row["correct_code"] for row in rows} == {FUNCTION.replace("area", f"area{n}") for n in (0, 1)}
    made, read = (set(cases.read_bugs(Path(name), 100, 4000, 0)[0]) for name in ("tree", "bugs.json"))
    assert made == read


def test_of_a_data_set_only_the_test_split_is_used():
    rows, _ = built(counting("repo", 9), held_out=0.2)
    bugs, _ = cases.read_bugs(Path("set.parquet"), 100, 4000, 0)
    assert {bug.after for bug in bugs} == {row["after"] for row in rows[:2]}
    with pytest.raises(UsageError, match="longer than --max-length"):
        cases.read_bugs(Path("set.parquet"), 100, 10, 0)


def test_a_bug_that_does_not_fit_the_context_is_one_failure():
    tiny.save("tiny")
    bugs = [cases.PARITY[0], Bug("long", "x = 1\n" * 600, "x = 2\n")]
    report = Benchmark(Settings(model="hf:tiny", max_tokens=4), None, print, print, print).bugs(bugs, 1)
    assert (report["all"]["samples"], report["failures"]["too_long"]) == (2, 1)


def test_the_command_prints_a_table_for_the_control():
    lines = cli("bench", "parity", "--operator", "jitter", "--samples", 4).stdout.splitlines()
    assert lines[0].startswith("jitter, with no model")
    assert lines[3].split()[:6] == ["1", "4", "0.0%", "(0.0%", "to", "49.0%)"]


def test_kept_replies_are_refused_once_the_models_weights_have_changed(monkeypatch):
    def attempt(weights):
        Path("tuned/model.safetensors").write_text(weights)
        settings = Settings(model="hf:tuned", operator="complete")
        Benchmark(settings, Path("kept"), print, lambda done, total: None, print).bugs(cases.PARITY, 1)

    Path("tuned").mkdir()
    monkeypatch.setattr("ulmus.models.load_model", lambda spec, warn, role: Reader(spec.name))
    attempt("first")
    attempt("first")
    with pytest.raises(UsageError, match="replies of other weights"):
        attempt("second")
