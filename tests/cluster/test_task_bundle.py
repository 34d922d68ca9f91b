"""What travels to a node. Another process stands in for it."""

import json
import pickle
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from tests.importers.folders import write
from tests.stand_ins import free_port, quickly, start_python, wait_for
from ulmus import UlmusError, domains
from ulmus.cluster import task_bundle
from ulmus.cluster.mirror import File
from ulmus.cluster.task_bundle import TaskBundle
from ulmus.elites.finding import find
from ulmus.run.settings import Placement, validate


def everything(folder):
    return map(File.at, sorted(folder.rglob("*")))


def task_of(name, **settings):
    source, given = find(name, settings)
    return source.build(source.chosen(source.given | given))


def on_a_node(sent, code):
    Path("bundle").write_bytes(pickle.dumps(sent))
    script = f"import json, pickle\nthing, mirror = pickle.load(open('bundle', 'rb')).open()\n{code}"
    said, errors = start_python(script).communicate()
    assert said, errors
    return json.loads(said)


def test_a_task_runs_from_its_copy_which_goes_when_the_worker_does():
    task = """
    import threading
    from lib.helper import read
    LOCK = threading.Lock()  # which could not be pickled
    seeds, language = ["x"], "text"
    def score(text):
        with LOCK:
            return read("task/data") + len(text)
    stages = [(lambda text: read("task/link"), 0)]
    """
    write({"task.py": task, "lib/helper.py": "read = lambda name: int(open(name).read())", "data": "40"})
    Path("task/link").symlink_to("data")
    sent = TaskBundle.of(task_of("task/task.py"), everything)
    Path("task").rename("elsewhere")
    *scores, mirror = on_a_node(
        sent, "print(json.dumps([thing.score('ab'), thing.stages[0][0](''), mirror]))"
    )
    assert scores == [42, 40]
    wait_for(lambda: not Path(mirror).parent.exists(), 10)


def test_a_scripts_paths_lead_into_the_copy_of_the_working_folder():
    script = """
    import functools, os, pickle, sys
    from pathlib import Path
    from ulmus.cluster.mirror import File
    from ulmus.cluster.task_bundle import TaskBundle
    DATA = os.path.join(os.path.dirname(__file__), "data")
    @functools.cache
    def read():
        return [open(DATA).read(), Path(__file__).with_name("data").read_text(), open("above").read()]
    sys.stdout.buffer.write(pickle.dumps(TaskBundle.of(read, lambda folder: map(File.at, folder.rglob("*")))))
    """
    write({"script.py": script, "data": "40", "../above": "2"})
    sent = pickle.loads(subprocess.check_output([sys.executable, "task/script.py"]))
    Path("task").rename("elsewhere")
    Path("above").unlink()
    assert on_a_node(sent, "print(json.dumps(thing()))") == ["40", "40", "2"]


def test_a_built_in_task_brings_its_data_along():
    write({"examples.csv": "input,output\n" + "".join(f"q{n},a{n}\n" for n in range(8))}, ".")
    tasks = [task_of(name) for name in domains.DOMAINS] + [task_of("prompts", examples="examples.csv")]
    sent = TaskBundle.of(tasks, everything)
    Path("examples.csv").unlink()
    assert not sent.folders
    again = on_a_node(sent, "print(json.dumps([task.score.__self__.task().seeds for task in thing]))")
    assert len(again) == len(tasks) and all(again)


def test_what_cannot_travel_or_should_not_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_TOKEN", key := "0123456789abcdefgh")
    with pytest.raises(UlmusError, match="keys do not travel"):
        TaskBundle.of(partial(print, key), everything)
    with pytest.raises(UlmusError, match="keys do not travel"):
        TaskBundle.of(partial(print, "sk-" + "A1" * 16), everything)
    with pytest.raises(UlmusError, match="task file or a module"):
        TaskBundle.of(partial(print, threading.Lock()), everything)
    write({"large": "x" * 100}, ".")
    monkeypatch.setattr(task_bundle, "LARGEST", 99)
    with pytest.raises(UlmusError, match="too much to send"):
        TaskBundle.of(None, everything, [tmp_path])
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UlmusError, match="folder of its own"):
        TaskBundle.of(None, everything, [tmp_path])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("'10.0.0.1:6380'", "10.0.0.1:6380"), (" Head ", "head:6379"), ("RAY://head/", "ray://head:10001")],
)
def test_an_address_is_read_as_people_type_it(typed, meant):
    assert validate(Placement, {"cluster": typed}).cluster == meant


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cluster": "http://head:8265"}, "HOST:PORT"),
        ({"cluster": "head:port"}, "cluster cannot be"),
        ({"job_gpus": 1}, "give --cluster too"),
        ({"cluster": "auto", "job_gpus": 1.5}, "whole number"),
    ],
)
def test_a_wrong_placement_is_named(settings, reason):
    with pytest.raises(UlmusError, match=reason):
        validate(Placement, settings)


def test_a_cluster_that_is_not_there_is_one_message_and_the_run_goes_on_without_it():
    with pytest.raises(UlmusError, match="Cannot reach the cluster"):
        quickly(cluster=f"127.0.0.1:{free_port()}")
    assert quickly().progress.evaluated == 60
