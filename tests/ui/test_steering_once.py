"""A person's commands are taken once, acknowledged and accounted for, in a real Chromium."""

import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import ulmus
from tests.models.real_servers import llama_server, write_gguf
from tests.services import nudge
from tests.stand_ins import cli, evaluated, wait_for
from tests.ui.driving import TASK, button, command, press, tab, visit
from ulmus.run.log import Log

pytestmark = pytest.mark.slow


def arguments(url, budget):
    Path("task.py").write_text(TASK)
    model = "--model", f"openai:m@{url}", "--without", "tune,tree,founders", "--window", "4"
    return "run", "task.py", "--out", "run", "--budget", str(budget), *model


@contextmanager
def finished(served, service):
    """The page of a run that has ended, and that the page can start again."""
    cli(*arguments(service.url, 3), check=True)
    with served("run", "--task", "task.py") as page:
        page.get_by_text("The best so far").click()
        yield page


def commands_given():
    with Log(Path("run")) as log:
        return [logged.command for logged in log.logged_commands()]


def test_the_editor_indents_keeps_a_draft_over_a_reload_and_says_why_an_edit_failed(served, service):
    with finished(served, service) as page:
        page.get_by_label("Instruction").fill("Not sent yet.")
        button(page, "Edit by hand").dblclick()
        editor = page.get_by_label("Genome")
        expect(editor).to_be_focused()
        page.keyboard.press("Control+A")
        page.keyboard.type("def f():\n")
        page.keyboard.press("Shift+Home")
        page.keyboard.press("Delete")
        page.keyboard.press("Tab")
        page.keyboard.type("return a b")
        page.keyboard.press("Backspace")
        page.keyboard.type("+ 1")
        page.keyboard.press("Escape")
        page.keyboard.press("Tab")
        expect(button(page, "Submit as a child")).to_be_focused()
        page.reload()
        expect(page.get_by_label("Instruction")).to_have_value("Not sent yet.")
        expect(editor).to_contain_text("return a + 1")
        button(page, "Submit as a child").dblclick()
        expect(page.locator(".recent li")).to_contain_text("NameError: name 'a' is not defined")
        expect(page.locator(".state")).to_have_text("paused")
        expect(page.get_by_text("started to carry out your commands")).to_be_visible()
        tab(page, "Commands")
        expect(page.locator("main tbody tr")).to_have_count(1)
    [edit] = commands_given()
    assert edit.genome == "def f():\n    return a + 1"


def test_a_double_click_or_a_second_enter_gives_one_command(served, service):
    with finished(served, service) as page:
        button(page, "Favour").dblclick(delay=80)
        expect(button(page, "Stop favouring")).to_be_visible(timeout=3000)  # long before the run has started
        page.get_by_label("Instruction").fill("Nearer to seven.")
        for _ in range(2):
            page.get_by_label("Instruction").press("Enter", delay=80)
        expect(page.locator(".recent li").last).to_contain_text("Individual 4:")
        page.get_by_label("Instruction").press("Enter")
        button(page, "Mutate").focus()
        for _ in range(5):  # held down
            page.keyboard.down("Enter")
            page.wait_for_timeout(400)
        page.keyboard.up("Enter")
        expect(page.locator(".recent li").last).to_contain_text("Individual 5:")
        button(page, "Extend by").dblclick(delay=80)
        expect(page.locator(".given")).to_contain_text("Extend by 100 children")
        expect(page.locator(".totals")).to_contain_text("of 105")
        wait_for(lambda: evaluated("run") > 6)
    assert [one.kind for one in commands_given()] == ["favour", "mutate", "mutate", "extend"]


def test_a_sorted_list_follows_the_run_and_a_pause_counts_what_is_to_come(served, service):
    hurry = threading.Event()
    service.usual = lambda call: (hurry.wait(1.5), nudge(call))[1]
    Path("run").mkdir()
    Path("one.yaml").write_text("concurrency: 1")
    with served("run") as page, command(*arguments(service.url, 40), "--config", "one.yaml"):
        tab(page, "Individuals")
        page.get_by_role("combobox", name="First", exact=True).select_option("best")
        page.get_by_label("Operator").wait_for()
        for _ in range(6):  # by chance, all that was in flight may be in when the pause is taken
            before = evaluated("run")
            wait_for(lambda before=before: evaluated("run") > before)
            press(page, "Pause")
            seen = page.wait_for_function(
                r"""() => document.body.innerText.match(/pauses after (\w+) more[^]*?Children\s+(\d+)/)
                    ?.slice(1) ?? (document.querySelector(".state").innerText === "paused" && [])"""
            ).json_value()
            expect(page.locator(".state")).to_have_text("paused")
            if seen:
                break
            page.wait_for_timeout(800)
            press(page, "Resume")
            expect(page.locator(".state")).to_have_text("running")
        left, made = seen
        assert int(made) + int(left.replace("one", "1")) == evaluated("run")
        hurry.set()
        newest = page.locator("main tbody a").first
        newest.focus()
        focused = newest.inner_text()
        button(page, "Resume").dispatch_event("click")
        expect(page.locator(".state")).to_have_text("finished")
        expect(page.locator("main tbody tr")).to_have_count(41)
        expect(page.locator(":focus")).to_have_text(focused)


def test_a_real_server_mutates_and_crosses(served, tmp_path):
    write_gguf(gguf := tmp_path / "model.gguf", context=1024)
    seeds = ["The elm is tall.", "A river runs to the sea."]
    Path("task.py").write_text(
        f"seeds = {seeds}\nlanguage = 'text'\ndef score(text):\n    return len(text)\n"
    )
    with llama_server(gguf, tmp_path, "--parallel", "1", "--ctx-size", "512") as url:
        cli("run", "task.py", "--out", "run", "--budget", 0, "--model", f"llamacpp:m@{url}", check=True)
        with served("run", "--task", "task.py") as page:
            last = page.locator(".recent li").last
            visit(page, id=0)
            page.get_by_label("Instruction").fill("Make it an oak.")
            press(page, "Mutate")
            expect(last).to_contain_text("Individual 2:", timeout=180_000)
            press(page, "Cross with…")
            visit(page, id=1)
            press(page, "Cross 0 and 1")
            expect(last).to_contain_text("Individual 3:", timeout=180_000)
            for id, asked in ((2, ["Make it an oak."]), (3, seeds)):
                visit(page, id=id, tab="prompt")
                for words in asked:
                    expect(page.get_by_label("Message").first).to_contain_text(words)
                expect(page.get_by_label("Reply").first).not_to_be_empty()
    children = list(ulmus.open_run("run").individuals())[2:]
    assert [(one.parents, one.model) for one in children] == [((0,), "llamacpp:m"), ((0, 1), "llamacpp:m")]
