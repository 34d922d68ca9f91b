"""What Ulmus does around a program, shown with a small fake one."""

import json
import os
import signal
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

import pytest

import ulmus
from tests.stand_ins import is_alive, start_python, wait_for
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.hosted.faults import Fault
from ulmus.models.programs.codex import seconds_to_reset
from ulmus.models.programs.model import nearest_effort
from ulmus.models.programs.process import Program, find_program
from ulmus.models.spec import ModelSpec

FAKE_CLAUDE = """
import json, os, sys
def say(**event):
    print(json.dumps(event), flush=True)
def stream(**event):
    say(type="stream_event", event=event)
given = sys.stdin.read()
if "control_request" in given:
    account = {"subscriptionType": "Claude Pro"}
    say(type="control_response", response={"request_id": "initialize", "response": {"account": account}})
    sys.exit()
"""
ECHO = """
say(type="system", subtype="init", tools=[])
seen = {"input": given, "arguments": sys.argv, "variables": dict(os.environ), "files": os.listdir()}
stream(delta={"type": "text_delta", "text": json.dumps(seen | {"preamble": open("../preamble").read()})})
stream(delta={"stop_reason": "end_turn"}, usage={"output_tokens": 5})
"""
# It starts a process of its own, and both ignore SIGTERM or wait until a file exists.
LINGERER = """
trap '{trap}' TERM
/bin/sleep 60 &
echo $$ $! > {here}/pids.new && /bin/mv {here}/pids.new {here}/pids
until [ -e {here}/go ]; do /bin/sleep 0.02; done
echo done
"""
CALLER = """
import signal
from ulmus.models.programs.process import Program
signal.signal(signal.SIGINT, lambda *_: None)
with Program("fake", {path!r}, "fake").run([]) as running:
    print(*(line for _, line in running.lines(30)))
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where the programs' folders go. No program of this machine's is on the PATH."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


def script(path, text, interpreter="/bin/sh"):
    (path := Path(path).absolute()).parent.mkdir(exist_ok=True)
    path.write_text(f"#!{interpreter}\n{text}")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def claude(monkeypatch):
    def load(behaviour=ECHO, warn=print, **settings):
        monkeypatch.setenv("ULMUS_CLAUDE", script("fake", FAKE_CLAUDE + behaviour, f"{sys.executable} -IS"))
        return load_model(ModelSpec(**{"name": "claude:sonnet"} | settings), warn)

    return load


def send(model):
    return model._api.send(model._api.body(Request("Hello?", chat=True)), 30)


def lingerer(trap="-"):
    return script("lingerer", LINGERER.format(here=Path.cwd(), trap=trap))


def survivors():
    return list(filter(is_alive, Path("pids").read_text().split()))


def test_a_program_gets_the_prompt_and_no_secret_or_address(claude, monkeypatch, temporary):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "AWS_SECRET_ACCESS_KEY", "NODE_OPTIONS", "MINE"):
        monkeypatch.setenv(name, "withheld")
    warnings = []
    model = claude(warn=warnings.append, name="claude:sonnet@http://127.0.0.1:9/withheld", api_key="withheld")
    request = Request("--help " * 50_000 + "\ud800", "Be brief.", ("Before. ",), chat=True)
    text = model.generate([request], Event())[0].text
    seen = json.loads(text)
    assert json.loads(seen["input"])["message"]["content"][0]["text"] == "Before. " + "--help " * 50_000 + "?"
    assert seen["preamble"] == "Be brief." and not seen["files"]
    assert "withheld" not in text and "help" not in str(seen["arguments"]) and not os.listdir(temporary)
    assert "ignores the address" in warnings[0] and "your Claude Pro subscription" in model.route


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.parametrize("name", ["--help", "-c", "a b", "a\n-c", "../x", "a;b", 'a"', "x" * 200])
def test_a_name_cannot_become_an_option(kind, name):
    with pytest.raises(ulmus.UlmusError, match="not a model's name"):
        load_model(ModelSpec(name=f"{kind}:{name}"))


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_the_current_folder_cannot_supply_the_program(kind, monkeypatch):
    script(kind, ""), script(f"relative/{kind}", "")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", "relative"]))
    monkeypatch.setenv(variable := f"ULMUS_{kind.upper()}", f"./{kind}")
    with pytest.raises(ulmus.UlmusError, match="not the full path"):
        load_model(ModelSpec(name=f"{kind}:m"))
    monkeypatch.delenv(variable)
    with pytest.raises(ulmus.UlmusError, match=r"not installed.*npm install -g @"):
        load_model(ModelSpec(name=f"{kind}:m"))
    monkeypatch.setenv("PATH", os.path.abspath("relative"))
    assert find_program(kind, "") == os.path.abspath(f"relative/{kind}")


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.parametrize(
    ("interpreter", "said"), [("/bin/sh", "error: unknown option"), ("/no/node", "No such file")]
)
def test_a_program_that_does_not_start_is_an_error(kind, interpreter, said, monkeypatch, temporary):
    old = script("old", "echo 'error: unknown option' >&2; echo Usage >&2; exit 2", interpreter)
    monkeypatch.setenv(f"ULMUS_{kind.upper()}", old)
    with pytest.raises(ulmus.UlmusError, match=f"{said}.*npm install"):
        load_model(ModelSpec(name=f"{kind}:m"))
    assert not os.listdir(temporary)


def test_a_program_that_keeps_tools_is_stopped(claude):
    with pytest.raises(ulmus.UlmusError, match=r"keeps tools.*Bash"):
        send(claude(ECHO.replace("tools=[]", "tools=['Bash']")))


def test_a_program_that_would_ask_again_is_stopped_with_its_first_reply(claude):
    again = 'say(type="system", status="requesting")\nstream(delta={"type": "text_delta", "text": "more"})'
    answer = send(claude(ECHO.replace("end_turn", "max_tokens") + again))
    assert answer.finish == "length" and not answer.text.endswith("more")


def test_a_program_that_dies_in_a_reply_may_have_been_billed(claude):
    with pytest.raises(Fault) as caught:
        send(claude('say(type="system", subtype="init")\nprint("no JSON")\nos.kill(os.getpid(), 9)'))
    assert caught.value.may_be_billed and "137" in caught.value.message


@pytest.mark.parametrize("trap", ["-", pytest.param("", marks=pytest.mark.slow)])
def test_a_timeout_leaves_no_process_or_folder(trap, temporary):
    with Program("fake", lingerer(trap), "fake").run([]) as running:
        wait_for(Path("pids").exists)
        with pytest.raises(Fault) as caught:
            list(running.lines(0.05))
    assert caught.value.timed_out and caught.value.may_be_billed and not os.listdir(temporary)
    wait_for(lambda: not survivors(), seconds=5)


def test_a_kill_of_ulmus_leaves_no_process_or_folder(temporary):
    with start_python(CALLER.format(path=lingerer()), start_new_session=True) as caller:
        wait_for(Path("pids").exists)
        assert len(survivors()) == 2 and os.listdir(temporary)
        os.killpg(caller.pid, signal.SIGKILL)
    wait_for(lambda: not survivors() and not os.listdir(temporary), seconds=10)


def test_a_terminals_ctrl_c_does_not_reach_the_program():
    with start_python(CALLER.format(path=lingerer()), start_new_session=True) as caller:
        wait_for(Path("pids").exists)
        os.killpg(caller.pid, signal.SIGINT)
        Path("go").touch()
        assert caller.communicate(timeout=30)[0] == "done\n"


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("try again at 3:25 PM.", 3 * 3600 + 26 * 60),
        ("Try again at 12:05 PM.", 6 * 60),
        ("try again at Jan 1st, 2028 12:00 AM.", 12 * 3600 + 60),
        ("try again at Feb 2nd, 2028 12:00 PM.", 33 * 86400 + 60),
        ("try again at 9:00 AM.", None),
        ("try again at Foo 1st, 2028 1:00 AM.", None),
        ("try again later.", None),
    ],
)
def test_the_end_of_a_limit_is_read_from_codexs_words(words, seconds):
    assert seconds_to_reset(words, datetime(2027, 12, 31, 12, tzinfo=UTC)) == seconds


def test_an_effort_becomes_the_nearest_that_the_model_has():
    levels = "low", "medium", "high", "ultra"
    given = None, "none", "medium", "max"
    assert [nearest_effort(effort, levels) for effort in given] == [None, "low", "medium", "high"]
    assert nearest_effort("high", ()) is None
    with pytest.raises(ulmus.UlmusError, match="Unknown reasoning effort"):
        nearest_effort("ultra", levels)
