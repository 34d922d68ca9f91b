"""A program that follows a release's manual keeps working. So no released line leaves interface.txt."""

from dataclasses import dataclass
from functools import partial

import pytest

from tests.promises.interface import is_rendered, manual, members, offered, pinned, shown
from ulmus.ui.app import api


def test_all_that_was_promised_is_still_offered():
    assert sorted(pinned() - offered()) == []


def test_nothing_is_offered_by_accident():
    new = sorted(shown() - pinned())
    assert new == [], "The manual shows these. To promise them, run `python -m tests.promises.interface`."


@dataclass
class Part:
    """An example.

    Attributes:
        size: How large it is.
    """

    size: int
    internal: int = 0

    def use(self):
        """For users."""

    def restore(self):
        """For the run."""

    def bare(self): ...


@pytest.mark.parametrize(
    ("page", "promised"),
    [
        ("::: ulmus.Parts\n", set()),
        ("::: ulmus.Part\n", {"(size), at 0, required", ".size", ".use()", ".restore()"}),
        (
            "::: ulmus.Part\n    options:\n      members: [use]\n",
            {"(size), at 0, required", ".size", ".use()"},
        ),
    ],
)
def test_a_member_is_promised_only_if_the_reference_describes_it(page, promised):
    assert set(members(Part, "", partial(is_rendered, page, Part))) == promised


def test_the_routes_behind_the_page_stay_in_their_private_corner():
    assert {route.path.split("/")[1] for route in api.routes} == {"api"}


def test_the_manual_names_every_setting():
    text, settings = manual(), {fact.split()[-1] for fact in offered() if fact.startswith("setting")}
    assert sorted(name for name in settings if f"`{name}" not in text) == []
