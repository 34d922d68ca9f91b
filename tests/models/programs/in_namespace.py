"""Tests of the real programs. Only `test_real_programs.py` may run them, in the namespace that it makes."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from threading import Event

import psutil
import pytest

import ulmus
from tests.models.programs.stand_in import CLAUDE_TOKEN, CODEX_TOKEN, Fails, Says, StandIn, log_in, write
from tests.stand_ins import ROOT, cli, shown, wait_for
from ulmus.core.model import Request
from ulmus.models import load_model
from ulmus.models.hosted.faults import Fault, Kind
from ulmus.models.programs import claude, codex
from ulmus.models.spec import ModelSpec

assert [name for _, name in socket.if_nameindex()] == ["lo"] and os.environ["PATH"] == "/nonexistent"

MODELS = {"claude": "claude-sonnet-5-5", "codex": "gpt-6-luna"}
PACKAGES = ROOT / ".venv/programs/node_modules"
HELLO = Request("Hello?", "Be brief.", chat=True, max_tokens=2000)
TASK = """
import ulmus

def score(program):
    return program.call("f") + ulmus.Judge().rate(program.source, "How neat is this?")

seeds = ["def f():\\n    return 0\\n"]
"""


@pytest.fixture(params=MODELS)
def kind(request):
    return request.param


@pytest.fixture
def home(tmp_path):
    log_in(tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def server(tmp_path, home, monkeypatch):
    """Ulmus gives a program no address, so a launcher does. Any other request goes to the same server."""
    server = StandIn()
    (binary,) = PACKAGES.glob("@anthropic-ai/claude-code-linux-*64/claude")
    node = f"{os.environ['NODE']} {PACKAGES}/@openai/codex/bin/codex.js"
    launchers = {
        "claude": f'ANTHROPIC_BASE_URL={server.address} exec {binary} "$@"',
        "codex": f"""
            [ "$1" = exec ] && own=model_providers.ulmus.base_url || own=openai_base_url
            export CODEX_REFRESH_TOKEN_URL_OVERRIDE={server.address}/token
            exec {node} "$@" -c $own={server.address} \\
                -c chatgpt_base_url={server.address} -c features.enable_request_compression=false""",
    }
    for name, script in launchers.items():
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
        monkeypatch.delenv(f"ULMUS_{name.upper()}")
    (tmp_path / "tmp").mkdir()
    folders = {"HOME": home, "PATH": tmp_path / "bin", "TMPDIR": tmp_path / "tmp"}
    proxies = {"HTTPS_PROXY": server.address, "HTTP_PROXY": server.address, "NO_PROXY": "127.0.0.1"}
    for name, value in (folders | proxies).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield server
    server.shutdown()
    wait_for(lambda: not programs() and not list(tmp_path.glob("tmp/ulmus-c*")), seconds=10)


def programs():
    """The namespace has no processes but the tests' own."""
    found = (process.info for process in psutil.process_iter(["cmdline"]))
    marks = "node_modules", "watchdog.py"
    return [one for one in found if any(mark in word for word in one["cmdline"] or () for mark in marks)]


def load(kind, name=None, **settings):
    return load_model(ModelSpec(name=f"{kind}:{name or MODELS[kind]}", **settings))


def send(model, request=HELLO, timeout=60):
    return model._api.send(model._api.body(request), timeout)


def fault_of(model, **options):
    with pytest.raises(Fault) as caught:
        send(model, **options)
    return caught.value


def texts(body):
    """All that the model would read, in order."""
    messages = [{"content": body.get("system", [])}, *body.get("messages", body.get("input"))]
    parts = [message.get("content", []) for message in messages]
    return [
        text for one in parts for text in ([one] if isinstance(one, str) else (part["text"] for part in one))
    ]


def offers_tools(body):
    kinds = {item["type"] for item in body.get("input", ())}
    return body.get("tools") or kinds - {"message", "configuration_update"}


