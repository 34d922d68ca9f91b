"""What the page and the report say is true of the run, in a real Chromium."""

import itertools
import re
import signal
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

import ulmus
from tests.llm_poet.jumps import poet
from tests.stand_ins import Mover, cli, free_port, hosted, quickly
from tests.ui.driving import button, clipboard, command, press, tab, visit
from ulmus.core.model import Reply

pytestmark = pytest.mark.slow


class Listing(Mover):
    """Answers with these texts, in turn."""

    def __init__(self, *texts):
        super().__init__(batch=1)
        self.texts = itertools.cycle(texts)

    def generate(self, requests, cancel):
        return [Reply(f"```\n{next(self.texts)}\n```") for _ in requests]


def evolve(out, score=float, seeds=("1.5",), children=("2.5",), **settings):
    settings = {"language": "text", "operator": "rewrite", "without": "repair", "progress": False} | settings
    return ulmus.evolve(
        score, list(seeds), model=Listing(*children), budget=len(children), out=out, **settings
    )


def doubled(text):
    return 2 * float(text)


def test_a_comparison_opens_with_how_the_tasks_differ(served):
    evolve("runs/first")
    evolve("runs/same")
    evolve("runs/seeds", seeds=["0.5"])
    evolve("runs/scorer", lambda text: float(text))
    evolve("runs/lower", minimize=True)
    poet("runs/poet", iterations=2)
    with served("runs") as page:
        page.get_by_role("link", name="first").click()
        tab(page, "Compare")
        first = page.locator("main > :nth-child(2)")
        for other, words in {
            "seeds": "differ in their seeds. Their scores can be compared",
            "scorer": re.compile("(scorer|different tasks).* cannot be compared"),
            "lower": "differ in their direction. So their scores cannot be compared",
            "poet": "different tasks",
        }.items():
            page.get_by_label("Beside").select_option(other)
            expect(first).to_contain_text(words)
        page.get_by_label("Beside").select_option("same")
        expect(page.get_by_text("No setting differs.")).to_be_visible()
        expect(page.locator("main .notice")).to_have_count(0)

        page.route("**/api/settings*", lambda route: route.fulfill(status=500, body="It broke."))
        page.reload()
        expect(first).to_contain_text("The settings of first could not be loaded: It broke.")
        expect(page.get_by_text("No setting differs.")).to_have_count(0)


def test_the_best_is_copied_or_downloaded_whole_also_by_keyboard(served):
    long = "\n".join(f"line {number}: <é>" for number in range(202))
    best = evolve("run", len, children=[long]).best
    with served("run") as page:
        button(page, "Copy the best").press("Enter")
        expect(page.get_by_text("Copied 202 lines.")).to_be_visible()
        assert clipboard(page) == best.genome
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the best").press("Enter")
        assert download.value.suggested_filename == "best.txt"
        assert download.value.path().read_text() == best.genome

        page.evaluate("navigator.clipboard.writeText('')")
        page.get_by_text("The best so far").click()
        page.get_by_label("Genome").focus()
        page.keyboard.press("Control+A")
        page.keyboard.press("Control+C")
        assert clipboard(page) == best.genome

        visit(page, id=0)
        expect(page.get_by_label("Genome")).to_have_text("1.5")
        page.evaluate(
            "window.real = navigator.clipboard; delete Navigator.prototype.clipboard"
        )  # as over HTTP
        press(page, "Copy")
        expect(page.get_by_text("Copied 1 line.")).to_be_visible()
        assert page.evaluate("real.readText()") == "1.5"


def test_several_files_are_downloaded_as_an_archive(served):
    files = {"a.txt": "one\n", "in/b.txt": "two\n"}
    ulmus.evolve(lambda text: 1, [files], language="text", operator="jitter", budget=0, out="run")
    with served("run") as page, page.expect_download() as download:
        page.get_by_role("link", name="Download the best").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            assert {name: archive.read(name).decode() for name in archive.namelist()} == files


def test_a_repositorys_best_is_taken_as_the_patch_that_export_gives(served):
    Path("project").mkdir()
    Path("project/value.py").write_text("print(1.5)\n")
    result = ulmus.evolve(
        "project",
        edit="value.py",
        check="true",
        score="python3 value.py",
        operator="jitter",
        budget=9,
        out="run",
    )
    result.export("exported.patch")
    with served("run") as page:
        press(page, "Copy the best's patch")
        expect(page.get_by_text("Copied")).to_be_visible()
        assert clipboard(page) == Path("exported.patch").read_text()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the best's patch").click()
        assert download.value.suggested_filename == "best.patch"
        assert download.value.path().read_bytes() == Path("exported.patch").read_bytes()


