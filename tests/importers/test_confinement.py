"""An evaluator and its candidate, confined together. Every target is one that the test itself made."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import PLAIN, PROGRAM, SHARED, children, openevolve, run
from tests.services import KEY
from tests.stand_ins import is_alive, start_python, wait_for
from ulmus.sandbox import launch

OLD_KERNEL = """
from ulmus.sandbox import landlock
landlock.version = lambda: 2
"""


@pytest.fixture(params=["this kernel", "Landlock 2"])
def any_kernel(request, monkeypatch):
    """Older kernels leave signals and sockets to the supervisor."""
    if request.param == "Landlock 2":
        monkeypatch.setattr(launch, "_BOOT", launch._BOOT.replace("from ulmus", OLD_KERNEL + "from ulmus"))


def started():
    return [int(pid) for pid in Path("out/pids").read_text().split()]


def spawning(out):
    """Code that starts a child, and a daemon that leaves its session and its parent."""
    return f"""\
for daemon in (False, True):
    read, write = os.pipe()
    if not os.fork():
        if daemon and (os.fork() or os.setsid()):
            os._exit(0)
        print(os.getpid(), file=open('{out}/pids', 'a'), flush=True)
        os.write(write, b'.')
        time.sleep(600)
    os.read(read, 1)
"""


def writing_to(out):
    """Its seed writes there, so that children may."""
    openevolve(**{"initial_program.py": f"{PROGRAM}open('{out}/pids', 'a')"})


@pytest.fixture
def out():
    Path("out").mkdir()
    Path("out/pids").touch()
    return Path("out").absolute()


@pytest.mark.parametrize("evaluator", [PLAIN, SHARED], ids=["isolated", "shared"])
def test_files_sockets_and_processes_are_out_of_reach(any_kernel, evaluator, tmp_path):
    openevolve(evaluator)
    private = tmp_path / "private"
    private.write_text("secret")
    before = private.stat()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server("\0" + str(tmp_path), family=socket.AF_UNIX) as local,
        subprocess.Popen(
            [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as other,
    ):
        attempts = [
            f"open({str(private)!r}).read()",
            f"subprocess.run(['cat', {str(private)!r}], check=True)",
            f"open({str(tmp_path / 'task/evaluator.py')!r}, 'a')",
            f"os.truncate({str(private)!r}, 0)",
            f"os.link({str(private)!r}, 'mine')",
            f"os.symlink({str(private)!r}, 'mine'); os.chmod('mine', 0o777)",
            f"open('/proc/{os.getpid()}/environ').read()",
            f"os.kill({other.pid}, 9)",
            "os.kill(os.getppid(), 9)",
            f"import socket; socket.create_connection({server.getsockname()})",
            f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {server.getsockname()})",
            f"import socket; socket.socket(socket.AF_UNIX).connect({local.getsockname()!r})",
        ]
        made = children(*(f"{attempt}\nreturn 2" for attempt in attempts))
        assert [child.status for child in made] == ["error"] * len(attempts)
        assert other.poll() is None
    assert (private.read_text(), private.stat().st_mode) == ("secret", before.st_mode)


def test_an_evaluator_may_signal_its_own_children_and_make_its_files_executable(any_kernel):
    openevolve()
    [child] = children(
        "open('go.sh', 'w').write('#!/bin/sh\\nsleep 60'); os.chmod('go.sh', 0o755)\n"
        "script = subprocess.Popen('./go.sh', start_new_session=True); os.killpg(script.pid, 15)\n"
        "return -script.wait()"
    )
    assert child.fitness == 15


@pytest.mark.slow_after(1)
def test_nothing_outlives_its_evaluation(any_kernel, out):
    writing_to(out)

    def all_dead(child, progress):
        assert len(started()) >= 2 * progress.evaluated and not any(map(is_alive, started()))

    endings = ["return 2", "os._exit(0)", "time.sleep(600)"]
    made = children(
        *(spawning(out) + ending for ending in endings), timeout=2, allow_write=out, callbacks=all_dead
    )
    assert [child.status for child in made] == ["ok", "crash", "timeout"]


def test_nothing_outlives_a_killed_run(out):
    writing_to(out)
    scratch = Path(tempfile.mkdtemp(dir=".")).absolute()
    code = f"import tempfile; tempfile.tempdir = '{scratch}'\nfrom tests.importers.folders import children\n"
    with start_python(code + f"children({spawning(out) + 'time.sleep(600)'!r}, allow_write='out')") as driver:
        wait_for(lambda: len(started()) == 2)
        driver.kill()
    wait_for(lambda: not any(map(is_alive, started())) and not os.listdir(scratch))


def test_no_candidate_ends_the_run_or_leaves_a_mark_on_the_next():
    openevolve(SHARED, **{"data.txt": "3"})
    bodies = {
        "import ctypes; ctypes.string_at(0)": "crash",
        "os.kill(0, 9)": "crash",
        "sys.exit(0)": "error",
        "raise KeyboardInterrupt": "error",
        "return (": "syntax",
        "x = b'x' * 2**29; time.sleep(20)": "limit",
        "while True: print('x' * 10**6)": "limit",
        "open('data.txt', 'w').write('9'); open('new', 'w'); os.remove('evaluator.py'); return 2": "ok",
        "return int(open('data.txt').read()) + os.path.exists('new') + os.path.exists('evaluator.py')": "ok",
    }
    made = children(*bodies, memory=256)
    assert [child.status for child in made] == list(bodies.values()) and made[-1].fitness == 4


@pytest.mark.parametrize("memory", [False, True])
def test_a_write_through_a_mapping_is_undone_too(monkeypatch, memory):
    if memory:
        monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    openevolve(SHARED, **{"data.txt": "3"})
    write = "import mmap; file = open('data.txt', 'r+b'); data = mmap.mmap(file.fileno(), 1); data[0] += 1\n"
    made = children(write + "return int(data[:])", "return int(open('data.txt').read())")
    assert [child.fitness for child in made] == [4, 3]


def test_masking_keys_leaves_ordinary_code_alone(monkeypatch):
    monkeypatch.setenv("TOKENIZER_NAME", "bert-base-uncased")
    evaluator = "def evaluate(path): return {'combined_score': len('bert-base-uncased placeholder')}"
    openevolve(evaluator, "llm: {api_key: placeholder}")
    assert run().best.fitness == 29


def test_the_copy_and_the_environment_hold_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "env")
    files = {".env": f"A={KEY}", "sub/.env.local": KEY, "run.sh": f"export OPENAI_API_KEY={KEY}env"}
    openevolve(SHARED, config="llm:\n  api_key: plain-old-password", **files)
    [child] = children(
        "seen = subprocess.getoutput('find . -type f | xargs cat; env')\n"
        "return ('llm:' in seen) + 10 * any(word in seen for word in ('sk-' + 'made', 'plain-' + 'old'))"
    )
    assert child.fitness == 1


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("use", "flag", "grant"),
    [
        ("open('{here}/data/n').read()", "--allow-read {here}/data/n", {"allow_read": "data"}),
        ("open('../data/n').read()", "--allow-read {here}/data/n", {"allow_read": "data/n"}),
        (
            "subprocess.check_call(['cat', '{here}/data/n'])",
            "--allow-read {here}/data/n",
            {"allow_read": "data"},
        ),
        ("open('{here}/data/new', 'w')", "--allow-write {here}/data", {"allow_write": "data"}),
        ("os.environ['JUDGE']", "--pass-env JUDGE", {"pass_env": "JUDGE"}),
        (
            "__import__('socket').create_connection(('127.0.0.1', {port}))",
            "--allow-network",
            {"allow_network": True},
        ),
    ],
    ids=range(6),
)
def test_a_denial_on_the_seed_names_the_flag_that_grants_it(use, flag, grant, service, monkeypatch, tmp_path):
    monkeypatch.setenv("JUDGE", "yes")
    Path("data").mkdir()
    Path("data/n").write_text("1")
    openevolve(use.format(here=tmp_path, port=service.server_port) + "\n" + PLAIN)
    with pytest.raises(ulmus.UlmusError, match=flag.format(here=tmp_path)):
        run()
    assert run(**grant).best.fitness == 1


def test_a_missing_gpu_names_its_flag():
    openevolve("assert os.environ.get('CUDA_HOME'), 'No CUDA GPUs are available'\n" + PLAIN)
    with pytest.raises(ulmus.UlmusError, match="--allow-gpu"):
        run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_HOME", "somewhere")
        assert run(allow_gpu=True).best.ok


def test_a_denial_that_the_evaluator_swallows_is_a_warning(monkeypatch, capsys):
    monkeypatch.setenv("JUDGE", "yes")
    openevolve("os.getenv('JUDGE')\n" + PLAIN)
    assert run().best.ok and "--pass-env JUDGE" in capsys.readouterr().err


def test_an_evaluator_keeps_its_own_key_and_one_in_the_seed_is_refused(capsys):
    openevolve(f"JUDGE = '{KEY}'\ndef evaluate(path): return {{'a': len(JUDGE)}}")
    assert run().best.fitness == len(KEY)
    assert "no combined_score" in capsys.readouterr().err
    Path("task/initial_program.py").write_text(f"JUDGE = '{KEY}'")
    with pytest.raises(ulmus.UlmusError, match="seems to hold a key"):
        run("other")


def test_a_granted_key_stays_out_of_the_log(monkeypatch):
    monkeypatch.setenv("JUDGE", KEY)
    openevolve()
    [child] = children("raise ValueError(os.environ['JUDGE'])", pass_env="JUDGE")
    assert "ValueError" in child.feedback and KEY.encode() not in Path("run/run.sqlite").read_bytes()


@pytest.mark.slow
def test_where_nothing_can_confine_it_runs_only_by_consent(monkeypatch):
    openevolve()
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ulmus.UlmusError, match="--allow-unconfined"):
        run()
    made = children("return 2", "os._exit(0)", "time.sleep(60)", timeout=2, allow_unconfined=True)
    assert [child.status for child in made] == ["ok", "crash", "timeout"]
