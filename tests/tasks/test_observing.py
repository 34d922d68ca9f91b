import glob
import importlib
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from ulmus.core.clock import Clock
from ulmus.elites.finding import find
from ulmus.elites.settings import Settings
from ulmus.run.jobs import Trial
from ulmus.tasks.observing import FileWatch, unobserved
from ulmus.tasks.scoring import ScorerEvaluator


def names(paths):
    return {os.path.relpath(path) for path in paths}


def used_by(work):
    watch = FileWatch()
    with watch.watching():
        work()
    use = watch.take()
    assert not watch.take()
    return names(use.read), names(use.listed), names(use.written)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def imports_of_its_own(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "mine", raising=False)  # another test's
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]


def in_a_thread():
    thread = threading.Thread(target=Path("data").read_text)
    thread.start()
    thread.join()


def in_a_pool_that_was_there():
    pool = ThreadPoolExecutor(1)
    with unobserved():
        pool.submit(int).result()
    with pool:
        pool.submit(Path("data").read_text).result()


def in_a_fork():
    process = multiprocessing.get_context("fork").Process(target=Path("data").read_text)
    process.start()
    process.join()


@pytest.mark.parametrize(
    "work",
    [
        lambda: Path("data").read_bytes(),
        lambda: os.close(os.open(b"data", os.O_RDONLY)),
        lambda: np.loadtxt("data"),
        lambda: np.fromfile("data", np.uint8),
        lambda: np.memmap("data"),
        lambda: subprocess.run(["cat", "data", "missing"], capture_output=True),
        lambda: subprocess.run("wc -c <data|cat", shell=True, capture_output=True),
        lambda: subprocess.run(["true", "--input=../data"], cwd="folder"),
        lambda: os.system("test -s 'data'"),
        in_a_thread,
        in_a_pool_that_was_there,
        in_a_fork,
    ],
)
def test_a_file_that_is_read_is_reported_however_it_is_read(work):
    write({"data": "1 2", "folder/other": ""})
    assert used_by(work) == ({"data"}, set(), set())


def test_libraries_that_read_in_c_are_seen():
    import pyarrow as pa
    import pyarrow.parquet as pq
    from safetensors.numpy import load_file, save_file

    os.mkdir("parts")
    for name in ("one.parquet", "parts/0.parquet", "out.parquet"):
        pq.write_table(pa.table({"x": [1]}), name)
    save_file({"x": np.ones(2)}, "weights")

    def work():
        pq.write_table(pa.concat_tables(map(pq.read_table, ("one.parquet", "parts"))), "out.parquet")
        assert load_file("weights")["x"].sum() == 2

    assert used_by(work) == ({"one.parquet", "parts/0.parquet", "weights"}, {"parts"}, {"out.parquet"})


def test_a_database_is_read_until_it_is_changed_even_through_a_kept_connection():
    with closing(sqlite3.connect("db")) as database:
        database.execute("create table t (x)")
    watch = FileWatch()
    with watch.watching():
        database = sqlite3.connect("db")
        database.execute("select * from t").fetchall()
    assert names((use := watch.take()).read) == {"db"} and not use.written
    with watch.watching(), closing(database), database:
        database.execute("insert into t values (zeroblob(10000))")
    assert names(watch.take().written) == {"db"}


def test_listed_folders_are_reported():
    write({"a/1": "", "b/c/2": "", "d/3": ""})
    assert used_by(lambda: (os.listdir("a"), list(Path("b").rglob("*")), glob.glob("d/*"))) == (
        set(),
        {"a", "b", "b/c", "d"},
        set(),
    )


@pytest.mark.parametrize("before", ["never imported", "cached", "imported"])
@pytest.mark.parametrize(
    "load", [lambda: exec("from mine import a"), lambda: importlib.import_module("mine.a")]
)
def test_a_modules_source_is_reported_with_what_it_imports(before, load):
    sources = {"mine/__init__.py": "", "mine/a.py": "from .b import X\nimport json", "mine/b.py": "X = 1"}
    write(sources | {"mine/unused.py": ""})
    if before != "never imported":
        load()
    if before == "cached":
        del sys.modules["mine"], sys.modules["mine.a"], sys.modules["mine.b"]
    assert used_by(load) == (set(sources), set(), set())


@pytest.mark.parametrize("command", [["judge.py"], ["-m", "judge"]])
def test_a_script_that_a_subprocess_runs_is_reported_with_the_modules_beside_it(command):
    sources = {"judge.py": "import os, lib.a", "lib/a.py": "from . import b", "lib/b.py": ""}
    write(sources | {"unused.py": ""})
    assert used_by(lambda: subprocess.run([sys.executable, *command], check=True))[0] == set(sources)


def test_what_the_scorer_made_itself_is_not_its_data():
    write({"log": "", "from_a_tool": "old", "counter": "1"})

    def work():
        with open("log", "a") as log:
            log.write("scored")
        with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
            subprocess.run("echo 1 > out", shell=True, cwd=folder)
            Path(folder, "out").read_text(), Path(file.name).read_text(), os.listdir(folder)
        Path("kept").write_text("1")
        shutil.copy("kept", "gone")
        os.remove("gone")
        subprocess.run("sleep 0.02; echo new > from_a_${x:-tool}", shell=True)
        Path("from_a_tool").read_text()
        Path("counter").write_text(Path("counter").read_text() + "1")

    assert used_by(work) == ({"counter"}, set(), {"log", "kept", "from_a_tool", "counter"})


def test_libraries_tracebacks_and_other_threads_are_left_out():
    write({"other": ""})
    go = threading.Event()
    bystander = threading.Thread(target=lambda: (go.wait(), Path("other").read_text()))
    bystander.start()

    def work():
        go.set()
        bystander.join()
        importlib.import_module("importlib.metadata").version("numpy")
        Path(np.__file__).read_text(), Path("/proc/self/stat").read_text()
        warnings.formatwarning("text", UserWarning, "other", 1)

    assert used_by(work) == (set(), set(), set())


def test_each_task_file_gets_its_own_modules_and_reports_their_data_every_time():
    task = "import mine\nseeds = ['a']\ndescription = mine.GOAL\ndef score(text): return 1\n"
    module = "from pathlib import Path\nGOAL = Path(__file__).with_name('goal').read_text()\n"
    for name in "ab":
        write({f"{name}/task.py": task, f"{name}/mine.py": module, f"{name}/goal": name})
    for name in "aba":
        source, _ = find(f"{name}/task.py", {})
        assert source.given["description"] == name
        assert names(source.loaded.read) == {f"{name}/mine.py", f"{name}/goal"}


def test_an_evaluator_reports_what_its_scorer_and_stages_used_since_it_was_last_asked():
    write({"first": "1", "second": "2"})
    stages = [(lambda text: float(Path("first").read_text()), 0)]
    source, _ = find(lambda text: float(Path(text).read_text()), {})
    task = source.build(source.chosen({"seeds": ["a"], "language": "text", "stages": stages}))
    with closing(ScorerEvaluator(task, Settings(), print, lambda trial: None)) as evaluator:
        assert evaluator(Trial("0", "second", True), Clock(60)).fitness == 2
        assert names(evaluator.files_used().read) == {"first", "second"}
        assert not evaluator.files_used()
