"""What the server answers, and to whom."""

import json
import shutil
import socket
import sqlite3
from pathlib import Path

import pytest
from starlette.testclient import TestClient

import ulmus
from tests.llm_poet.jumps import poet
from tests.run.test_flat_cost import SETTINGS, count_database_steps, score
from tests.stand_ins import Mover, hosted, quickly
from ulmus.core.commands import Command
from ulmus.core.errors import UlmusError
from ulmus.run.folder import reserved
from ulmus.run.inbox import Inbox
from ulmus.ui.app import make_app
from ulmus.ui.launcher import CommandLine
from ulmus.ui.registry import RunRegistry
from ulmus.ui.server import serve

TOKEN = "a-long-enough-token"
PAUSE = {"kind": "pause"}


def client(folder="run", command=None, *, has_token=True):
    Path(folder).mkdir(exist_ok=True)
    app = make_app(RunRegistry([Path(folder)], command), TOKEN)
    browser = TestClient(app, base_url="http://localhost:8642", follow_redirects=False)
    if has_token:
        enter(browser)
    return browser


def enter(browser):
    """Open the printed address. Later paths are taken from the page's own."""
    page = browser.get(f"/?token={TOKEN}", follow_redirects=True)
    browser.base_url = page.url
    return page


def get(browser, path, **parameters):
    response = browser.get(f"/api/{path}", params={"run": "run", **parameters})
    assert response.status_code == 200, response.text
    return response.json()


def shown(map):
    return {id for place in map["places"] for id, _ in place["elites"]}


@pytest.mark.parametrize("archive", ["grid", "deep-grid", "cvt", "population"])
def test_the_map_at_any_moment_is_the_archive_of_a_run_that_long(archive):
    settings = {"archive": archive, "cells": 30, "population": 20}
    early, browser = quickly(budget=25, **settings), client()
    assert shown(get(browser, "map")) == {one.id for one in early.archive}
    late = quickly(budget=70, **settings)
    assert shown(get(browser, "map")) == {one.id for one in late.archive}
    assert shown(get(browser, "map", at=25)) == {one.id for one in early.archive}
    assert shown(get(browser, "map", at=0)) == {0}


def test_any_two_measures_can_be_shown_and_the_others_sliced_or_projected():
    def score(text):
        a, b, c = (float(word) % 1 for word in text.split())
        return ulmus.Score(a + b + c, {"a": a, "b": b, "c:d": c})

    measures = dict.fromkeys(("a", "b", "c:d"), (0, 1, 2))
    result = ulmus.evolve(score, ["3.4 5.5 7.6"], out="run", budget=80, **SETTINGS | {"measures": measures})
    browser, elites = client(), {one.id: one for one in result.archive}
    projected = get(browser, "map", x="c:d", y="a")
    assert shown(projected) == elites.keys() and len(projected["places"]) < len(elites)
    for place in projected["places"]:
        best = elites[place["elites"][0][0]]
        assert (place["x"] > 0.5, place["y"] > 0.5) == (best.measures["c:d"] > 0.5, best.measures["a"] > 0.5)
        assert best.fitness == max(fitness for _, fitness in place["elites"])
    assert shown(get(browser, "map", slice="1:c:d")) == {
        id for id in elites if elites[id].measures["c:d"] > 0.5
    }
    assert len(get(browser, "map", shape="components")["places"]) == len(elites)
    for wrong, reason in [
        ("x=e", "Unknown measure"),
        ("x=a&y=a", "different"),
        ("slice=a", "A slice"),
        ("at=-1", "at:"),
    ]:
        assert reason in browser.get(f"/api/map?run=run&{wrong}").json()["error"]


