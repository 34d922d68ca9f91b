"""What an evaluator sees of its folder, what it leaves behind, and which files it is seen to use."""

import contextlib
import hashlib
import os
import shutil
import textwrap
from pathlib import Path

import pytest

import ulmus
from tests.importers.folders import as_format_1, children, openevolve, run, write
from tests.services import KEY
from ulmus.core.clock import Clock
from ulmus.elites.settings import Settings
from ulmus.importers.folder import Options, open_folder
from ulmus.importers.isolation import Isolation
from ulmus.importers.seed_check import FolderTrial
from ulmus.sandbox import launch
from ulmus.sandbox.evaluator import copy, inotify

NO_INOTIFY = """
from ulmus.sandbox.evaluator import inotify
def refuse(*_): raise OSError(28, "no more watches")
inotify.Inotify.watch = refuse
"""
CHECKSUM = """
import hashlib
def evaluate(path):
    time.process_time()  # so that the candidate runs in this process, and can do all that it can
    value(path)
    names = sorted(os.path.join(top, name) for top, _, names in os.walk(".") for name in names)
    seen = [(name[2:], open(name, "rb").read()) for name in names if "data" in name]
    return {"combined_score": int(hashlib.sha256(repr(seen).encode()).hexdigest()[:8], 16)}
"""
DATA = {
    "data/a.key": b"42\r\n",
    "data/cert.pem": b"-----BEGIN CERTIFICATE-----",
    "data/.hidden": b"\xff\x00\xfe",
    "data/secrets.txt": b"apple\n",
    "data/old.bak": b"1",
    "data/cases.yaml": b"secret_key: lemonade\napi_key: the-right-answer\nprompt: Hello\n",
    "data/deep/found.py": f"TOKEN = '{KEY}'".encode(),
    "data/deep/utf16.txt": "api_key = 123456789".encode("utf-16"),
    "top.data": b"x" * 5000,
}


@pytest.fixture(params=["copied", "linked"])
def any_size(request, monkeypatch):
    """Past the first few hundred files, the copy holds links."""
    if request.param == "linked":
        monkeypatch.setattr(copy, "_COPIED_FILES", 0)


def without_inotify(monkeypatch):
    monkeypatch.setattr(launch, "_BOOT", launch._BOOT.replace("from ulmus", NO_INOTIFY + "from ulmus"))
    monkeypatch.setattr(inotify.Inotify, "__init__", lambda _: os.stat("no such file"))


def unconfined(monkeypatch):
    from ulmus.sandbox import opening

    monkeypatch.setattr(opening, "_check_kernel", lambda: os.stat("no such file"))
    return {"allow_unconfined": True}


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path("task").rglob("*")}


@contextlib.contextmanager
def using(**settings):
    """Gives a function from a line of code to the names that it read, listed and wrote as the evaluator."""
    source, _ = open_folder(Path("task"), {}, None, Settings)
    task = source.build(Options())
    evaluator = source.evaluator(task, Settings(**settings), lambda warning: None)

    def used(code):
        trial = FolderTrial("0" * 8, f"def f():\n    return {code!r}\n", False, isolation=Isolation())
        evaluation = evaluator(trial, Clock(60))
        assert evaluation.ok, evaluation.feedback
        use = evaluator.files_used()
        return [set(map(os.path.relpath, paths)) for paths in (use.read, use.listed, use.written)]

    with contextlib.closing(evaluator):
        yield used


OBEDIENT = """
import glob, mmap
def evaluate(path):
    if isinstance(code := value(path), str):
        exec(code)
    return {"combined_score": 1}
"""


