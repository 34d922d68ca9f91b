import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ui.driving import command

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "These tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def served(browser):
    """It fails the test if the page raises, opens a dialog, or asks for anything from elsewhere."""

    @contextmanager
    def served(*arguments, port=0):
        with command("ui", *arguments, "--port", str(port)) as server, browser.new_context() as context:
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            address, page, faults = server.stdout.readline().strip(), context.new_page(), []
            page.on("pageerror", faults.append)
            page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
            home = address.partition("?token=")[0]
            page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
            page.goto(address)
            page.server = server
            yield page
            expect(page.get_by_text("This part cannot be shown")).to_have_count(0)
            assert not faults

    return served
