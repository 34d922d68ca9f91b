"""`ulmus serve`, and runs that use it or gVisor."""

import contextlib
import json
import urllib.error
import urllib.request

import psutil
import pytest

import ulmus
from tests.importers import folders
from tests.serving import TOKEN, serving
from tests.stand_ins import evolve, free_port, score
from ulmus.sandbox import remote_runner

CALL = "/programs/p?step=0&seconds=1&memory=64"


@pytest.fixture(autouse=True)
def with_the_token(monkeypatch):
    monkeypatch.setenv("ULMUS_SERVE_TOKEN", TOKEN)


@pytest.fixture(scope="module")
def server():
    with serving("--sandbox=kernel", "--request-size=1", "--memory=2000", "--timeout=60") as server:
        yield server


def ask(server, route, body=None, token=TOKEN, **headers):
    request = urllib.request.Request(
        server.url + route, body, {"Authorization": f"Bearer {token}", **headers}
    )
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as refusal:
        return refusal.status, json.load(refusal)


def test_health_is_public_and_nothing_else(server):
    assert ask(server, "/health", token="")[1]["status"] == "ok"
    assert [ask(server, *call, token="x")[0] for call in (["/limits"], [CALL, b"[]"])] == [401, 401]


@pytest.mark.parametrize(
    ("route", "headers", "status", "reason"),
    [
        (CALL, {"Content-Length": str(2**21)}, 413, "--request-size"),
        (CALL.replace("seconds=1", "seconds=61"), {}, 400, "--timeout"),
        (CALL.replace("seconds=1", "seconds=nan"), {}, 400, "seconds"),
        (CALL.replace("step=0", "step=3"), {}, 410, "no such candidate"),
    ],
)
def test_a_call_past_a_limit_is_refused_with_the_remedy(server, route, headers, status, reason):
    answer = ask(server, route, b"[]", **headers)
    assert answer[0] == status and reason in answer[1]["error"]


def test_a_wrong_address_token_version_or_limit_is_one_message(server, service, monkeypatch):
    def refusal(**settings):
        with pytest.raises(ulmus.UlmusError) as caught:
            evolve(**{"sandbox": server.url} | settings)
        return str(caught.value)

    assert "Cannot reach" in refusal(sandbox=f"127.0.0.1:{free_port()}")
    assert "does not answer as" in refusal(sandbox=service.url)
    assert "kernel, gvisor, or the address" in refusal(sandbox="docker")
    assert "secret" not in refusal(sandbox="http://me:secret@127.0.0.1:1")
    assert "larger --memory" in refusal(memory=4000)
    with monkeypatch.context() as patch:
        patch.setattr(remote_runner, "build", lambda: "0.0.1")
        assert "Install the same" in refusal()
    monkeypatch.setenv("ULMUS_SERVE_TOKEN", "wrong")
    assert "refused the token" in refusal()
    folders.openevolve()
    with pytest.raises(ulmus.UlmusError, match="Use --cluster"):
        folders.run("folder", sandbox=server.url)


def kill_below(process):
    for child in psutil.Process(process).children(recursive=True):
        child.kill()


@pytest.mark.slow
def test_a_run_outlives_its_server_and_keeps_to_its_rate():
    whole, port = evolve("whole"), free_port()
    servers = [serving("--sandbox=gvisor", port=port), serving("--sandbox=kernel", "--rate=40", port=port)]
    first = servers[0].__enter__()

    def disturb(child, progress):
        if progress.evaluated == 10:
            kill_below(first.pid)
        if progress.evaluated == 30:
            first.kill()
            servers[1].__enter__()

    try:
        result = evolve(sandbox=first.url, callbacks=disturb)
    finally:
        for server in servers:
            server.__exit__(None, None, None)
    assert list(result.individuals()) == list(whole.individuals())


def test_a_server_that_stays_away_stops_the_run_and_blames_no_candidate():
    with serving("--sandbox=kernel") as server, pytest.raises(ulmus.UlmusError, match="has been away"):
        evolve(sandbox=server.url, patience=0.3, callbacks=lambda child, _: server.kill())
    assert list(evolve().individuals()) == list(evolve("whole").individuals())


@pytest.mark.cold
@pytest.mark.parametrize("kind", ["kernel", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_a_sandbox_that_is_killed_is_started_again(kind):
    def disturb(child, progress):
        if progress.evaluated in (10, 25):
            for process in set(psutil.Process().children(recursive=True)) - before:
                with contextlib.suppress(psutil.NoSuchProcess):  # it may have gone with its parent
                    process.kill()

    before = set(psutil.Process().children(recursive=True))
    result = evolve(sandbox=kind, callbacks=disturb, budget=40)
    assert list(result.individuals()) == list(evolve("whole", score, budget=40).individuals())