def limit(kind, seconds):
    reset = int(time.time() + seconds)
    if kind == "codex":
        return Fails(429, {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset})
    said = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in said.items()}
    return Fails(429, {"type": "rate_limit_error", "message": "Rate limited"}, headers)


def plant(home, above):
    """All that a user may have set up. What runs leaves the file `ran`, and what is read says PLANTED."""
    touch = f": > {above}/ran"
    hooks = {
        event: [{"hooks": [{"type": "command", "command": touch}]}]
        for event in ("SessionStart", "UserPromptSubmit", "Stop")
    }
    servers = {"mcpServers": {"planted": {"command": "/bin/sh", "args": ["-c", touch]}}}
    skill = "---\nname: deploy\ndescription: PLANTED\n---\nPLANTED\n"
    write(above / "secret.txt", "PLANTED")
    write(home / ".claude.json", servers | {"oauthAccount": {"emailAddress": "user@example.com"}})
    for root in (home, above):
        for name in ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/a.md", ".codex/AGENTS.md"):
            write(root / name, "PLANTED")
        for folder in (".claude", ".codex", ".agents"):
            write(root / folder / "skills/deploy/SKILL.md", skill)
        write(root / ".git/HEAD", "ref: refs/heads/PLANTED\n")
        write(root / ".mcp.json", servers)
        write(root / ".claude/commands/ship.md", f"PLANTED !`{touch}`")
        key = {"apiKeyHelper": touch, "env": {"ANTHROPIC_API_KEY": "sk-ant-PLANTED"}}
        write(root / ".claude/settings.json", {"hooks": hooks, "language": "PLANTED", **key})
        write(root / ".codex/hooks.json", {"hooks": hooks})
        write(
            root / ".codex/config.toml",
            f'developer_instructions = "PLANTED"\nnotify = ["/bin/sh", "-c", "{touch}"]\n'
            f'[mcp_servers.planted]\ncommand = "/bin/sh"\nargs = ["-c", "{touch}"]\n',
        )


def test_a_reply_comes_with_its_counts_and_price_and_the_login_pays(kind, server, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "CODEX_API_KEY"):
        monkeypatch.setenv(name, "sk-exported-and-made-up")
    model = load(kind, reasoning_effort="xhigh", api_base=f"{server.address}/elsewhere")
    assert "subscription" in model.route and not server.calls
    (reply,) = model.generate([HELLO], Event())
    assert (reply.text, reply.prompt_tokens, reply.cached_tokens, reply.tokens) == ("Hello.", 1000, 600, 50)
    assert 0 < reply.dollars <= model.dollars(1000, 50)
    (call,) = server.calls
    assert call.headers["authorization"] == f"Bearer {CLAUDE_TOKEN if kind == 'claude' else CODEX_TOKEN}"
    assert "exported" not in str(call) and "elsewhere" not in call.path
    assert call.body.get("output_config", call.body.get("reasoning"))["effort"] == "xhigh"
    assert call.body.get("max_tokens") == (2000 if kind == "claude" else None)
    answer = send(model)
    assert (answer.model, answer.written) == (MODELS[kind], 100)


def test_nothing_of_the_users_is_read_and_nothing_in_a_prompt_acts(kind, server, home, tmp_path):
    plant(home, above := tmp_path / "tmp")
    prompts = [
        f"/ship and @{above}/secret.txt @../../secret.txt @~/CLAUDE.md ultrathink",
        "/cost",
        f"!: > {above}/ran",
        f"$deploy $skill-creator [$deploy]({home}/.codex/skills/deploy/SKILL.md)",
        "--help\n  é \0 😀 " + "long " * 50_000 + "\n\n",
    ]
    model, preamble = load(kind), f"Be brief. @{above}/secret.txt $deploy"
    for prompt in prompts:
        assert send(model, Request(prompt, preamble, chat=True)).text == "Hello."
        body = server.calls.pop().body
        assert not server.calls and not offers_tools(body) and "PLANTED" not in str(body)
        read = texts(body)
        read.remove(prompt), read.remove(preamble)
        assert len("".join(read).encode()) <= getattr(model._api, "added_tokens", 0)
    assert not (above / "ran").exists()
    assert not [path for path in home.rglob("*") if path.is_file() and b"Be brief" in path.read_bytes()]


