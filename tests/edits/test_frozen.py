from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ulmus
from tests.edits.test_edits import block, child
from ulmus import CandidateError
from ulmus.core import bundle
from ulmus.core.fences import fenced
from ulmus.core.model import Reply, Slot
from ulmus.core.records import Individual, Status
from ulmus.core.task import Task
from ulmus.edits import frozen, markers
from ulmus.operators.briefing import layout
from ulmus.operators.variation import Arm, Variation
from ulmus.tasks.seeds import read_seed

START, END = f"# {markers.START}\n", f"# {markers.END}\n"
MAIN = f"LIMIT = 100\n{START}def f():\n    return 1\n{END}def g():\n    return LIMIT\n"
CHECK = "def check():\n    return 5\n"
COMMENTS = st.sampled_from(["# {}", "// {}", "/* {} */", "<!-- {} -->", "    -- {}", "! {}"])


def program(comment, frozen_parts, value, dropped=()):
    lines = [frozen_parts[0]]
    for number, part in enumerate(frozen_parts[1:]):
        start, end = (f"{comment.format(word)}\n" for word in (markers.START, markers.END))
        lines += [start * (2 * number not in dropped), f"open{number} = {value}\n\n"]
        lines += [end * (2 * number + 1 not in dropped), part]
    return "".join(lines)


@settings(max_examples=200)
@given(COMMENTS, st.integers(1, 3), st.sets(st.integers(0, 5)))
def test_any_dropped_markers_are_put_back_where_the_frozen_text_shows_their_place(comment, pairs, dropped):
    parts = [f"first{number}\n\nsecond{number}\n" for number in range(pairs + 1)]
    parent, meant, written = (
        program(comment, parts, 1),
        program(comment, parts, 7),
        program(comment, parts, 7, dropped),
    )
    assert child(fenced(written, ""), parent) == meant
    assert child(block(parent, written), parent) == meant


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(["", "a\n", "b\nc\n", "}\n"]), min_size=2, max_size=4),
    st.sets(st.integers(0, 5)),
)
def test_markers_between_repeated_or_missing_text_are_put_back_rightly_or_not_at_all(parts, dropped):
    with suppress(CandidateError):
        made = frozen.graft(program("# {}", parts, 1), program("# {}", parts, 7, dropped))
        assert made == program("# {}", parts, 7)


@pytest.mark.parametrize(
    "reply",
    [
        fenced(f"{START}def f():\n    return 7", ""),
        fenced(f"def f():\n    return 7\n{END}", ""),
        fenced(f"LIMIT = 999\n{START}def f():\n    return 7\ndef g():\n    return LIMIT", ""),
        block(f"{START}def f():\n    return 1", "def f():\n    return 7"),
        block(f"    return 1\n{END}", "    return 3") + block("return 3", "return 7"),
    ],
)
def test_one_marker_is_enough(reply):
    assert child(reply, MAIN) == MAIN.replace("return 1", "return 7")


def test_a_new_import_is_kept_when_the_start_marker_is_dropped():
    made = child(fenced("import math\n" + MAIN.replace(START, ""), ""), MAIN)
    assert made == MAIN.replace(START, f"{START}import math\n")


def test_the_code_before_a_dropped_marker_is_not_doubled():
    parent = f"a = 1  {START}b = 2\nc = 3  {END}"
    assert frozen.graft(parent, f"a = 1\nb = 7\nc = 3  {END}") == parent.replace("2", "7")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (fenced(MAIN.replace(END, "").replace("return LIMIT", "return 0"), ""), "keep every"),
        (block(f"    return 1\n{END}def g():\n    return LIMIT", "    return 7"), "frozen"),
        (block(f"{END}def g():\n    return LIMIT", f"def g():\n    return LIMIT\n{END}"), "frozen"),
        (fenced(f"{START}\n{END}", ""), "at least a comment"),
    ],
)
def test_a_marker_cannot_be_moved_or_guessed_and_a_block_cannot_be_emptied(reply, reason):
    with pytest.raises(CandidateError, match=reason):
        child(reply, MAIN)


# Each with the file that is frozen, and the text that is open.
SEEDS = [
    ({"main.py": MAIN, "check.py": CHECK}, "def f():\n    return 1\n"),
    ({"main.py": MAIN, "check.py": CHECK + START + END}, "def f():\n    return 1\n"),
    ({"main.py": "def f():\n    return 1\n", "check.py": CHECK + START + END}, "def f():\n    return 1\n"),
    (
        {"main.py": "def f():\n    return 1\n", "check.py": f"{START}\n{END}{CHECK}"},
        "def f():\n    return 1\n",
    ),
]


