"""No command loses a person's file, and a live run follows its folder."""

import os
import shutil
from pathlib import Path

import pytest

import ulmus
from tests.llm_poet.jumps import poet
from tests.stand_ins import cli, quickly
from ulmus.core import bundle
from ulmus.core.commands import Command
from ulmus.core.records import Individual, Status
from ulmus.elites.best import save_best
from ulmus.llm_poet.terrains.dataset import write_set
from ulmus.run.folder import claim, latest_warning, with_watchers
from ulmus.run.inbox import Inbox
from ulmus.run.output_files import replacing

REFUSAL = "Ulmus did not write it or it has been edited"


@pytest.fixture(params=["with attributes", "without attributes"])
def file_system(request, monkeypatch):
    if request.param == "without attributes":
        monkeypatch.delattr(os, "setxattr")


def texts_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def export(name):
    return name, lambda: quickly(budget=3).export(name)


def pictures():
    ulmus.evolve("floorplans", operator="random", budget=0, out="run", progress=False).export("to", "svg")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *map(export, ["to/rows.jsonl", "to/rows.csv", "to/rows.parquet"]),
        ("to/0.svg", pictures),
        ("to/0.npz", lambda: poet().export("to", "agents")),
        ("to/set.jsonl", lambda: write_set(Path("to/set.jsonl"), count=2)),
    ],
)
def test_an_output_replaces_an_earlier_one_but_no_work_of_the_users(name, write, file_system):
    (path := Path(name)).parent.mkdir()
    path.write_text("mine")
    with pytest.raises(ulmus.UlmusError, match=REFUSAL):
        write()
    assert texts_in("to") == {path.name: "mine"}
    path.unlink()
    write()
    write()
    with path.open("ab") as file:
        file.write(b"my edit")
    with pytest.raises(ulmus.UlmusError, match=REFUSAL):
        write()
    assert path.read_bytes().endswith(b"my edit")


def test_a_file_that_appears_during_the_writing_or_behind_a_link_is_spared():
    with pytest.raises(ulmus.UlmusError, match=REFUSAL), replacing(Path("late")):
        Path("late").write_text("mine")
    Path("link").symlink_to("late")
    with pytest.raises(ulmus.UlmusError, match=REFUSAL), replacing(Path("link")):
        pytest.fail("The work began.")
    assert texts_in(".") == {"late": "mine", "link": "mine"}


def test_an_empty_file_is_filled_and_keeps_its_permissions():
    Path("rows.csv").touch(0o600)
    quickly(budget=0).export("rows.csv")
    assert "genome" in Path("rows.csv").read_text() and Path("rows.csv").stat().st_mode & 0o777 == 0o600


def test_a_picture_does_not_replace_the_users():
    quickly(budget=0)
    Path("map.png").write_text("mine")
    done = cli("report", "run", "--picture", "map.png")
    assert done.returncode == 2 and REFUSAL in done.stderr and Path("map.png").read_text() == "mine"


@pytest.mark.slow
def test_an_edited_report_is_kept_and_an_untouched_one_is_replaced_in_a_copy_too(capsys):
    quickly(budget=0).report()
    shutil.copytree("run", "copy", copy_function=shutil.copyfile)
    page = quickly("copy", budget=2).report()
    assert not Path("copy/kept").exists()
    page.write_text("mine")
    assert ulmus.open_run("copy").report().read_text() != "mine"
    assert texts_in("copy/kept") == {"1/report.html": "mine"} and "kept/1" in capsys.readouterr().err


def test_each_hand_edit_of_the_best_is_kept():
    best = Path("run/best/best_program.txt")
    quickly(budget=0)
    best.write_text("between sessions")

    def edit(child, progress):
        if child.id == 1:
            best.write_text("while it runs")

    result = quickly(callbacks=edit)
    assert sorted(texts_in("run/kept").values()) == ["between sessions", "while it runs"]
    assert best.read_text() == result.best.genome