def test_data_is_seen_byte_for_byte_whatever_its_name_or_looks(any_size):
    openevolve(CHECKSUM, **DATA)
    expected = int(hashlib.sha256(repr(sorted(DATA.items())).encode()).hexdigest()[:8], 16)
    assert run().best.fitness == expected


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\r"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")])
def test_no_config_or_env_file_gives_away_a_models_key(any_size, encoding, end):
    config = end.join(["# Mine", "llm:", "  api_key: plain-old!", f"  # api_key: '{KEY}'"]).encode(encoding)
    files = {"data/other.yaml": config, "config.yaml.bak": config, "data/.env": KEY, "data/n": "1"}
    evaluator = f"""
    def evaluate(path):
        seen = b""
        for top in (".", {os.path.abspath("task")!r}):
            for name in {["config.yaml", *files]}:
                seen += subprocess.run(["cat", os.path.join(top, name)], capture_output=True).stdout
        return {{"combined_score": 1, "seen": seen.replace(b"\\0", b"").hex()}}
    """
    openevolve(evaluator, config, **files)
    seen = bytes.fromhex(run().best.data["seen"])
    assert seen.count(b"llm:") == 3 and seen.endswith(b"1")
    assert b"plain-old" not in seen and KEY.encode() not in seen


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("how", ["watched", "compared", "unconfined"])
def test_no_evaluation_alters_the_folder_or_leaves_anything_for_the_next(any_size, how, monkeypatch):
    settings = unconfined(monkeypatch) if how == "unconfined" else {}
    if how == "compared":
        without_inotify(monkeypatch)
    evaluator = """
    import contextlib, shutil
    def evaluate(path):
        state = subprocess.getoutput("find . -printf '%p %y %m\\n' | sort; cat n data/n data/deep/n")
        with contextlib.suppress(OSError):
            exec(str(value(path)))
        return {"combined_score": 1, "state": state}
    """
    openevolve(evaluator, **{"n": "1", "data/n": "2", "data/deep/n": "3"})
    write({"n": "mine"}, "outside")
    before = snapshot()
    deeds = [
        "open('data/deep/n', 'w').write('9')",
        "open('data/deep/new', 'w'); os.makedirs('made/deep'); os.chmod('data', 0o500)",
        "os.link('n', other := tempfile.mktemp()); open(other, 'w').write('9')",
        "os.rename('data', 'moved'); open('moved/deep/new', 'w'); os.rename('moved', 'data')",
        "shutil.rmtree('data'); os.makedirs('data/deep')",
        "open('data/deep/new', 'w')",
        f"shutil.rmtree('data'); os.symlink({os.path.abspath('outside')!r}, 'data')",
        "os.remove('n'); os.symlink('data/n', 'n'); os.chmod('.', 0o500)",
        "pass",
    ]
    made = children(*(f"return {deed!r}" for deed in deeds), **settings)
    [state] = {child.data["state"] for child in made}
    assert state.endswith("123") and snapshot() == before and Path("outside/n").read_text() == "mine"


@pytest.mark.slow
def test_a_large_folder_is_neither_copied_nor_looked_through_again():
    openevolve(**{f"cases/{n // 100}/{n}": "1" for n in range(1000)})
    with Path("task/huge").open("wb") as file:
        file.truncate(50 * 2**30)
    made = copy.TaskCopy.of(Path("task").absolute())
    assert len(made.copied) < 600 and {path.name for path in made.linked} == {"huge", "cases"}
    openevolve(OBEDIENT)
    with using() as used:
        slowly = "open('new', 'w'); time.sleep(0.3); assert os.path.getsize('huge') == 50 * 2**30"
        assert used(slowly) == used(slowly + "#") == [set(), set(), set()]
        assert used("open('cases/9/999').read()")[0] == {"task/cases/9/999"}


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("sandbox", ["kernel", "unconfined", "gvisor"])
def test_what_is_read_and_listed_is_seen_by_whatever_means(any_size, sandbox, monkeypatch):
    settings = unconfined(monkeypatch) if sandbox == "unconfined" else {"sandbox": sandbox}
    files = ["case_0", "by_cat", "mapped", "part.py", "pack/inner.py", "cases/a", "unread", "old"]
    openevolve(OBEDIENT, **{f"in/{name}": "1" for name in files})
    code = """
        open('config.yaml').read(); open('initial_program.py').read(); os.chdir('in')
        open(f'case_{0}').read()
        subprocess.check_output(['cat', 'by_cat'])
        file = open('mapped'); mmap.mmap(file.fileno(), 1, prot=mmap.PROT_READ)[0]
        sys.path.append(os.getcwd()); import part, pack.inner
        glob.glob('cases/*')
        os.rename('old', 'new'); open('new').read()
        open('mine', 'w').write('1'); open('mine').read()
    """
    with using(**settings) as used:
        assert used("pass") == [set(), set(), set()]
        read, listed, written = used(textwrap.dedent(code))
    assert read == {f"task/in/{name}" for name in files if name not in ("cases/a", "unread")}
    assert listed == {"task/in/cases"} and not written


def test_a_crowd_of_files_at_the_top_is_linked_unless_something_private_lies_among_them(monkeypatch):
    monkeypatch.setattr(copy, "_COPIED_FILES", 0)
    monkeypatch.setattr(copy, "_CROWDED", 3)
    folder = openevolve(OBEDIENT, **dict.fromkeys("abcd", "1")).absolute()
    assert copy.TaskCopy.of(folder).linked == [folder]
    with using() as used:
        assert used("assert open('d').read() == '1'")[0] == {"task/d"}
    write({"deep/down/.env": KEY})
    assert folder not in copy.TaskCopy.of(folder).linked


