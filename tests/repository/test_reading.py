"""Reading patterns, what commands print, and what an edit has changed."""

from pathlib import Path

import pytest

from tests.repository.projects import write
from ulmus.core import bundle
from ulmus.core.errors import CandidateError
from ulmus.core.records import Score
from ulmus.edits.languages import changes_only_comments
from ulmus.repository import printed
from ulmus.repository.inner_tests import InnerTests
from ulmus.repository.listing import list_repository
from ulmus.repository.open_files import held_out_paths, open_files
from ulmus.repository.options import Options
from ulmus.sandbox.commands.printed import cause_in, excerpt, neutral

NAMES = "a.py run.py src/b.py src/c.h src/b_test.go src/in/d.py src/.e.py tests/test_a.py data/big.txt"


@pytest.mark.parametrize(
    ("pattern", "opened"),
    [
        ("*.py", "a.py"),
        ("./src/*.py ", "src/b.py"),
        ("src\\*.[ch]", "src/c.h"),
        ("src/", "src/b.py src/c.h src/in/d.py"),
        ("src/**", "src/b.py src/c.h src/in/d.py"),
        ("**/*.py", "a.py src/b.py src/in/d.py"),
        ("run.py", "run.py"),
        ("tests/test_a.py", "tests/test_a.py"),
    ],
)
def test_a_pattern_opens_no_test_or_benchmark_unless_it_is_named(pattern, opened):
    folder = write(dict.fromkeys(NAMES.split(), "x\n"))
    listing = list_repository(folder, (), (), None)
    files = open_files(folder, listing, Options(edit=[pattern], time="python run.py"))
    assert list(bundle.split(files.seed)) == opened.split()


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        ("python run.py --input=data/big.txt", ["data/big.txt"]),
        ("cat data/*.txt | python run.py src", ["data/big.txt"]),
        ("pytest tests/test_a.py::test_one .", ["tests/test_a.py"]),
    ],
)
def test_what_only_the_held_out_command_names_is_held_out(command, hidden):
    folder = write(dict.fromkeys(NAMES.split(), "x\n"))
    options = Options(edit=["src/*.py"], time="python run.py", held_out=command)
    assert list_repository(folder, (), held_out_paths(folder, options), None).held_out == hidden


def test_the_copy_has_what_git_tracks_and_what_an_installation_needs():
    ignored = ["lib/_version.py", "lib/fast.so", "lib.egg-info/PKG-INFO", "keys.json", "old/a.py"]
    others = [
        "lib/a.py",
        ".venv/pyvenv.cfg",
        "node_modules/a/a.js",
        "target/CACHEDIR.TAG",
        "runs/a/run.sqlite",
    ]
    rules = "_version.py\n*.so\n*.egg-info\nkeys.json\nold\n.venv\nnode_modules\ntarget\nruns\n"
    folder = write(dict.fromkeys([*ignored, *others], "") | {".gitignore": rules}, git=True)
    write({".gitignore": "secret.txt", "secret.txt": "", "b.c": ""}, folder / "module", git=True)
    listing = list_repository(folder, (), (), None)
    assert {*listing.files} == {".gitignore", "lib/a.py", *ignored[:3], "module/.gitignore", "module/b.c"}
    assert listing.borrowed == [".venv", "node_modules", "target"]


@pytest.mark.parametrize(
    ("output", "score"),
    [
        ("warming up 3\n0.5\n\n", Score(0.5)),
        ("\ufeff-1.5E-3\r\n", Score(-0.0015)),
        ("10%\r\x1b[32mF1 score: 93.5 %\x1b[0m", Score(93.5)),
        ("\u22122", Score(-2)),
        (
            '{"Score": 2, "measures": {"size": 3}, "feedback": "ok", "moves": 7}',
            Score(2, {"size": 3}, "ok\nmoves = 7"),
        ),
    ],
)
def test_a_score_is_read_as_people_print_it(output, score, tmp_path):
    assert printed.score_in(printed.last_line(neutral(output, tmp_path))) == score


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0,5", "decimal point"),
        ("1,234.5", "decimal point"),
        ("3 of 4", "several numbers"),
        ("}", "over several lines"),
        ("{'score': 1}", "double quotes"),
        ('{"loss": 1}', 'no "score"'),
    ],
)
def test_a_line_that_is_unclear_is_no_score(line, cause):
    with pytest.raises(CandidateError, match=cause):
        printed.score_in(line)


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ("11 passed, 1 skipped in 0.03s", 11),
        ("Ran 12 tests in 0.001s\n\nOK (skipped=2)", 10),
        ("test result: ok. 4 passed; 0 failed\ntest result: ok. 2 passed; 0 failed", 6),
        ("ok  \texample.com/elm\t0.002s", 1),
        ("# tests 3\n# pass 3", 3),
        ("All good", 0),
    ],
)
def test_passed_tests_are_counted(output, passed):
    assert printed.tests_passed(output) == passed


def test_a_long_failure_keeps_its_first_error_and_its_end():
    lines = ["chatter"] * 900 + [
        "a.c:3: error: no such thing",
        *["test_b PASSED"] * 900,
        "why",
        *["more"] * 900,
    ]
    said = excerpt("\n".join([*lines, "1 failed in 0.52s"]))
    assert said.startswith("[...]\na.c:3: error: no such thing\nwhy\n") and said.endswith("more\n1 failed")
    assert len(said) < 3500