def test_an_individual_comes_with_its_parent_its_ancestors_and_its_exact_call():
    result, browser = quickly(model=(model := Mover())), client()
    everyone, best = list(result.individuals()), result.best
    one = get(browser, f"individuals/{best.id}")
    assert (one["genome"], one["parents"][0]["genome"]) == (best.genome, everyone[best.parents[0]].genome)
    chain = [line["id"] for line in get(browser, f"individuals/{best.id}/ancestors")]
    assert [everyone[id].parents for id in chain] == [*((id,) for id in chain[1:]), ()]
    [call] = get(browser, f"individuals/{best.id}/calls")
    assert call["preamble"] + call["prompt"] == model.asked[best.id - 1].text
    assert best.genome in call["reply"]["text"]
    groups = get(browser, "failures")["groups"]
    assert sum(group["count"] for group in groups) == sum(not one.ok for one in everyone)
    assert browser.get("/api/individuals/61?run=run").json() == {"error": "The run has no individual 61."}


def test_curves_have_time_and_money(service):

    result = hosted(service, price="1,2")
    history = get(client(), "progress")["history"]
    assert [point["evaluated"] for point in history] == list(range(21))
    assert history[-1]["dollars"] == pytest.approx(result.summary()["spend"]["dollars"]) != 0
    assert history[0]["dollars"] == 0 and history[1]["seconds"] < history[-1]["seconds"]


def test_poet_has_a_map_and_a_family():
    result, browser = poet(iterations=16), client()
    admitted = {one.id for one in result.archive}
    assert shown(get(browser, "map")) == {pair["id"] for pair in get(browser, "family")["pairs"]} == admitted
    family, summary = get(browser, "family"), result.summary()
    assert sorted(pair["id"] for pair in family["pairs"] if pair["solved"]) == summary["solved"]
    assert len(family["transfers"]) == summary["transfers"] > 0 and family["result"] == summary["result"]
    assert shown(get(browser, "map", at=6)) == {one.id for one in result.archive if one.data["born"] <= 6}
    assert sum(row["children"] for row in get(browser, "progress")["yield"]) == result.progress.evaluated


def test_each_state_of_a_folder_is_told_apart():
    def state():
        return get(browser, "status")["state"]

    def stop(child, progress):
        assert state() == "running"
        return True

    Path("run").mkdir()
    browser = client()
    assert state() == "empty"
    with reserved(Path("run")):
        assert state() == "starting"
    quickly(callbacks=stop)
    assert state() == "interrupted"
    quickly(target=50)
    assert state() == "stopped"
    before = shown(get(browser, "map"))
    shutil.rmtree("run")
    assert state() == "empty"
    other = quickly(seed=1)
    assert state() == "finished" and before != shown(get(browser, "map")) == {one.id for one in other.archive}
    Path("run/run.sqlite").write_text("not a database")
    assert state() == "unreadable"


@pytest.mark.slow
def test_a_view_reads_no_more_of_a_long_run(monkeypatch):
    steps, costs = count_database_steps(monkeypatch), []
    for budget in (600, 3600):
        best = ulmus.evolve(score, ["0.31 0.47"], budget=budget, out="run", **SETTINGS).best
        before, browser = steps[0], client()
        for path in ("status", "map", f"individuals/{best.id}", "individuals", "progress"):
            get(browser, path)
        costs.append(steps[0] - before)
    assert costs[1] < 1.5 * costs[0]


def test_a_run_that_is_not_live_takes_no_command_without_its_task():
    quickly(budget=4)
    response = client().post("/api/commands?run=run", json={"kind": "mutate", "parents": [0]})
    assert response.status_code == 400 and "--task" in response.json()["error"]
    assert not Path("run/inbox").exists()


def test_a_task_steers_only_its_own_runs_and_a_waiting_command_can_be_withdrawn():
    ulmus.evolve("floorplans", operator="random", budget=0, out="run", progress=False)
    for task, suits in (("floorplans", True), ("poet", False)):
        browser = client(command=CommandLine([task], task))
        assert get(browser, "status")["steerable"] == suits
    name = Inbox(Path("run")).post(Command(kind="pause"))
    with reserved(Path("run")):
        assert browser.delete(f"/api/commands/{name}?run=run").status_code == 400
    browser.delete(f"/api/commands/{name}?run=run")
    assert not get(browser, "status")["commands"]


