"""A run is held to the files that its scorer read, and to the score of its best."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ulmus
from tests.stand_ins import wait_for
from ulmus.core.errors import UlmusError, UsageError

HEAD = 'from pathlib import Path\nHERE = Path(__file__).parent\nseeds, language = ["1.0"], "text"\n'
READS = f"""{HEAD}GOAL = HERE / "goal.txt"
def score(text):
    return -abs(float(text) - float(GOAL.read_text()))
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(budget=6, task="task.py", out="run", workers=1, **settings):
    settings |= {"operator": "jitter", "workers": workers, "progress": False}
    return ulmus.evolve(task, out=out, budget=budget, **settings)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("budget", [6, 9], ids=["finished", "extended"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda: write({"goal.txt": "9"}), "goal.txt has changed"),
        (lambda: os.remove("goal.txt"), "goal.txt is gone"),
    ],
)
def test_changed_data_is_refused_by_name_until_it_is_restored(change, said, budget):
    write({"task.py": READS, "goal.txt": "2"})
    run()
    change()
    with pytest.raises(UsageError, match=said):
        run(budget)
    write({"goal.txt": "2"})
    assert run(budget).progress.evaluated == budget


def test_a_change_far_into_a_large_file_counts_though_its_size_and_time_are_kept():
    write({"task.py": READS, "goal.txt": " " * 3_000_000 + "2"})
    run()
    before = os.stat("goal.txt")
    write({"goal.txt": " " * 3_000_000 + "3"})
    os.utime("goal.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UsageError, match=r"goal\.txt has changed"):
        run()


def test_a_modules_code_counts_and_its_comments_do_not():
    task = HEAD + "def score(text):\n    from aims import GOAL\n    return -abs(float(text) - GOAL)\n"
    write({"task.py": task, "aims.py": "GOAL = 2\n"})
    run()
    write({"aims.py": "# The goal.\nGOAL  =  2\n"})
    run(8)
    write({"aims.py": "GOAL = 2.5\n"})
    with pytest.raises(UsageError, match=r"aims\.py has changed"):
        run(9)


def test_a_change_in_mid_run_stops_it_before_a_score_is_kept():
    write({"task.py": READS, "goal.txt": "2"})

    def change(child, progress):
        if progress.evaluated == 5:
            write({"goal.txt": "900"})

    with pytest.raises(UsageError, match=r"goal\.txt has changed"):
        run(40, callbacks=change, workers=2)
    write({"goal.txt": "2"})
    assert run(40).digest == run(40, out="untouched").digest


def test_files_that_the_scorer_writes_and_keys_are_no_reason():
    task = (
        READS.replace("def score", "def plain")
        + """def score(text):
    (HERE / ".env").read_text()
    cache = HERE / "cache.txt"
    known = cache.read_text()
    if text not in known:
        cache.write_text(known + text)
    with open(HERE / "scores.log", "a") as log:
        log.write(text)
    return plain(text)
"""
    )
    write({"task.py": task, "goal.txt": "2", "cache.txt": "1.0", ".env": "A=1"})
    run(20, workers=3)
    write({"cache.txt": "", ".env": "A=2"})
    os.remove("scores.log")
    assert run(24).progress.evaluated == 24


def test_a_new_case_in_a_folder_is_named_and_an_unrelated_file_is_not():
    task = HEAD + 'def score(text):\n    return sum(len(p.read_text()) for p in HERE.glob("case_*.txt"))\n'
    write({"task.py": task, "case_1.txt": "a"})
    run()
    write({"notes.txt": "b"})
    run(7)
    write({"case_2.txt": ""})
    with pytest.raises(UsageError, match=r"case_2\.txt is new"):
        run(8)


def test_data_of_the_same_name_in_another_working_folder_is_named(monkeypatch):
    write({"task.py": READS.replace("HERE /", "Path() /"), "goal.txt": "2", "other/goal.txt": "3"})
    run()
    monkeypatch.chdir("other")
    with pytest.raises(UsageError, match=r"goal\.txt differs from .*goal\.txt"):
        run(8, "../task.py", "../run")


def test_a_change_that_no_file_shows_is_seen_in_the_bests_score(monkeypatch):
    write({"task.py": HEAD + 'import os\ndef score(text):\n    return float(os.getenv("SCALE"))\n'})
    monkeypatch.setenv("SCALE", "2")
    run()
    monkeypatch.setenv("SCALE", "3")
    with pytest.raises(UsageError, match="individual 0 scored 2, and now scores 3"):
        run()


def test_until_the_seeds_are_in_data_may_change_and_no_old_score_is_kept():
    write({"task.py": READS.replace('["1.0"]', '["1.0", "one"]'), "goal.txt": "2"})
    with pytest.raises(UlmusError, match="Seed 1 failed"):
        run(0)
    write({"task.py": READS, "goal.txt": "5"})
    assert run(0).best.fitness == -4


def test_held_out_data_may_change_and_is_then_scored_again():
    task = READS + 'def held_out(text):\n    return float((HERE / "test.txt").read_text())\n'
    write({"task.py": task, "goal.txt": "2", "test.txt": "7"})
    assert run().summary()["held_out"]["best"] == 7
    write({"test.txt": "8"})
    scores = run().summary()["held_out"]
    assert (scores["seed"], scores["best"]) == (8, 8)


def test_a_project_is_moved_with_its_run_and_then_held_to_its_own_data():
    write({"here/task.py": READS, "here/goal.txt": "2"})
    run(task="here/task.py", out="here/run")
    shutil.copytree("here", "there")
    write({"here/goal.txt": "5"})
    assert run(8, "there/task.py", "there/run").progress.evaluated == 8


def test_two_tasks_of_one_name_each_keep_a_default_folder_of_their_own():
    write({"a/task.py": READS, "a/goal.txt": "2", "b/task.py": READS, "b/goal.txt": "900"})
    a, b = (run(task=f"{name}/task.py", out=None) for name in "ab")
    assert b.folder.name == f"{a.folder.name}-2"
    assert b.best.fitness < -100 < a.best.fitness
    assert [run(7, f"{name}/task.py", None).folder for name in "ba"] == [b.folder, a.folder]
    os.rename("b", "renamed")
    assert run(8, "renamed/task.py", None).folder == b.folder


def test_data_that_a_person_edits_while_a_subprocess_reads_it_is_not_taken_for_a_cache():
    task = f"""{HEAD}import subprocess, time
def score(text):
    if text != "1.0" and not (HERE / "edited").exists():
        subprocess.run(["sh", "-c", "touch asked; until [ -e edited ]; do sleep .02; done", "goal.txt"])
    return -abs(float(text) - float(subprocess.check_output(["cat", "goal.txt"])))
"""
    write({"task.py": task, "goal.txt": "2"})
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (wait_for(Path("asked").exists), write({"goal.txt": "900", "edited": ""})))
        with pytest.raises(UsageError, match=r"goal\.txt has changed"):
            run(workers=1)