def test_a_seed_that_reads_data_of_its_own_is_still_isolated(any_size):
    seed = "def f(): return sum(int(open(f'in/{name}').read()) for name in 'abc')"
    openevolve(**{"initial_program.py": seed}, **{f"in/{name}": "1" for name in "abc"})
    best = run().best
    assert (best.fitness, best.unverified) == (3, "")


def test_a_file_that_is_only_written_is_not_read_and_one_mapped_for_writing_is():
    openevolve(OBEDIENT, **{"results.json": "{}", "table": "1"})
    with using() as used:
        assert used("open('results.json', 'w').write('1')") == [set(), set(), set()]
        assert used("file = open('table', 'r+b'); mmap.mmap(file.fileno(), 1)[0]")[0] == {"task/table"}


def test_each_read_is_told_of_and_a_file_that_changed_before_its_first_stops_the_run():
    openevolve(OBEDIENT, early="1", late="1")
    with using() as used:
        assert [used(code)[0] for code in ["open('early')", "pass"] * 2] == [{"task/early"}, set()] * 2
        write({"late": "22"})
        with pytest.raises(ulmus.UlmusError, match="late has changed"):
            used("open('late').read()")


def test_grants_are_watched_but_not_the_libraries_in_them_nor_others_reads_between_evaluations():
    openevolve(OBEDIENT)
    files = ["data/n", "data/unread", "data/lib.py", "data/env/pyvenv.cfg", "data/env/a", "one", "out/old"]
    write(dict.fromkeys(files, "1"), ".")
    Path("task/link").symlink_to("../data")
    with using(allow_read=["data", "one"], allow_write=["out"]) as used:
        Path("data/unread").read_text()
        read, listed, written = used("[open(name).read() for name in ('link/n', '../one', '../data/env/a')]")
        assert (read, listed, written) == ({"data/n", "task/link/n", "one"}, set(), set())
        assert used("sys.path.append('../data'); import lib")[:2] == [
            {"data/lib.py", "task/link/lib.py"},
            set(),
        ]
        assert used("os.listdir('../data')")[1] == {"data", "task/link"}
        read, _, written = used(
            "os.mkdir('../out/new'); open('../out/new/a', 'w').write('1'); os.remove('../out/old')"
        )
        assert not read and written == {"out/new", "out/new/a", "out/old"}


def test_a_config_counts_as_data_only_if_it_holds_parameters_of_the_task():
    for config, read in [("checkpoint_interval: 5", set()), ("problem: {size: 5}", {"task/config.yaml"})]:
        openevolve(OBEDIENT, config)
        with using() as used:
            assert used("open('config.yaml').read()")[0] == read


def test_without_inotify_all_that_could_be_read_counts(any_size, monkeypatch):
    without_inotify(monkeypatch)
    openevolve(OBEDIENT, **{"cases/a": "1"})
    write({"data/n": "1", "out/old": "1"}, ".")
    with using(allow_read=["data"], allow_write=["out"]) as used:
        read, listed, written = used("open('../out/new', 'w')")
    assert read >= {"task/cases/a", "data/n"} and listed >= {"task", "task/cases", "data"}
    assert written == {"out/new"}


def test_events_that_overflow_the_kernels_queue_lose_no_read_and_no_write(monkeypatch):
    settings = unconfined(monkeypatch)  # where nothing takes the events until the end
    openevolve(OBEDIENT, a="1", b="1", last="1")
    flood = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 3
    with using(**settings) as used:
        code = f"[open(name).read() for name in 'ab' * {flood}]; open('last', 'r+').write('22')"
        assert "task/last" in used(code)[0]
        used("assert open('last').read() == '1'")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_header_that_only_the_compiler_reads_is_seen():
    openevolve(OBEDIENT, **{"main.c": '#include "size.h"\nint main() {}', "size.h": "", "other.h": ""})
    with using() as used:
        assert used("subprocess.check_call(['cc', '-E', 'main.c'])")[0] == {"task/main.c", "task/size.h"}


@pytest.mark.slow
def test_a_call_with_no_out_finds_its_run_of_format_1_whose_hash_also_covered_the_data(monkeypatch):
    openevolve()
    with monkeypatch.context() as patch:
        patch.setattr("ulmus.importers.folder._code_hash", lambda path: "of the code and its data")
        folder = run(None, operator="jitter", budget=2).folder
    as_format_1(folder)
    assert [run(None, operator="jitter", budget=budget).folder for budget in (3, 4)] == [folder] * 2
    openevolve("def evaluate(path): return {'combined_score': 2}")
    assert run(None, operator="jitter").folder != folder
