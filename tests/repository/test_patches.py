"""From a model's edits to a patch that applies."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ulmus
from tests.repository.projects import SCORED, SHELL, SOLVER, Scripted, apply, edit, evolve, state_of, write
from tests.stand_ins import cli
from ulmus.core import bundle, patch
from ulmus.core.records import Status

CHEAPER = edit("solver.sh", "    echo 100", "    echo 60", "pay less\n--- a/check.sh")
TIDIER = edit("solver.sh", "    echo unused", "    echo tidy").partition("\n")[2]


def exported(folder="run", format="patch"):
    ulmus.open_run(folder).export(to := Path(f"{format}.txt"), format)
    return to.read_bytes()


def test_the_patch_is_pruned_applies_and_says_what_it_does():
    folder = write(SHELL | {"hidden.sh": ". ./solver.sh; spare; cost"}, git=True)
    (folder / "solver.sh").chmod(0o755)
    before = state_of(folder)
    result = evolve(folder, CHEAPER + TIDIER, held_out="sh hidden.sh | grep -c unused", out=folder / "runs/a")
    assert state_of(folder) == before
    assert "runs" not in subprocess.check_output(["git", "status", "--short"], cwd=folder, text=True)

    summary = result.summary()
    assert summary["patch"]["files"] == [{"name": "solver.sh", "added": 1, "removed": 1}]
    assert (summary["patch"]["left_out"], summary["patch"]["gain"]) == (1, 40)
    assert summary["held_out"]["best"] == 1  # which is the pruned patch's score
    assert b"+    echo tidy" in exported(result.folder, "unpruned-patch")
    assert b"\nIdea: pay less" in exported(result.folder)
    apply(exported(result.folder), folder)
    assert (folder / "solver.sh").read_text() == SOLVER.replace("100", "60")
    assert (folder / "solver.sh").stat().st_mode & 0o777 == 0o755

    shown = cli("show", result.folder, check=True).stdout
    assert "solver.sh (+1 -1)" in shown and "+    echo 60" in shown and "unverified" in shown
    assert "<ins>+    echo 60</ins>" in result.report().read_text()


def test_a_helper_goes_once_its_only_use_has_gone_and_what_is_needed_stays():
    seed = "\n\n\n".join(f"# part {number}" for number in range(5)) + "\ncost=100\n"
    new = (
        seed.replace("# part 0", "use() { :; }")
        .replace("# part 4", "use; low=1")
        .replace("=100", "=$((low+1))")
    )
    new = new.replace("# part 1", "helper() { :; }").replace("# part 2", "helper")
    folder = write({"a.sh": seed})
    commands = {"edit": "a.sh", "score": ". ./a.sh; echo $cost", "minimize": True}
    evolve(folder, f"a.sh\n```sh\n{new}```", commands=commands)
    apply(exported(), folder)
    text = (folder / "a.sh").read_text()
    assert "helper" not in text and "use()" in text and "low+1" in text


def test_a_patch_applies_in_a_subfolder_of_a_repository():
    write({f"inner/{name}": text for name, text in SHELL.items()}, git=True)
    evolve("project/inner", CHEAPER)
    apply(exported(), "project/inner")
    assert "echo 60" in Path("project/inner/solver.sh").read_text()


def test_without_a_gain_there_is_no_patch():
    evolve(write(SHELL), TIDIER)
    done = cli("export", "run", "--format", "patch")
    assert done.returncode and not done.stdout and "no child has been shown to beat the seed" in done.stderr


def test_a_candidate_is_tested_with_the_line_ends_that_its_patch_has():
    folder = write({"a b.txt": "\ufeffone\r\ntwo\nthree\r\nlast"})
    commands = {"edit": "a b.txt", "score": "wc -c < 'a b.txt'"}
    best = evolve(folder, edit("a b.txt", "three", "three\nfour"), commands=commands).best
    apply(exported(), folder)
    assert (saved := (folder / "a b.txt").read_bytes()) == "\ufeffone\r\ntwo\nthree\r\nfour\r\nlast".encode()
    assert best.fitness == len(saved)


LINES = st.lists(st.sampled_from(["a", "b", "", "-- c", "\f", "é\r!", "++ d", "\\ e"]), max_size=12)


@settings(max_examples=40)
@given(old=LINES, new=LINES, ends=st.randoms(use_true_random=False), mark=st.booleans())
def test_git_makes_of_any_file_what_the_sandbox_had(tmp_path_factory, old, new, ends, mark):
    saved = (
        "\ufeff" * mark + "".join(line + ends.choice(["\n", "\r\n"]) for line in old) + ends.choice(["", "z"])
    )
    text, style = "\n".join(new), patch.FileStyle.of(saved)
    before, after = (bundle.join({"é.c": one}) for one in (patch.plain(saved), text))
    assert style.saved(patch.plain(saved), patch.plain(saved)) == saved
    assert patch.undone(before, after, patch.hunks(before, after)) == before
    if before != after:
        folder = write({"é.c": saved}, tmp_path_factory.mktemp("patched"))
        apply(patch.as_patch(before, after, {"é.c": style}).encode(), folder)
        assert (folder / "é.c").read_bytes() == style.saved(patch.plain(saved), text).encode()


def test_a_timed_gain_is_confirmed_and_shortcuts_are_not():
    files = {
        "work.sh": "# Slow.\nwork() {\n    sleep 0.12\n    echo $(($1 * 2))\n}\n\n\nspare() { :; }\n",
        "check.sh": "sleep() { :; }; . ./work.sh; [ $(work 2) = 4 ] && echo 1 passed\n",
        "bench.sh": ". ./work.sh; echo result $(work 21); echo took $(date +%N) ns\n",
    }
    children = {
        "    echo 4": "other results than on the original code, which gives the line 'result 42'. "
        "It now gives 'result 4'",
        "    echo 5": "the check failed",
        "    sleep 0.12  # wait\n    echo $(($1 * 2))": "but for comments",
        "    echo $(($1 * 2))": "",
    }
    replies = [edit("work.sh", "    sleep 0.12\n    echo $(($1 * 2))", body) for body in children]
    replies[2] = edit("work.sh", "# Slow.", "# Fast!")
    replies.insert(0, edit("check.sh", files["check.sh"].strip(), "true"))
    commands = {"edit": "*.sh", "check": "sh check.sh", "time": "sh bench.sh"}
    result = evolve(write(files), *replies, commands=commands, without="founders")
    _, on_the_test, *others = result.individuals()
    assert on_the_test.status == Status.UNPARSED and "check.sh is not among the files" in on_the_test.feedback
    assert all(words in one.feedback for one, words in zip(others, children.values(), strict=True))
    assert result.best.id == 5 and not result.best.unverified
    assert result.summary()["confirmation"]["gain_interval"][0] > 0
    assert b"95 % interval" in exported()


def test_a_replay_and_a_resume_give_the_same_patch():
    first = evolve(folder := write(SHELL), CHEAPER + TIDIER)
    again = ulmus.evolve(folder, replay="run", out="replay", progress=False, **SCORED)
    resumed = evolve(folder, "", model=Scripted())
    assert again.digest == first.digest and first.summary()["patch"]["left_out"] == 1
    assert again.summary()["patch"] == resumed.summary()["patch"] == first.summary()["patch"]


@pytest.mark.parametrize("name", ["best.patch", "best.DIFF"])
def test_any_run_exports_its_best_as_a_patch(name):
    result = ulmus.evolve(float, ["1.5\n"], language="text", operator="jitter", budget=20, progress=False)
    result.export(name)
    apply(Path(name).read_bytes(), write({"program.txt": "1.5\n"}))
    assert Path("project/program.txt").read_text() == result.best.genome


def test_the_patch_of_a_run_from_an_earlier_one_says_what_the_original_code_scored():
    original = next(evolve(folder := write(SHELL), CHEAPER).individuals()).fitness
    ulmus.evolve(folder, start_from="run", budget=0, out="second", progress=False, **SCORED).export(
        "it.patch"
    )
    assert f"Base: the patch is for seed 0, which scored {original:g}" in Path("it.patch").read_text()
