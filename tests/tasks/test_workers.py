"""A task file's scorer. The command forks its workers. Under pytest, each runs the file anew."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ulmus
from tests.stand_ins import Reader, cli, is_alive, start_python, wait_for

SEEDS = 'seeds, language = ["1.5 and 2.25"], "text"\n'
FLAGS = ("run", "task.py", "--operator", "jitter", "--out", "run")


def write(task, seeds=SEEDS):
    Path("task.py").write_text(f"import ctypes, os, random, re, subprocess, time, ulmus\n{seeds}{task}")


def evolve(out="run", **settings):
    return ulmus.evolve("task.py", out=out, progress=False, **{"operator": "jitter", "budget": 8} | settings)


def command(*flags):
    done = cli(*FLAGS, *flags)
    assert not done.returncode, done.stderr
    return done


def children():
    return [one for one in ulmus.open_run("run").individuals() if one.parents and one.status != "duplicate"]


def processes():
    return list(map(int, Path("processes").read_text().split())) if os.path.exists("processes") else []


def test_each_worker_has_its_own_generators_folder_environment_and_output():
    write(
        """
import contextlib, io, numpy as np
HOME = os.getcwd()
open("runs_of_the_file", "a").write("x")
def score(text):
    random.seed(0), np.random.seed(0)
    os.makedirs(folder := os.path.join(HOME, text), exist_ok=True)
    os.environ["TEXT"] = text
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        time.sleep(0.05)
        print(os.environ["TEXT"], os.path.basename(os.getcwd()), sep="|", end="")
    print("scored", text)
    return ulmus.Score(random.random() + np.random.rand(), feedback=printed.getvalue(), data=os.getpid())
"""
    )
    done = command("--budget", 12, "--workers", 3)
    assert {one.fitness for one in children()} == {random.Random(0).random() + 0.5488135039273248}
    assert all(one.feedback == f"{one.genome}|{one.genome}" for one in children())
    assert len({one.data for one in children()}) > 1
    assert "scored 1.5 and 2.25" in done.stderr and "scored 1.5" not in done.stdout
    assert Path("runs_of_the_file").read_text() == "x"


def test_workers_do_not_repeat_each_others_draws_from_a_stream():
    write(
        """
import copy, numpy as np
STREAM, OTHER, FIXED = np.random.default_rng(), random.Random(0), np.random.default_rng(1)
def score(text):
    time.sleep(0.05)
    draws = [STREAM.random(), OTHER.random(), np.random.rand()]
    return ulmus.Score(copy.deepcopy(FIXED).random(), data=[os.getpid(), *draws])
"""
    )
    command("--budget", 12, "--workers", 3)
    scored = [one for one in ulmus.open_run("run").individuals() if one.ok]
    workers, *draws = zip(*(one.data for one in scored), strict=True)
    assert len(set(workers)) > 1 and len({one.fitness for one in scored}) == 1
    assert all(len(set(stream)) == len(scored) for stream in draws)


def test_a_stuck_scorer_is_killed_with_all_it_started_and_a_crash_fails_only_its_child():
    write(
        """
import itertools
def score(text):
    if text == seeds[0]:
        return 1
    with open("count", "a") as count:
        count.write("x")
    if (number := os.path.getsize("count")) == 1:
        started = [subprocess.Popen(["sleep", "600"], start_new_session=alone).pid for alone in (0, 1)]
        open("processes", "w").write(" ".join(map(str, [os.getpid(), *started])))
        sum(itertools.count())
    if number == 2:
        ctypes.string_at(0)
    if number == 3:
        os._exit(7)
    return sum(os.path.exists(f"/proc/{one}") for one in open("processes").read().split())
"""
    )
    evolve(budget=6, workers=1, timeout=1)
    stuck, crashed, exited, *rest = children()
    assert stuck.status == "timeout" and crashed.status == exited.status == "crash"
    assert "signal 11" in crashed.feedback and "exited with 7" in exited.feedback
    assert rest and {one.fitness for one in rest} == {0}


def test_a_scorer_that_has_begun_to_crash_on_everything_stops_the_run():
    write('def score(text):\n    return os._exit(1) if os.path.exists("broken") else 1\n')
    evolve(budget=0)
    Path("broken").touch()
    with pytest.raises(ulmus.UlmusError, match="first seed too: the scorer's process exited with 1"):
        evolve()
    assert not children()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("kill", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.killpg, signal.SIGINT)]
)
def test_nothing_outlives_the_run(kill, number):
    write(
        """
def score(text):
    started = subprocess.Popen(["sleep", "600"], process_group=0).pid
    open("processes", "w").write(f"{os.getpid()} {os.getppid()} {started}")
    re.fullmatch("(a+)+", "a" * 99 + "b")