def test_a_resume_that_is_refused_leaves_no_trace():
    write({"task.py": READS, "goal.txt": "2"})
    run()
    write({"task.py": "import extra\n" + READS.replace("-abs", "-extra.N * abs"), "extra.py": "N = 2"})
    with pytest.raises(UsageError, match="scorer"):
        run(8)
    write({"task.py": READS})
    os.remove("extra.py")
    assert run(8).progress.evaluated == 8


def test_a_run_whose_time_is_used_up_is_still_checked(monkeypatch):
    write({"task.py": HEAD + 'import os\ndef score(text):\n    return float(os.getenv("SCALE"))\n'})
    monkeypatch.setenv("SCALE", "2")
    assert run(budget_time=0).summary()["ended_by"] == "budget_time"
    monkeypatch.setenv("SCALE", "3")
    with pytest.raises(UsageError, match="now scores 3"):
        run(budget_time=0)


def test_a_new_held_out_case_is_scored():
    task = READS + 'def held_out(text):\n    return sum(len(p.read_text()) for p in HERE.glob("test/*"))\n'
    write({"task.py": task, "goal.txt": "2", "test/a": "1"})
    run()
    write({"test/b": "22"})
    assert run().summary()["held_out"]["seed"] == 3


def test_a_replay_on_other_data_does_not_take_the_originals_best():
    write({"task.py": READS, "goal.txt": "2"})
    run(1)
    write({"goal.txt": "-900"})
    with pytest.raises(UlmusError, match="differs"):
        ulmus.evolve("task.py", replay="run", out="again", progress=False)
    assert ulmus.open_run("again").best.fitness < -100


def test_a_key_that_the_scorer_holds_can_be_replaced(monkeypatch):
    task = HEAD + 'import os\nKEY = os.environ["GRADER_API_KEY"]\ndef score(text):\n    return len(KEY)\n'
    write({"task.py": task})
    for budget, key in enumerate(("Made1Up2For3This4Test", "Also5Made6Up7For8This")):
        monkeypatch.setenv("GRADER_API_KEY", key)
        assert run(budget + 1).progress.evaluated == budget + 1
    write({"task.py": task.replace("len(KEY)", "len(KEY) + 0")})
    with pytest.raises(UsageError, match=r"code in task\.py"):
        run(3)