def test_the_list_is_sifted_ordered_and_paged():
    everyone, browser = list((result := quickly(budget=300)).individuals()), client()

    def listed(**wanted):
        return [row["id"] for row in get(browser, "individuals", **wanted)["rows"]]

    assert listed(skip=230) == list(range(70, 20, -1)) and not get(browser, "individuals", skip=260)["more"]
    assert listed(status="error") == [one.id for one in everyone[::-1] if one.status == "error"][:50]
    assert set(listed(elites=True)) <= {one.id for one in result.archive}
    best = sorted((one for one in everyone if one.ok), key=lambda one: -one.fitness)
    assert listed(best_first=True) == [one.id for one in best[:50]]
    assert result.best.id in (found := listed(text=result.best.genome.upper())) and len(found) < 5
    assert listed(operator="none such") == []


def test_runs_that_start_later_are_found_and_summed_up():
    browser = client("runs")
    quickly("runs/later", budget=4)
    assert get(browser, "status", run="later")["step"] == 4
    assert [(run["name"], run["state"]) for run in get(browser, "overview")] == [("later", "finished")]


def test_a_live_runs_warning_reaches_the_page(monkeypatch):
    def load_model(spec, warn, role=None):
        warn("It is failing.")
        return Mover()

    monkeypatch.setattr("ulmus.models.load_model", load_model)
    browser, seen = client(), []
    quickly(model="openai:m", budget=1, callbacks=lambda *_: seen.append(get(browser, "status")["warning"]))
    assert seen[0][0] == "It is failing." and not Path("run/.warning").exists()


def test_viewing_loads_no_script_that_the_folder_names():
    ulmus.evolve("floorplans", operator="random", budget=0, out="run", progress=False)
    Path("run/trap.py").write_text("open('sprung', 'w')")
    with sqlite3.connect("run/run.sqlite") as db:
        header = json.loads(db.execute("SELECT body FROM headers ORDER BY rowid DESC").fetchone()[0])
        header |= {"name": "run/trap.py", "domain": "prompts", "options": {"metric": "run/trap.py:f"}}
        db.execute("INSERT INTO headers VALUES (?)", [json.dumps(header)])
    browser = client()
    for path in ("status", "map", "settings", "individuals/0", "individuals/0/small.png"):
        assert browser.get(f"/api/{path}?run=run").status_code == 200
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_another_site_can_neither_read_nor_steer(headers):
    quickly(budget=0)
    browser = client()
    with reserved(Path("run")):
        assert browser.get("/api/status?run=run", headers=headers).status_code == 403
        assert browser.post("/api/commands?run=run", json=PAUSE, headers=headers).status_code == 403
        assert not Inbox(Path("run")).waiting()
        own = {"origin": "http://localhost:8642", "sec-fetch-site": "same-origin"}
        assert browser.post("/api/commands?run=run", json=PAUSE, headers=own).status_code == 200


def test_a_link_from_another_site_opens_the_page_which_cannot_be_framed():
    response = client().get("/", headers={"sec-fetch-site": "cross-site"})
    assert (
        "main.js" in response.text and "frame-ancestors 'none'" in response.headers["content-security-policy"]
    )


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "lab.example"])
def test_the_token_is_needed_once_under_any_name(host):
    quickly(budget=0)
    browser = client(has_token=False)
    browser.base_url = f"http://{host}:8642"
    for path in ("/", "/main.js", "/?token=wrong", "/?token=%C3%A9", f"/api/status?run=run&token={TOKEN}"):
        assert browser.get(path).status_code == 403
    with reserved(Path("run")):
        assert browser.post("/api/commands?run=run", json=PAUSE).status_code == 403
        assert not Inbox(Path("run")).waiting()
    page = enter(browser)
    assert TOKEN not in str(page.url) and "httponly" in page.history[-1].headers["set-cookie"].lower()
    assert get(browser, "status")["state"] == "finished"
    assert browser.get("/api/runs", headers={"origin": "http://other.example"}).status_code == 403
    browser.cookies.clear()
    assert [browser.get(path).status_code for path in ("/", "/api/runs", "/?token=wrong")] == [403] * 3


