import csv
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest

import ulmus
from tests.stand_ins import cli, evaluated, shown, wait_for

TASK = """
import ulmus
seeds = ["def f():\\n    return 1.5\\n"]
measures = {"size": (0, 10, 5)}
def score(program):
    print("chatter")
    return ulmus.Score(-abs(program.call("f") - 4), {"size": program.call("f")})
"""
RUN = ["run", "task.py", "--operator", "jitter"]


@pytest.fixture(autouse=True)
def task():
    Path("task.py").write_text(TASK)


def test_run_show_export_report_and_replay():
    Path("settings.yaml").write_text("budget: 99\nseed: 4\n")
    done = cli(*RUN, "--config", "settings.yaml", "--budget", 30)
    assert done.returncode == 0
    assert "evaluated 30/30  valid" in done.stderr and "\x1b" not in done.stderr
    assert "chatter" not in done.stdout

    summary = shown("runs/task")
    assert summary.keys() >= {"evaluated", "valid", "niches", "qd_score", "model_calls", "best", "digest"}
    assert (summary["evaluated"], summary["model_calls"], summary["settings"]["seed"]) == (30, 0, 4)
    assert summary["digest"] in done.stdout
    assert summary["best"]["genome"] in cli("show", "runs/task").stdout

    rows = [json.loads(line) for line in cli("export", "runs/task").stdout.splitlines()]
    assert [row["id"] for row in rows] == list(range(31))
    assert rows[0].keys() >= {"id", "parents", "operator", "genome", "status", "fitness", "measures"}
    assert len(cli("export", "runs/task", "--elites").stdout.splitlines()) == summary["niches"]
    cli("export", "runs/task", "--to", "all.parquet")
    assert pyarrow.parquet.read_table("all.parquet")["genome"].to_pylist() == [row["genome"] for row in rows]

    assert cli("report", "runs/task", "--picture", "map.png").stdout == "runs/task/report.html\nmap.png\n"
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert "The archive equals" in cli("run", "task.py", "--replay", "runs/task").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "sodarce"], 2, "Did you mean 'sodarace'"),
        (["run", "absent.py"], 2, "no file absent.py"),
        (["run", "task.py", "--model", "nope:x"], 2, "Unknown model"),
        (["run", "task.py", "--operator", "random"], 2, "need edit templates"),
        (["run", "task.py", "--config", "absent.yaml"], 2, "absent.yaml"),
        ([*RUN, "--out", "task.py"], 2, "is a file"),
        ([*RUN, "--workers", 0], 2, "workers"),
        (["run", "raises.py"], 1, "raises.py raised ZeroDivisionError on line 2"),
        (["run", "sets.py"], 2, "sets BUDGET, which a task file cannot"),
        (["run", "typo.py"], 2, "Did you mean 'minimize'"),
        (["run", "empty.py"], 2, "def score"),
        (["show", "."], 2, "is not a run"),
    ],
)
def test_an_expected_failure_is_one_message(arguments, status, message):
    Path("raises.py").write_text("x = 1\ny = x / 0")
    Path("empty.py").touch()
    Path("typo.py").write_text(TASK + "maximize = False")
    Path("sets.py").write_text(TASK + "BUDGET = 5")
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_ctrl_c_exits_with_130_and_says_how_to_go_on():
    command = [sys.executable, "-m", "ulmus", *RUN, "--budget", "10000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: evaluated("runs/task") > 3)
        process.send_signal(signal.SIGINT)
        message = process.communicate()[1]
    assert process.returncode == 130
    assert "run the same command" in message and "Traceback" not in message


def test_text_from_a_model_is_inert_in_a_spreadsheet_and_a_terminal():
    seeds = [
        '=HYPERLINK("x") 1',
        "+1",
        "-1",
        "@SUM(1)",
        " \t=1",
        'a,"b"\n1',
        "\x1b]0;title\x07 1 is the longest",
    ]
    ulmus.evolve(len, seeds, language="text", operator="jitter", budget=0, out="run")
    rows = list(csv.DictReader(io.StringIO(cli("export", "run", "--format", "csv").stdout)))
    assert [row["genome"] for row in rows] == [f"'{seed}" for seed in seeds[:5]] + seeds[5:]
    assert "\\x1b]0;title" in cli("show", "run").stdout


def test_a_failed_export_leaves_what_was_there():
    cli(*RUN, "--budget", 2, "--out", "run")
    assert (
        "would replace a run's log"
        in cli("export", "run", "--to", "run/run.sqlite", "--format", "csv").stderr
    )
    assert "No format has the ending .xlsx" in cli("export", "run", "--to", "a.xlsx").stderr
    assert "with --out run" in cli("run", "run").stderr
    with open("/dev/full", "w") as full:
        done = cli("export", "run", capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, "Error: cannot use the output: No space left on device.\n")
    assert shown("run")["evaluated"] == 2


@pytest.mark.slow
def test_doctor_reports_the_sandbox_and_the_device():
    report = cli("doctor").stdout
    assert "confined by Landlock" in report and "Device" in report