def test_every_view_says_that_the_server_has_gone_and_recovers(served, monkeypatch):
    quickly("runs/first")
    quickly("runs/second", seed=1)
    monkeypatch.setenv("ULMUS_UI_TOKEN", "a-long-enough-token")
    again = "ui", "runs", "--port", str(port := free_port())
    with served("runs", port=port) as page:
        overview = page.context.new_page()
        overview.goto(page.url)
        expect(overview.locator(".state").first).to_have_text("finished")
        page.get_by_role("link", name="first").click()
        tab(page, "Individuals")
        expect(page.locator("main tbody tr")).to_have_count(50)
        page.server.send_signal(signal.SIGINT)
        page.server.wait()
        page.get_by_label("Search").fill("no closed, fenced block")
        for one in (page, overview):
            expect(one.get_by_role("alert")).to_have_text(re.compile("^The server does not answer"))
            expect(one.locator(".state").first).to_have_text("unknown")
        with command(*again):
            expect(page.locator("main tbody tr").first).to_contain_text("unparsed")
            for one in (page, overview):
                expect(one.locator(".state").first).to_have_text("finished")
                expect(one.get_by_role("alert")).to_have_count(0)

        monkeypatch.delenv("ULMUS_UI_TOKEN")
        with command(*again) as server:
            expect(page.get_by_role("alert")).to_contain_text("Open the address that it printed")
            page.goto(server.stdout.readline().strip())
            expect(page.locator(".state")).to_have_text("finished")
            expect(page.get_by_label("Search")).to_have_value("no closed, fenced block")


def test_failures_are_grouped_by_their_kind_and_all_counted(served):
    names = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=2)][:60]
    children = [f"def f():\n    return {name}_x" for name in names]
    children += [f"def f():\n    raise ValueError('only {name}')" for name in names[:30]]
    seeds = ["def f():\n    return 1\n"]
    run = evolve("run", lambda program: program.call("f"), seeds, children, language="python")
    with served("run") as page:
        tab(page, "Failures")
        rows = page.locator(".reasons tbody tr")
        expect(rows.first).to_have_text(re.compile("^60NameError"))
        expect(rows.last).to_contain_text("Rarer reasons")
        assert sum(map(int, rows.locator("td:first-child").all_inner_texts())) == 90
    report = run.report().read_text()
    assert "60 like this: NameError" in report and "26 more, for rarer reasons" in report


def test_the_panel_speaks_of_the_moment_and_the_slice_that_the_map_shows(served):
    def score(text):
        value = float(text)
        return ulmus.Score(value, {"x": 0, "y": 0, "z": value % 2})

    axes = dict.fromkeys("xyz", (0, 2, 2))
    evolve("run", score, ["0.5"], ["2.5", "1.5", "4.5"], measures=axes, window=1)
    with served("run") as page:
        origin, absence = page.locator(".origin"), page.locator(".absence")
        visit(page, at=1)
        expect(page.locator("a.best")).to_have_text(re.compile("after 1 child.*individual 1, with 2.5"))
        page.locator("a.best").click()
        expect(origin).to_contain_text("the best after 1")
        expect(absence).to_have_count(0)
        visit(page, id=3)
        expect(absence).to_contain_text("It had not been made")
        expect(origin).not_to_contain_text("the best")
        visit(page, id=1, at=None)
        expect(absence).to_contain_text("It is not in the map now")
        visit(page, id=3, slice="1:z")
        expect(absence).to_contain_text("of another slice")
        visit(page, id=None)
        expect(page.locator("a.best")).to_have_text(re.compile("in this slice.*individual 2, with 1.5"))


def test_the_overview_gives_the_gain_its_direction_and_what_is_amiss(served, service):
    evolve("runs/lower", children=["0.5"], minimize=True)
    evolve("runs/failing", children=["one", "two"])
    hosted(service, "runs/unpriced", budget=2)
    with served("runs") as page:
        expect(page.get_by_role("row", name="lower")).to_contain_text(
            "0.5 against the seed's 1.5, a gain of 1 (67 %); lower is better"
        )
        expect(page.get_by_role("row", name="failing")).to_contain_text("every child failed")
        expect(page.get_by_role("row", name="unpriced")).to_contain_text("no known price")
        page.get_by_role("link", name="unpriced").click()
        expect(page.locator(".totals")).to_contain_text("no known price")