def test_files_of_an_earlier_best_go_and_the_users_stay():
    def save(files):
        save_best(Path("run"), Individual(id=0, genome=bundle.join(files), status=Status.OK), ".py")

    Path("run").mkdir()
    save({"": "one file"})
    save({"main.py": "1", "old/a.py": "2", "b.py": "3"})
    Path("run/best/b.py").write_text("edited")
    Path("run/best/notes.txt").write_text("mine")
    save({"main.py": "4"})
    assert sorted(os.listdir("run/best")) == ["main.py", "notes.txt"]
    assert texts_in("run/best")["main.py"] == "4" and texts_in("run/kept") == {"1/best/b.py": "edited"}


def test_the_best_of_a_run_with_no_records_is_taken_over_in_silence():
    quickly(budget=0)
    shutil.rmtree("run/.ulmus-written")
    assert quickly().best.id and not Path("run/kept").exists()


def at_child(id, action):
    return lambda child, progress: action() and None if child.id == id else None


@pytest.mark.parametrize(
    ("move", "place"),
    [
        (lambda: os.rename("top/run", "moved"), "moved"),
        (lambda: os.rename("top", "other"), "other/run"),
        (lambda: os.chdir("top"), "top/run"),
    ],
    ids=["renamed", "parent renamed", "working folder changed"],
)
def test_a_live_run_follows_its_folder(move, place, tmp_path):
    digest = quickly(tmp_path / "still").digest
    result = quickly("top/run", callbacks=at_child(1, move))
    assert result.folder == tmp_path / place and result.digest == digest
    assert Path(result.summary()["best"]["path"]).read_text() == result.best.genome
    homes = {path.parent for name in ("best", "run.sqlite*") for path in tmp_path.rglob(name)}
    assert homes == {tmp_path / "still", result.folder} and not list(tmp_path.rglob("*-wal"))


def test_a_renamed_run_takes_its_own_commands_and_leaves_a_new_run_at_its_old_place_alone():
    def rename():
        os.rename("run", "moved")
        for name, more in (("moved", 5), ("run", 9)):
            Path(name).mkdir(exist_ok=True)
            Inbox(Path(name)).post(Command(kind="extend", more=more))
        Path("run/run.sqlite-wal").write_text("the new run's")
        before.update(texts_in("run"))

    before = {}
    assert quickly(callbacks=at_child(1, rename)).progress.evaluated == 65
    assert texts_in("run") == before


def test_what_a_scorer_reads_in_the_renamed_folder_is_not_taken_for_its_data():
    def score(text):
        if (best := Path("moved/best/best_program.txt")).exists():
            best.read_text()
        return float(text)

    settings = {"language": "text", "operator": "jitter", "budget": 40, "window": 1, "progress": False}
    rename = at_child(1, lambda: os.rename("run", "moved"))
    assert ulmus.evolve(score, ["1.0"], out="run", callbacks=rename, **settings).progress.evaluated == 40


def test_a_warning_reaches_those_who_watch_the_renamed_folder():
    with claim(Path("run")) as log:
        warn = with_watchers(lambda message: None, log.location)
        os.rename("run", "moved")
        warn("It is slow.")
        assert latest_warning(Path("moved"))[0] == "It is slow."
    assert latest_warning(Path("moved")) is None


def test_poet_follows_its_folder():
    def generator(parent, rng):
        if os.path.exists("run"):
            os.rename("run", "moved")
        return parent

    assert poet(generator=generator).folder.name == "moved" and not Path("run").exists()


def test_a_run_whose_folder_is_deleted_stops_and_says_so():
    with pytest.raises(ulmus.UlmusError, match="deleted or moved to another disk"):
        quickly(callbacks=at_child(1, lambda: shutil.rmtree("run")))
    assert not Path("run").exists()


def test_a_tuned_model_replaces_no_file_that_was_put_in_its_folder():
    from ulmus.training.tuning import move_in

    for name, text in {"draft/config.json": "{}", "draft/adapter/a": "1", "out/config.json": "mine"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    with pytest.raises(ulmus.UlmusError, match=r"would replace out/config\.json"):
        move_in(Path("draft"), Path("out"))
    assert texts_in("out") == {"config.json": "mine"}
    Path("out/config.json").write_text("{}")
    move_in(Path("draft"), Path("out"))
    assert texts_in("out") == {"config.json": "{}", "adapter/a": "1"}