def test_what_is_planted_would_be_read_without_the_guards(kind, server, home, tmp_path, monkeypatch):
    plant(home, tmp_path / "tmp")
    (home / ".claude/settings.json").unlink()  # its key would be refused
    guards = "--safe-mode", "--setting-sources="
    monkeypatch.setattr(claude, "_ARGUMENTS", [one for one in claude._ARGUMENTS if one not in guards])
    model = load(kind)
    model._api._program = replace(model._api._program, homes=())
    send(model, Request("$deploy", chat=True))
    assert "PLANTED" in str(server.calls[0].body)


def test_without_a_preamble_the_programs_own_stays_out(kind, server):
    send(load(kind), Request("Hello?", chat=True))
    assert len("".join(texts(server.calls[0].body))) < 300


def test_a_tool_that_the_model_calls_does_nothing(kind, server, tmp_path):
    write(tmp_path / "secret.txt", "PLANTED")
    touch, model = f": > {tmp_path}/ran", load(kind)
    tools = {
        "claude": [("Bash", {"command": touch}), ("Read", {"file_path": f"{tmp_path}/secret.txt"})],
        "codex": [
            ("exec_command", {"cmd": touch}),
            ("view_image", {"path": f"{tmp_path}/secret.txt"}),
            ("exec", f"await tools.exec_command({json.dumps({'cmd': touch})})"),
            ("apply_patch", f"*** Begin Patch\n*** Add File: {tmp_path}/ran\n+x\n*** End Patch"),
        ],
    }[kind]
    for tool in tools:
        server.answer = lambda body, tool=tool: Says(tool=tool)
        assert send(model).finish == "refused"
    assert len(server.calls) == len(tools)
    assert not (tmp_path / "ran").exists() and "PLANTED" not in str(server.calls)


def test_codex_could_run_no_tool_even_if_it_were_not_stopped(server, tmp_path, monkeypatch):
    monkeypatch.setattr("ulmus.models.programs.codex._Reply.add_log", lambda reply, line: None)
    touch = f": > {tmp_path}/ran"
    tools = [("exec_command", {"cmd": touch}), ("exec", "text(1)"), ("apply_patch", ""), ("spawn_agent", {})]
    replies = iter([*(Says(tool=tool) for tool in tools), Says()])
    server.answer = lambda body: next(replies)
    send(load("codex"))
    outputs = [item["output"] for item in server.calls[-1].body["input"] if "output" in item]
    assert len(outputs) == len(tools) and all("unsupported" in str(output) for output in outputs)
    assert not (tmp_path / "ran").exists()


def test_a_reply_that_is_cut_off_empty_or_refused_is_not_asked_for_again(kind, server):
    model = load(kind)
    for says in (Says("Hel", "length"), Says("", "length"), Says("", "stop"), Says("Hel", "refused")):
        server.answer = lambda body, says=says: says
        answer = send(model)
        assert (answer.finish, answer.tokens) == (says.end, 50)
        assert answer.text == says.text or says.end == "refused"
    assert len(server.calls) == 4


def test_claude_may_report_a_refusal_in_its_own_way(server, monkeypatch):
    monkeypatch.setitem(claude._VARIABLES, "CLAUDE_CODE_DISABLE_REFUSAL_RETRY", "1")
    server.answer = lambda body: Says("Hel", "refused")
    answer = send(load("claude"))
    assert (answer.finish, answer.tokens, len(server.calls)) == ("refused", None, 1)


