import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import ulmus
from tests.stand_ins import cli, evaluated, evolve, shown, start_python, wait_for


@pytest.mark.slow
def test_a_live_run_refuses_a_second_writer_and_lets_readers_in():
    script = "from tests.stand_ins import *; evolve(budget=10**6, model=Mover(delay=0.05))"
    with start_python(script) as process:
        try:
            wait_for(lambda: evaluated("run") > 5)
            with pytest.raises(ulmus.UlmusError, match="is live"):
                evolve()
            assert shown("run")["evaluated"] > 5
            assert len(cli("export", "run").stdout.splitlines()) > 6
            assert process.poll() is None
        finally:
            process.kill()


def test_a_run_from_a_newer_version_is_refused_and_left_alone():
    evolve(budget=4)
    with closing(sqlite3.connect("run/run.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = Path("run/run.sqlite").read_bytes()
    for attempt in (evolve, lambda: ulmus.open_run("run")):
        with pytest.raises(ulmus.UlmusError, match=r"newer Ulmus.*Upgrade"):
            attempt()
    assert Path("run/run.sqlite").read_bytes() == before


@pytest.mark.parametrize("name", ["notes.txt", "run.sqlite"])
def test_a_folder_that_is_not_a_run_is_refused_and_left_alone(name):
    Path("run").mkdir()
    Path("run", name).write_text("my thesis " * 100)
    for attempt in (evolve, lambda: ulmus.open_run("run")):
        with pytest.raises(ulmus.UlmusError, match="is not a run"):
            attempt()
    assert Path("run", name).read_text() == "my thesis " * 100


def test_a_finished_run_is_one_file_that_opens_wherever_it_is_moved():
    digest = evolve("a folder?#%20").digest
    Path("moved").mkdir()
    Path("a folder?#%20/run.sqlite").rename("moved/run.sqlite")
    assert ulmus.open_run("moved").digest == digest


@pytest.mark.parametrize("lost", [1, 100, 4096, 9000])
def test_a_log_that_is_cut_short_is_called_damaged_and_left_as_it_is(lost):
    evolve()
    log = Path("run/run.sqlite")
    log.write_bytes(left := log.read_bytes()[:-lost])
    for use in (lambda: ulmus.open_run("run"), lambda: evolve(budget=70)):
        with pytest.raises(ulmus.UlmusError, match="is damaged"):
            use()
    assert log.read_bytes() == left


@pytest.mark.parametrize("junk", [b"\0", b"\xff", b"x"])
def test_a_row_that_is_overwritten_is_called_damaged(junk):
    evolve()
    log = Path("run/run.sqlite")
    log.write_bytes(log.read_bytes().replace(b'"genome":', junk * 9))
    with pytest.raises(ulmus.UlmusError, match="is damaged"):
        ulmus.open_run("run")
