"""What the tests of the page do in Chromium, and the commands that they run beside it."""

import signal
import subprocess
import sys
from contextlib import contextmanager

TASK = """
import time
import ulmus

seeds = ["def f():\\n    return 1.0\\n"]
measures = {"value": (0, 10, 10)}

def score(program):
    time.sleep(0.05)
    value = program.call("f")
    return ulmus.Score(-abs(value - 7.25), {"value": value})
"""


@contextmanager
def command(*arguments):
    process = subprocess.Popen([sys.executable, "-m", "ulmus", *arguments], stdout=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)


def tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name).click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def visit(page, **parameters):
    """Go to a view of the same run, as a link would."""
    page.evaluate("(changes) => import('./route.js').then(({ go }) => go(changes))", parameters)


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def click_map(page, across, up):
    box = page.locator(".frame").bounding_box()
    page.mouse.click(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])