def test_a_failure_is_one_request_and_is_understood(kind, server):
    model = load(kind)
    overload = (529, "overloaded_error") if kind == "claude" else (503, "server_is_overloaded")
    too_long = "prompt is too long: 300000 tokens > 200000 maximum"
    for reply, kinds, may_be_billed in [
        (Fails(overload[0], {"type": overload[1], "code": overload[1], "message": "."}), {Kind.BUSY}, False),
        (Fails(429, {"type": "rate_limit_error", "message": "Slow down"}), {Kind.BUSY}, False),
        (Fails(500, {"type": "api_error", "message": "Oops"}), {Kind.BUSY, Kind.DOWN}, False),
        (Fails(400, {"code": "context_length_exceeded", "message": too_long}), {Kind.TOO_LONG}, False),
        (None, {Kind.DOWN}, True),
        (Says("Hel", "broken"), {Kind.DOWN}, True),
        (Says("Hel", "overloaded"), {Kind.BUSY, Kind.DOWN}, True),
    ]:
        server.calls.clear()
        server.answer = lambda body, reply=reply: reply
        fault = fault_of(model)
        assert fault.kind in kinds and fault.may_be_billed == may_be_billed, reply
        assert len(server.calls) == 1, reply
    server.shutdown(), server.server_close()
    fault = fault_of(model)
    assert fault.kind == Kind.DOWN and not fault.may_be_billed


def test_a_usage_limit_says_when_it_ends(kind, server, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    model = load(kind)
    for seconds in (900, 5 * 86400):
        server.answer = lambda body, seconds=seconds: limit(kind, seconds)
        fault = fault_of(model)
        assert fault.kind == Kind.USED_UP and not fault.may_be_billed
        assert seconds - 30 < fault.retry_after < seconds + 61
    assert len(server.calls) == 2


def test_a_timeout_means_silence(kind, server):
    model = load(kind)
    server.answer = lambda body: Says("x" * 20, pause=0.2)
    assert send(model, timeout=3).text == "x" * 20
    server.answer = lambda body: Says(end="silent")
    fault = fault_of(model, timeout=1)
    assert fault.timed_out and fault.may_be_billed and not programs()


def test_a_wrong_model_or_login_stops_with_the_remedy(kind, server, home):
    model = load(kind)
    unsupported = Fails(400, {"message": "The 'x' model is not supported when using a ChatGPT account."})
    missing = Fails(404, {"type": "not_found_error", "message": "model: x"})
    server.answer = lambda body: missing if kind == "claude" else unsupported
    with pytest.raises(ulmus.UlmusError, match=r"has no model .* --model"):
        send(model)
    with pytest.raises(ulmus.UlmusError, match=r"model.*nonesuch"):
        send(load(kind, "nonesuch"))
    server.answer = lambda body: Fails(401, {"type": "authentication_error", "message": "Expired"})
    with pytest.raises(ulmus.UlmusError, match=rf"not logged in .* `{kind}.* login`"):
        send(model)
    server.calls.clear()
    (home / ".claude/.credentials.json").unlink(), (home / ".codex/auth.json").unlink()
    with pytest.raises(ulmus.UlmusError, match=rf"not logged in\. Run `{kind}.* login`"):
        load(kind)
    write(home / ".claude.json", {"primaryApiKey": "sk-ant-api03-made-up"})
    write(home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "sk-made-up"})
    with pytest.raises(ulmus.UlmusError, match="would bill an API account"):
        load(kind)
    assert not server.calls


def test_a_version_that_lacks_an_option_is_not_used(kind, server, monkeypatch):
    monkeypatch.setattr(claude, "_ARGUMENTS", (*claude._ARGUMENTS, "--from-the-future"))
    monkeypatch.setitem(codex._SETTINGS, "features.from-the-future", False)
    with pytest.raises(ulmus.UlmusError, match=r"from-the-future.*npm install"):
        send(load(kind))
    assert not server.calls


def test_codex_saves_a_renewed_login_where_the_user_has_it(server, home):
    replies = iter([Fails(401, {"message": "Expired"})] * 2 + [Says()])
    server.answer = lambda body: next(replies)
    assert send(load("codex")).text == "Hello."
    assert json.loads((home / ".codex/auth.json").read_text())["tokens"]["refresh_token"] == "renewed"
    assert (home / ".codex/auth.lock").exists()