"""
    )
    arguments = [sys.executable, "-m", "ulmus", *FLAGS]
    with subprocess.Popen(arguments, start_new_session=True, stderr=subprocess.PIPE) as run:
        wait_for(processes)
        kill(run.pid, number)
        assert b"Traceback" not in run.communicate(timeout=60)[1]  # every process holds that pipe
    assert run.returncode == (130 if number == signal.SIGINT else -number)
    wait_for(lambda: not any(map(is_alive, processes())))


@pytest.mark.parametrize("run", [lambda: command("--budget", 5, "--workers", 1), lambda: evolve(workers=1)])
def test_a_replaced_worker_does_not_pick_up_an_edit(run):
    Path("early.py").write_text("X = 1")
    Path("late.py").write_text("X = 10")
    write(
        """
import early
def score(text):
    import late
    if text != seeds[0] and not os.path.exists("edited"):
        subprocess.run("touch edited; sed -i 's/ 1/ 22/' *.py", shell=True)
        os._exit(1)
    return early.X + late.X + 100
"""
    )
    try:
        run()
    except (ulmus.UlmusError, AssertionError) as refusal:  # the run may notice the edit, and stop
        assert "changed" in str(refusal)
    assert "222" not in Path("early.py").read_text() and "2200" in Path("task.py").read_text()
    assert {one.fitness for one in children()} <= {None, 111}


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["task.py", "function"])
def test_time_spent_suspended_is_no_timeout(scorer):
    write(
        """
def score(text):
    if text != seeds[0] and not os.path.exists("processes"):
        open("processes", "w").write(str(os.getpid()))
        while not os.path.exists("continued"):
            time.sleep(0.01)
    return 1
"""
    )
    task = "task.score, task.seeds, language='text'" if scorer == "function" else "'task.py'"
    script = f"import task, ulmus; ulmus.evolve({task}, operator='jitter', budget=3, timeout=1.5, out='run')"
    with start_python(script, start_new_session=True) as run:
        wait_for(processes)
        os.killpg(run.pid, signal.SIGSTOP)
        time.sleep(3)
        Path("continued").touch()
        os.killpg(run.pid, signal.SIGCONT)
        run.communicate(timeout=60)
    assert {one.status for one in children()} == {"ok"}


@pytest.mark.slow
def test_judges_stages_held_out_and_instructions_work_and_models_are_counted(capsys):
    write(
        """
stages = [(lambda program: program.call("f"), -100)]
def instruction(parent): return "Be bold."
def held_out(program): return os.getpid()
def score(program):
    print("judging")
    return program.call("f") + sum(ulmus.Judge().logprobs([(program.source, "1")]))
""",
        'seeds = ["def f(): return 1.5"]\n',
    )
    result = evolve(judge=(judge := Reader()), budget=4)
    assert result.summary()["model_calls"] == len(judge.asked) == capsys.readouterr().out.count("judging") > 1
    assert result.summary()["held_out"]["best"] not in (None, os.getpid())
    callers = evolve("again", judge=Reader(), budget=0, held_out=lambda program: os.getpid())
    assert callers.summary()["held_out"]["best"] == os.getpid()


def test_a_file_that_starts_a_thread_or_keeps_a_file_open_is_run_by_each_worker():
    write(
        """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
log = open("log", "a")
def score(text):
    log.write("x")
    return pool.submit(len, text).result()
"""
    )
    command("--budget", 4, "--workers", 2)
    assert all(one.fitness == len(one.genome) for one in children())
    assert len(Path("log").read_text()) > len(children()) > 0


@pytest.mark.parametrize(
    "draw", ["random.random() + numpy.random.rand()", pytest.param("torch.rand(1)", marks=pytest.mark.slow)]
)
def test_a_file_that_is_run_again_draws_what_it_first_drew(draw):
    write(
        f"""
import numpy, threading{", torch" * ("torch" in draw)}
threading.Thread(target=time.sleep, args=[600], daemon=True).start()
GOAL = {draw}
print(float(GOAL), file=open("drawn", "a"), flush=True)
def score(text): return float(GOAL)
"""
    )
    assert "runs in this process" not in command("--budget", 4, "--workers", 1).stderr
    first, again = Path("drawn").read_text().split()
    assert first == again


@pytest.mark.cold
def test_workers_are_not_used_if_they_would_score_differently(capsys):
    write("GOAL = random.SystemRandom().random()\ndef score(text): return GOAL\n")
    assert len({one.fitness for one in evolve(workers=2).individuals() if one.ok}) == 1
    assert "runs in this process" in capsys.readouterr().err


def test_a_scorer_that_holds_much_memory_gets_fewer_workers(monkeypatch, capsys):
    monkeypatch.setattr("ulmus.tasks.workers.free_memory", lambda: 50 * 2**20)
    monkeypatch.setattr("ulmus.tasks.workers.cores", lambda: 4)
    write('MODEL = bytearray(b"x") * 50_000_000\ndef score(text): return time.sleep(0.02) or os.getpid()\n')
    assert len({one.fitness for one in evolve().individuals() if one.ok}) == 1
    assert "MB in each worker, so it gets 1" in capsys.readouterr().err