@pytest.mark.parametrize(("files", "text"), SEEDS)
def test_a_frozen_file_is_refused_to_edits_and_restored_in_rewrites(files, text):
    parent = bundle.join(files)
    assert frozen.open_text(parent) == text
    changed = files["check.py"].replace(END, f"X = 9\n{END}").replace("5", "6")
    for reply in (block("return 5", "return 6"), fenced(bundle.join({"check.py": changed}), "")):
        with pytest.raises(CandidateError, match="frozen"):
            child(reply, parent)
    seven = files["main.py"].replace("return 1", "return 7")
    made = frozen.graft(parent, bundle.join({"main.py": seven, "check.py": changed}))
    assert bundle.split(made) == files | {"main.py": seven}


def test_an_empty_pair_beside_a_full_one_takes_no_edit():
    parent = f"{MAIN}a = 1\n{START}{END}"
    with pytest.raises(CandidateError, match="an empty pair stays empty"):
        child(block(f"a = 1\n{START}", f"a = 1\n{START}LIMIT = 0"), parent)


def test_the_only_pair_of_the_only_file_is_where_to_write_even_if_it_is_empty():
    parent, meant = f"a = 1\n{START}{END}b = 2\n", f"a = 1\n{START}c = 3\n{END}b = 2\n"
    for reply in (fenced(meant, ""), fenced("c = 3", ""), block(START.strip(), f"{START}c = 3")):
        assert child(reply, read_seed(parent, "python")) == meant


@pytest.mark.parametrize("seed", [f"a = 1\n{START}{END}" * 2, dict.fromkeys(["a.py", "b.py"], START + END)])
def test_a_seed_with_nothing_open_is_refused(seed):
    with pytest.raises(ulmus.UlmusError, match="nothing that may change"):
        read_seed(seed, "python")


def test_the_model_is_told_which_files_are_open_if_no_pair_is():
    assert layout(bundle.join(SEEDS[2][0])).endswith("Only these files may change: main.py.")


PIECES = [*MAIN.splitlines(True), *CHECK.splitlines(True), "x = 9\n", bundle.header("check.py")]


@settings(max_examples=300)
@given(st.sampled_from(SEEDS), st.lists(st.sampled_from(PIECES)).map("".join), st.booleans())
def test_no_text_from_a_person_changes_what_is_frozen(seed, text, is_ended):
    parent = Individual(id=0, genome=bundle.join(seed[0]), status=Status.OK)
    text = bundle.header("main.py") + (text if is_ended else text.rstrip())
    if isinstance(made := Variation(Task([], None, ""), 10_000).edited(text, parent), str):
        files, (head, _, tail) = bundle.split(made), seed[0]["main.py"].partition(seed[1])
        assert list(files) == ["main.py", "check.py"] and files["check.py"] == seed[0]["check.py"]
        assert files["main.py"].startswith(head) and files["main.py"].endswith(tail)
        assert frozen.open_text(made) == files["main.py"].removeprefix(head).removesuffix(tail)


@pytest.mark.parametrize("operator", ["jitter", "span", "diff", "complete", "crossover", "rewrite"])
@pytest.mark.parametrize("files", [files for files, _ in SEEDS])
def test_every_operator_changes_the_open_text_and_no_other(operator, files):
    parent = Individual(id=0, genome=bundle.join(files), status=Status.OK, fitness=1.0)
    whole = fenced(parent.genome.replace("return 1", "return 7").replace("5", "6"), "python")
    arm = Arm(operator, "m", instructed=operator == "crossover")
    for seed in range(10):
        made = Variation(Task([], None, ""), 10_000).vary(arm, (parent,), Random(seed))
        if made.request:
            filled = "".join("7" if isinstance(part, Slot) else part for part in made.request.form)
            made.answer(Reply(filled or (whole if made.request.chat else "\n    return 7")))
        made = made.outcome[0]
        assert made != parent.genome and bundle.split(made)["check.py"] == files["check.py"]
        assert frozen.frozen_text(made) == frozen.frozen_text(parent.genome)


def test_elites_of_an_earlier_run_get_the_frozen_files_of_the_new_seed():
    def score(files):
        return sum(int(word) for text in files.values() for word in text.split() if word.isdigit())

    given = {"language": "text", "operator": "jitter", "progress": False, "workers": 1}
    files = {"a.txt": "1\n", "b.txt": "2\n"}
    ulmus.evolve(score, [{"a.txt": "50\n", "b.txt": "60\n"}], budget=0, out="old", **given)
    seed = files | {"a.txt": f"{START}1\n{END}"}
    best = ulmus.evolve(score, [seed], budget=0, out="new", start_from="old", **given).best
    assert best.files == seed | {"a.txt": f"{START}50\n{END}"}