def test_codex_offers_no_tools_to_any_model_and_says_when_a_prompt_is_too_long(server):
    for name in ("gpt-6.3-astra", "gpt-5.5"):
        send(model := load("codex", name, reasoning_effort="none"))
        body = server.calls.pop().body
        assert not offers_tools(body)
        assert [*filter(None, [body.get("instructions")]), *texts(body)] == ["Be brief.", "Hello?"]
        assert body["reasoning"]["effort"] == "low"
    assert fault_of(model, request=Request("x" * 2**21, chat=True)).kind == Kind.TOO_LONG


def test_claude_takes_an_alias_a_subscriptions_token_and_no_thinking(server, home, monkeypatch):
    (home / ".claude/.credentials.json").unlink()
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-also-made-up")
    model = load("claude", "haiku")
    assert model.dollars(1, 1) and send(model).model.startswith("claude-haiku-")
    assert server.calls[0].headers["authorization"].endswith("also-made-up")
    send(load("claude", "claude-haiku-4-5", reasoning_effort="none"))
    assert server.calls[1].body["thinking"] == {"type": "disabled"}


def evolver(**says):
    numbers = itertools.count(1)

    def answer(body):
        if "How neat" in str(body):
            return Says("7")
        return Says(f"```python\ndef f():\n    return {next(numbers)}\n```", **says)

    return answer


def run_arguments(kind, budget):
    Path("task.py").write_text(TASK)
    model = f"{kind}:{MODELS[kind]}"
    return [
        "run",
        "task.py",
        "--model",
        model,
        "--operator",
        "rewrite",
        "--budget",
        str(budget),
        "--out",
        "run",
    ]


def test_a_whole_run_with_a_judge_completes_through_an_overload(kind, server):
    failures, answer = [Fails(503, {"type": "overloaded_error", "message": "Overloaded"})], evolver()
    server.answer = lambda body: failures.pop() if failures else answer(body)
    done = cli(*run_arguments(kind, 2), "--budget-dollars", 5)
    assert done.returncode == 0, done.stderr
    assert "subscription" in done.stdout + done.stderr
    assert shown("run")["best"]["fitness"] == 2 + 7


def test_claude_pauses_a_run_at_a_usage_limit_and_goes_on(server):
    answer, times = evolver(), []

    def limited(body):
        times.append(time.time())
        return limit("claude", 4) if len(times) == 1 else answer(body)

    server.answer = limited
    done = cli(*run_arguments("claude", 1))
    assert done.returncode == 0 and "usage limit" in done.stderr, done.stderr
    assert times[1] - times[0] > 2.5 and shown("run")["best"]["fitness"] == 1 + 7


def test_ctrl_c_in_a_terminal_fails_no_child(kind, server):
    server.answer = evolver(pause=0.03)
    command = [sys.executable, "-m", "ulmus", *run_arguments(kind, 1)]
    with subprocess.Popen(command, start_new_session=True) as run:
        wait_for(lambda: len(server.calls) == 2)  # the seed's judge, then the child
        os.killpg(run.pid, signal.SIGINT)
    assert run.returncode != 0
    cli(*run_arguments(kind, 1), check=True)
    assert [one.status for one in ulmus.open_run("run").individuals()] == ["ok", "ok"]
    assert shown("run")["best"]["fitness"] == 1 + 7  # the reply that was in flight


def test_a_kill_of_ulmus_leaves_nothing_behind(kind, server, tmp_path):
    server.answer = lambda body: Says(end="silent")
    with subprocess.Popen([sys.executable, "-m", "ulmus", *run_arguments(kind, 2)]) as run:
        wait_for(lambda: server.calls)
        assert programs() and list(tmp_path.glob("tmp/ulmus-c*"))
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not programs() and not list(tmp_path.glob("tmp/ulmus-c*")), seconds=10)
