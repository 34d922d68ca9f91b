"""A program that was written against a release keeps working. So no line ever leaves interface.txt."""

from tests.promises.interface import facts, pinned
from tests.stand_ins import ROOT
from ulmus.ui.app import api


def test_all_that_was_promised_is_still_offered():
    assert sorted(pinned() - facts()) == []


def test_nothing_is_offered_by_accident():
    new = sorted(facts() - pinned())
    assert new == [], "To promise these for good, run `python -m tests.promises.interface`."


def test_the_routes_behind_the_page_stay_in_their_private_corner():
    assert {route.path.split("/")[1] for route in api.routes} == {"api"}


def test_the_manual_names_every_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    settings = {fact.split()[-1] for fact in pinned() if fact.startswith("setting")}
    assert sorted(name for name in settings if f"`{name}" not in manual) == []
