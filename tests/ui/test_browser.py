"""The page in a real Chromium, against the real command."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

import ulmus
from tests.llm_poet.jumps import poet
from tests.stand_ins import Mover, cli, evaluated, quickly, wait_for
from tests.ui.driving import TASK, click_map, command, press, tab
from ulmus.core.model import Reply
from ulmus.run.folder import is_live
from ulmus.run.log import Log

pytestmark = pytest.mark.slow

MARKUP = '</pre><script>alert(1)</script><img src="x" onerror="alert(2)"> ${7 * 7} &amp;'


def test_a_tasks_pictures_appear_on_an_open_page_and_follow_its_draw(served):
    def evolve(colour):
        def draw(individual, axes):
            axes.fill([0, 1, 1, 0], [0, 0, 1, 1], colour)

        return ulmus.evolve(
            float, ["1.5"], language="text", operator="jitter", budget=9, out="run", draw=draw
        )

    best = evolve("red").best.id
    with Log(Path("run"), write=True) as log:  # as in a live run, which has not drawn it yet
        log.together(log._statement("DELETE FROM pictures WHERE name = ?", best))
    with served("run") as page:
        page.locator("a.best").click()
        expect(page.locator("aside h2")).to_contain_text(f"Individual {best} ")
        expect(picture := page.locator("aside .picture")).to_have_count(0)
        evolve("red")
        page.wait_for_function("() => document.querySelector('aside .picture')?.naturalWidth > 0")
        address = picture.get_attribute("src")
        evolve("blue")
        expect(picture).not_to_have_attribute("src", address)


def test_looking_at_a_run(served):
    result = quickly("runs/first", budget=120)
    quickly("runs/second", seed=1)
    best, (x, y) = result.best, (0.5 + value / 20 for value in result.best.measures.values())
    with served("runs") as page:
        expect(page.get_by_role("row", name="second")).to_contain_text("60 of 60 children")
        page.get_by_role("link", name="first").click()
        page.get_by_label("Colour").select_option("rank")
        expect(page.locator(".scale")).to_contain_text("by rank")
        heading = page.locator("aside h2")
        expect(page.locator(".key")).to_contain_text(f"{len(result.archive)} niches")
        click_map(page, y, x)
        expect(heading).to_contain_text(f"Individual {best.id} ")
        expect(page.get_by_label("Genome")).to_contain_text(best.genome.split("return")[1].strip())
        tab(page, "Difference")
        expect(page.locator(".cm-changedLine")).to_contain_text(best.genome.split("return")[1].strip())
        tab(page, "Ancestors")
        page.locator("aside tbody a").last.click()
        expect(heading).to_contain_text("Individual 0 ")

        page.get_by_label("Up").select_option("y")
        expect(page.locator(".name.across")).to_have_text("x")
        click_map(page, x, y)
        tab(page, "Prompt")
        press(page, "Zoom in")
        page.get_by_role("slider").fill(str(best.id))
        expect(page.locator(".timeline")).to_contain_text(f"After {best.id} children")
        niches, ticks = list(result.history())[best.id].niches, page.locator(".ticks.left").inner_text()
        link = page.url
        page.goto("about:blank")
        page.goto(link)
        expect(page.get_by_label("Reply")).to_contain_text(best.genome.split("return")[1].strip())
        expect(page.locator(".key")).to_contain_text(f"{niches} niches")
        expect(page.locator(".ticks.left")).to_have_text(ticks, use_inner_text=True)
        assert "-10" not in ticks

        tab(page, "Failures")
        expect(page.locator("main")).to_contain_text("no closed, fenced block")
        page.get_by_role("link", name="unparsed").click()
        expect(page.locator("main tbody tr").first).to_contain_text("no closed, fenced block")
        page.get_by_label("Show").select_option("elites")
        page.get_by_role("combobox", name="First", exact=True).select_option("best")
        expect(page.locator("main tbody a").first).to_have_text(str(best.id))
        tab(page, "Ideas")
        found = result.summary()["found"]
        expect(page.locator(".found")).to_contain_text(f"{best.fitness:.6g} against the seed's 89")
        steps, failed = (page.locator(".ideas tbody").nth(at).locator("tr") for at in (0, 1))
        expect(steps).to_have_count(len(found["steps"]) + bool(found["other_steps"]))
        expect(failed).to_have_count(min(50, found["failed_ideas"]))
        tab(page, "Progress")
        page.get_by_label("Against").select_option("seconds")
        expect(page.locator(".uplot")).to_have_count(4)
        tab(page, "Compare")
        expect(page.locator(".u-legend").first).to_contain_text("second")
        expect(page.get_by_role("row", name="seed 0 1")).to_be_visible()
        page.server.send_signal(signal.SIGINT)
        expect(page.get_by_role("alert").first).to_contain_text("The server does not answer")


def test_steering_a_live_run_which_then_dies(served, service):
    Path("task.py").write_text(TASK)
    run = (
        "run",
        "task.py",
        "--out",
        "run",
        "--model",
        f"openai:m@{service.url}",
        "--budget",
        "5000",
        "--without",
        "tune,tree",  # which would find the best before the person does
        "--window",
        "4",
    )
    Path("run").mkdir()
    with served("run") as page:
        state, commands = page.locator(".state"), page.locator(".recent li")
        expect(state).to_have_text("empty")
        with command(*run) as process:
            press(page, "Pause")
            expect(state).to_have_text("paused")
            count = evaluated("run")
            page.get_by_text("The best so far").click()
            page.get_by_label("Instruction").fill("Nearer to seven.")
            press(page, "Mutate")
            expect(commands.last).to_contain_text(f"Individual {count + 1}:")
            assert "Nearer to seven." in service.calls[-1].text

            press(page, "Edit by hand")
            page.get_by_label("Genome").fill("def f():\n    return 7.25\n")
            press(page, "Submit as a child")
            press(page, "Cross with…")
            commands.get_by_role("link", name=f"Individual {count + 2}").click()
            expect(page.locator(".origin")).to_contain_text("the best")
            page.locator(".steer .primary").click()
            expect(commands.last).to_contain_text(f"Individual {count + 3}:")
            press(page, "Ban")
            expect(page.locator(".origin")).to_contain_text("banned")
            assert evaluated("run") == count + 3

            press(page, "Extend by")
            expect(page.locator(".totals")).to_contain_text("of 5,100")
            wait_for(lambda: evaluated("run") > count + 20)
            process.kill()
            expect(state).to_have_text("interrupted")
            expect(page.locator(".notice.warning")).to_contain_text("Finished work is safe")
    everyone = list(ulmus.open_run("run").individuals())
    assert [len(one.parents) for one in everyone if one.operator == "person"] == [1, 1, 2]
    assert not any(count + 2 in one.parents for one in everyone[count + 4 :])
    assert "archive equals" in cli("run", "task.py", "--replay", "run", "--out", "again").stderr


def test_a_finished_run_is_steered_from_the_keyboard_once_its_task_is_given(served):
    ulmus.evolve("floorplans", operator="random", budget=10, out="run", progress=False)
    with served("run", "--task", "floorplans", "--flags", "--seed 5") as page:
        press(page, "Extend by")
        expect(page.get_by_role("alert")).to_contain_text("has seed = 0, not 5")
        tab(page, "Commands")
        page.locator("main").get_by_role("button", name="Withdraw").click()
        expect(page.get_by_text("Nobody has steered")).to_be_visible()
    with served("run", "--task", "floorplans") as page:
        expect(page.locator("canvas")).to_have_attribute("aria-busy", "false")

        def tab_to(selector):
            for _ in range(40):
                page.keyboard.press("Tab")
                if page.locator(f"{selector}:focus").count():
                    return
            pytest.fail(f"The keyboard does not reach {selector}")

        tab_to(".frame")
        page.keyboard.press("ArrowRight")
        expect(page.locator("aside h2")).to_contain_text(f"Individual {ulmus.open_run('run').best.id} ")
        page.wait_for_function("() => document.querySelector('.picture').naturalWidth > 0")
        page.keyboard.press("Enter")
        tab_to(".steer .primary")
        page.keyboard.press("Enter")
        expect(page.locator(".recent")).to_contain_text("Individual 12:")
        expect(page.locator(".state")).to_have_text("paused")
        page.server.kill()
        wait_for(lambda: not is_live(Path("run")))
    assert evaluated("run") == 11


def test_markup_stays_text_and_a_run_of_failures_says_so(served):
    class Vandal(Mover):
        name = MARKUP

        def generate(self, requests, cancel):
            return [Reply(f"Idea: {MARKUP}\n```\n{request.seed} {MARKUP}\n```") for request in requests]

    def score(text):
        if text != MARKUP:
            raise ulmus.CandidateError(MARKUP)
        return ulmus.Score(1, {MARKUP: 1, "constructor": 2}, feedback=MARKUP, data={"caption": MARKUP})

    name = '<img src=x onerror="alert(3)"> & #'
    ulmus.evolve(score, [MARKUP], language="text", model=Vandal(), instruction=MARKUP, budget=3, out=name)
    with served(name) as page:
        expect(page.locator("h1")).to_contain_text(name)
        expect(page.locator(".notice.warning")).to_contain_text("All 3 children have failed")
        page.get_by_text("The best so far").click()
        for part in (page.get_by_label("Genome"), page.get_by_label("Feedback"), page.locator(".name.up")):
            expect(part).to_have_text(MARKUP)
        for view in ("Failures", "Progress", "Settings", "Individuals"):
            tab(page, view)
            expect(page.locator("main .wide").first).to_contain_text(MARKUP)
        tab(page, "Ideas")
        expect(page.locator(".ideas td").first).to_contain_text(MARKUP)
        page.locator("main tbody a").first.click()
        expect(page.locator("aside .idea")).to_contain_text(MARKUP)
        for view, part in (("Difference", ".cm-changedLine"), ("Ancestors", "table"), ("Prompt", "h3 + pre")):
            tab(page, view)
            expect(page.locator(f"aside {part}").last).to_contain_text(MARKUP)
        assert page.locator("body script, img[src=x]").count() == 0


def test_a_page_of_another_origin_gets_nothing(served, service):
    quickly(budget=0)
    with served("run") as page:
        address, other = page.url.partition("#")[0], page.context.new_page()
        other.route(
            service.url, lambda route: route.fulfill(content_type="text/html", body="<p>Another site")
        )
        other.goto(service.url)
        outcomes = other.evaluate(
            """(address) => Promise.all([
                fetch(`${address}api/status?run=run`).then(() => "read", () => "refused"),
                new Promise((done) => Object.assign(new Image(), {
                    onload: () => done("read"), onerror: () => done("refused"),
                    src: `${address}api/individuals/0/small.png?run=run`,
                })),
            ])""",
            address,
        )
        assert outcomes == ["refused", "refused"]
        assert page.request.get(f"{address}api/individuals/0/small.png?run=run").ok


def test_a_server_on_another_port_is_sent_neither_the_cookie_nor_its_path(served):
    quickly(budget=0)
    heard = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_error(404)

    with served("run") as page, ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        [cookie], other = page.context.cookies(), page.context.new_page()
        other.goto(page.url)
        address = f"http://127.0.0.1:{neighbour.server_port}/"
        with other.expect_navigation(url=address):  # the page may still be changing its own address
            other.evaluate("(to) => { location = to }", address)
        assert other.evaluate("document.cookie + document.referrer") == ""
        neighbour.shutdown()
    assert heard and not any(cookie["value"] in one or cookie["path"][1:] in one for one in heard)


def test_poets_family_has_a_line_from_each_parent_and_lists_the_transfers(served):
    result = poet(iterations=28)
    with served("run") as page:
        page.get_by_role("link", name="Family").click()
        expect(page.get_by_text(result.summary()["result"])).to_be_visible()
        expect(page.locator(".transfers tbody tr")).to_have_count(result.summary()["transfers"])
        expect(page.locator(".family .tag")).to_have_count(len(result.summary()["solved"]))
        for child in (one for one in result.archive if one.parents):
            own, parents = (
                page.locator(".family tbody tr").filter(
                    has=page.get_by_role("link", name=str(id), exact=True)
                )
                for id in (child.id, child.parents[0])
            )
            starts = [one.bounding_box()["x"] for one in parents.locator(".leaves").all()]
            assert own.locator(".arrives").bounding_box()["x"] in starts