def test_the_cookie_is_for_a_path_that_only_the_token_reveals():
    browser, other = client(), TestClient(make_app(RunRegistry([Path("run")], None), TOKEN + "2"))
    [cookie] = browser.cookies.jar
    assert f"{cookie.path}/" == browser.base_url.path == client().base_url.path and len(cookie.path) > 32
    assert other.get(f"/?token={TOKEN}2").url.path != browser.base_url.path
    for path in ("/", "/api/runs", cookie.path, "/é/"):
        refusal = browser.get(f"http://localhost:8642{path}", headers={"cookie": f"{cookie.name}={TOKEN}"})
        assert refusal.status_code == 403 and cookie.path[1:] not in f"{refusal.headers}{refusal.text}"


@pytest.mark.slow
def test_commands_have_limits_of_size_and_number():
    quickly(budget=0)
    browser, edit = client(), {"kind": "edit", "parents": [0]}

    def post(**request):
        return browser.post("/api/commands?run=run", **request)

    with reserved(Path("run")):
        assert "1000000 characters" in post(json=edit | {"genome": "x" * 1_000_001}).json()["error"]
        assert post(json=edit | {"genome": "x" * 9_000_000}).status_code == 413
        assert post(content='{"kind": "pause"}', headers={"content-type": "text/plain"}).status_code == 400
        assert [post(json=PAUSE).status_code for _ in range(101)] == [200] * 100 + [400]


def test_each_start_on_loopback_prints_a_new_token(monkeypatch):
    monkeypatch.delenv("ULMUS_UI_TOKEN", raising=False)
    monkeypatch.setattr("ulmus.ui.server.end_as_on_ctrl_c", lambda: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: None)
    Path("empty").mkdir()
    addresses = []
    for _ in range(2):
        serve([Path("empty")], "127.0.0.1", 0, None, "", addresses.append)
    first, second = (address.partition("/?token=")[2] for address in addresses)
    assert first != second and len(first) == len(second) == 32


def test_wrong_folders_tasks_and_ports_are_named():
    def refusal(*folders, port=0, task=None, flags=""):
        with pytest.raises(UlmusError) as caught:
            serve(list(map(Path, folders)), "127.0.0.1", port, task, flags, pytest.fail)
        return str(caught.value)

    Path("empty").mkdir()
    assert "is not a folder" in refusal("nowhere")
    assert "is not a run, and holds none" in refusal(".")
    assert "Did you mean 'floorplans'" in refusal("empty", task="floorplan")
    assert "Give --task too" in refusal("empty", flags="--workers 1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("empty", port=taken.getsockname()[1])


@pytest.mark.parametrize("wanted", [{"best_first": True}, {"text": "no closed"}, {"skip": 50}])
def test_a_list_that_is_followed_is_the_one_that_a_new_server_gives(wanted):
    quickly(budget=70)
    following = client()
    before = get(following, "individuals", **wanted)
    quickly(budget=140)
    assert before != get(following, "individuals", **wanted) == get(client(), "individuals", **wanted)


def test_poets_past_is_a_logged_round_in_the_map_and_in_the_panel():
    poet(iterations=28)
    browser = client()
    first, earlier = get(browser, "map", at=1), get(browser, "map", at=13)
    assert 0 in shown(first) and 1 <= first["at"] < earlier["at"] <= 13
    scores = dict(elite for place in earlier["places"] for elite in place["elites"])
    child = get(browser, f"individuals/{max(scores)}", at=13)
    chain = get(browser, f"individuals/{max(scores)}/ancestors", at=13)
    assert child["parents"] and all(
        one["fitness"] == scores[one["id"]] for one in (child, *child["parents"], *chain)
    )


def test_a_hand_edit_that_ones_own_learner_cannot_read_fails_and_the_run_goes_on():
    poet(iterations=4)
    Inbox(Path("run")).post(Command(kind="edit", parents=(0,), genome="hello"))
    [edited] = [one for one in poet(iterations=8).individuals() if one.operator == "person"]
    assert not edited.ok and "ValueError" in edited.feedback