def test_the_search_box_and_the_list_agree(served):
    evolve("run", children=["2.5", "3.75"])
    with served("run") as page:
        tab(page, "Individuals")
        box, rows = page.get_by_label("Search"), page.locator("main tbody tr")
        box.fill("3.75")
        box.press("Enter")
        expect(rows).to_have_count(1)
        page.go_back()
        expect(rows).to_have_count(3)
        expect(box).to_have_value("")
        page.go_forward()
        expect(box).to_have_value("3.75")
        expect(rows).to_have_count(1)
        box.fill("")
        expect(rows).to_have_count(3)


def test_of_two_seeds_one_is_named_throughout(served):
    run = evolve("run", seeds=["1.5", "3.5"], children=["4.5"], held_out=doubled)
    assert [run.summary()["held_out"][key] for key in ("seed_id", "seed", "best")] == [1, 7, 9]
    result = "4.5 against seed 1's 3.5, a gain of 1 (29 %), and of 2 on the held-out score"
    assert "against 7 for seed 1" in cli("show", "run").stdout
    with served("run") as page:
        expect(page.locator(".result")).to_contain_text(result)
        expect(page.locator(".totals")).to_contain_text("Held out: seed 17")
        report = page.context.new_page()
        report.goto(run.report().resolve().as_uri())
        expect(report.locator(".result")).to_contain_text(result)
        expect(report.locator(".totals")).to_contain_text(
            re.compile(r"Seed 13\.5.*Held out: seed 17", re.DOTALL)
        )


def test_a_gain_in_the_seventh_digit_shows(served):
    run = evolve("run", seeds=["2.635901"], children=["2.635903"])
    change = "2.635901 → 2.635903"
    with served("run") as page:
        expect(page.locator(".totals")).to_contain_text("2.635903")
        visit(page, id=1, tab="difference")
        expect(page.locator(".change")).to_contain_text(change)
        for name, part in (("Ancestors", "aside tbody"), ("Individuals", "main tbody")):
            tab(page, name)
            expect(page.locator(part)).to_contain_text(re.compile(r"2\.635903.*2\.635901", re.DOTALL))
    assert run.report().read_text().count(change) >= 2 and "<dd>2.635901</dd>" in run.report().read_text()
    assert "best seed   2.635901" in cli("show", "run").stdout


def test_a_gain_in_a_tiny_score_shows(served):
    evolve("run", seeds=["1.231e-5"], children=["1.234e-5"])
    with served("run") as page:
        visit(page, id=1, tab="difference")
        expect(page.locator(".change")).to_contain_text("1.231e-5 → 1.234e-5")


def test_a_pipeline_that_ends_by_itself_has_finished_and_its_screened_children_have_not_failed(served):
    class Learner(Mover):
        def generate(self, requests, cancel):
            return [Reply("y" if "Output: y" in request.text else "x") for request in requests]

    examples = [{"input": f"case {number}", "answer": "y"} for number in range(60)]
    run = ulmus.optimize("Answer.", examples, model=Learner(), operator="examples", out="run", progress=False)
    assert "screened" in {one.status for one in run.individuals()}
    with served("run") as page:
        expect(page.locator(".state")).to_have_text("finished")
        expect(page.locator(".notice")).to_contain_text("the best scores 1 on all")
        tab(page, "Failures")
        expect(page.locator("main")).not_to_contain_text(re.compile("Loading|screened"))


def test_a_pipeline_shows_no_map_and_poet_marks_what_is_solved(served):
    class Echo(Mover):
        def generate(self, requests, cancel):
            return [Reply("x") for _ in requests]

    examples = [{"input": letter, "answer": "y"} for letter in "abcdefgh"]
    run = ulmus.optimize("Answer.", examples, model=Echo(), budget=2, out="runs/prompt", progress=False)
    solved = poet("runs/poet", iterations=28).summary()["solved"]
    with served("runs") as page:
        page.get_by_role("link", name="prompt").click()
        expect(page.locator(".tabs [aria-current]")).to_have_text("Ideas")
        expect(page.locator("main")).to_contain_text("running the prompts on examples")
        tab(page, "Progress")
        expect(page.locator(".uplot")).to_have_count(2)
        for text in (
            page.locator("body").inner_text(),
            run.report().read_text(),
            re.sub('base64,[^"]*', "", run._repr_html_()),
            cli("show", run.folder).stdout,
        ):
            assert not re.search("QD score|niches|own calls", text, re.IGNORECASE)
        page.locator("header select").select_option("poet")
        visit(page, view="map", id=solved[0])
        expect(page.locator(".origin")).to_contain_text("solved")
        expect(page.locator(".key")).to_contain_text("✓ marks")