@pytest.mark.parametrize(
    ("name", "old", "new", "is_same"),
    [
        (
            "a.py",
            'def f():\n    """Old."""\n    return 1\n',
            "def f():\n    # Why.\n\n    return 1  # one\n",
            True,
        ),
        ("a.py", "x = a // 2\n", "x = a // 3\n", False),
        ("a.py", "if a:\n    b\nc\n", "if a:\n    b\n    c\n", False),
        ("a.py", 'x = """a"""\n', 'x = """b"""\n', False),
        ("a.c", "int x; /* a\n b */\n", "// c\nint x;\n", True),
        ("a.c", "#define N 1\n", "#define N 2\n", False),
        ("a.rs", "/// Old.\nfn f() {}\n", "/// New.\nfn f() {}\n", True),
        ("a.rs", "fn f() {}\n", "#[inline]\nfn f() {}\n", False),
        ("a.go", "func f() {}\n", "//go:noinline\nfunc f() {}\n", False),
        ("a.js", "u = 'http://a'\n", "u = 'http://b'\n", False),
        ("a.unknown", "# a\n", "# b\n", False),
    ],
)
def test_a_change_of_comments_is_told_from_one_of_code(name, old, new, is_same):
    assert changes_only_comments(bundle.join({name: old}), bundle.join({name: new})) == is_same


RUST = """\
/// ```
/// assert_eq!(elm::f(), 3);
/// ```
pub fn f() -> u8 { 1 + 2 }

#[cfg(test)]
mod tests {
    #[test]
    fn it_adds() {
        assert!(super::f() > 2);
    }
}

fn after() -> u8 { 5 }
"""
PYTHON = '''\
def f():
    """
    >>> f()
    3
    """
    return 1 + 2


def test_f():
    assert f() > 2


if __name__ == "__main__":
    print([f() for _ in range(5)])
'''


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [("a.rs", RUST, ["> 2", ", 3)", "#[test]"]), ("a.py", PYTHON, ["> 2", "    3", "range(5)"])],
    ids=["rust", "python"],
)
def test_tests_inside_an_open_file_have_to_stay(name, text, kept):
    tests = InnerTests(bundle.join({name: text}), {name})
    tests.check(bundle.join({name: text.replace("1 + 2", "3").replace("{ 5 }", "{ 6 }")}))
    for part in kept:
        with pytest.raises(CandidateError, match=f"changes a test in {name}"):
            tests.check(bundle.join({name: text.replace(part, "0")}))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", 'def f():\n    """\n    >>> f()\n    3"""\n    return 1 + 2\n'),
        ("a.py", "def test_prime(n):\n    assert n > 0\n    return 1 + 2\n"),
        ("a.rs", "#[cfg(test)] mod tests;\nfn f() -> u8 {\n    1 + 2\n}\n"),
        (
            "a.rs",
            "struct A {\n    #[cfg(test)]\n    n: u8,\n}\nimpl A {\n    fn f() {\n        1 + 2;\n    }\n}\n",
        ),
    ],
)
def test_code_beside_a_test_may_change(name, text):
    assert (
        InnerTests(bundle.join({name: text}), ()).check(bundle.join({name: text.replace("1 + 2", "3")}))
        is None
    )


@pytest.mark.parametrize(
    ("usual", "other", "is_same"),
    [
        ("members: 42", "members: 43", False),
        ("generate -> 17", "generate -> 18", False),
        ("checksum 123 (0.51 s)", "checksum 124 (0.51 s)", False),
        ("checksum 123 (0.51 s)", "checksum 123 (12 ms)", True),
        ("sum = 4950.0", "sum = 4851.0", False),
        ("sum = 4950.00001", "sum = 4949.99999", True),
        ("residual 1.2345e-13", "residual 3.1e-14", True),
        ("done, elapsed: 3, 1200 ops/s", "done, elapsed: 1, 3600 ops/s", True),
        ("0.4", "0.1", True),
    ],
)
def test_results_are_compared_and_timings_are_not(usual, other, is_same):
    assert (printed.first_missing(printed.results_in(usual), printed.results_in(other)) is None) == is_same


def test_a_new_folder_in_a_repository_keeps_what_it_ignores_out():
    write({"other.txt": ""}, git=True)
    folder = write({".gitignore": "local.yaml", "local.yaml": "", "a.py": ""}, "project/new")
    assert list(list_repository(folder, (), (), None).files) == [".gitignore", "a.py"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("E   assert 1 == 2\nFAILED t.py::test_a - assert 1 == 2", "FAILED t.py::test_a - assert 1 == 2"),
        ("E   IndentationError: no block\nERROR t.py", "E IndentationError: no block"),
        ("a.c:3:5: error: expected ';'\nmake: *** Error 1", "a.c:3:5: error: expected ';'"),
        (
            "thread 'a' panicked at lib.rs:3:\nleft != right\nerror: test failed, to rerun",
            "thread 'a' panicked at lib.rs:3: left != right",
        ),
        ("something else", ""),
    ],
)
def test_the_cause_of_a_long_failure_is_found(output, cause):
    assert cause_in(excerpt("a routine line\n" * 20 + output)) == cause
    assert cause_in(output) == ""  # which is shown whole


@pytest.mark.parametrize("separator", [",", "", " ", "\n"])
@pytest.mark.parametrize("count", [1000, 200_000])
def test_a_wrong_figure_in_the_middle_of_a_long_output_is_noticed(separator, count):
    def results(numbers):
        return printed.results_in(neutral(separator.join(map(str, numbers)), Path("/nowhere")))

    right = list(range(count))
    wrong = [number + (number == count // 2) for number in right]
    assert printed.first_missing(results(right), results(right)) is None
    assert printed.first_missing(results(right), results(wrong)) is not None
