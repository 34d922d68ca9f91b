"""A dry run speaks of the run that the same command would make."""

import re
from pathlib import Path

import pytest

import ulmus
from ulmus.elites.preview import preview


@pytest.fixture
def stopped(service):
    task = 'seeds, language = ["return 1.0"], "text"\ndef score(text):\n    return len(text)\n'
    Path("task.py").write_text(task)
    model = {"model": "openai:m", "api_base": service.url, "price": "2,10"}
    return ulmus.evolve("task.py", out="run", budget=3, progress=False, **model)


def test_it_prices_what_is_left_with_the_stored_model_and_changes_nothing(stopped, service):
    before = Path("run/run.sqlite").read_bytes()
    said = preview("task.py", {"budget": 10}, None, Path("run"))
    assert "would resume" in said and "with openai:m: about 7 calls" in said and "Each score took" not in said
    assert len(service.calls) == 3 and Path("run/run.sqlite").read_bytes() == before


@pytest.mark.parametrize(("settings", "why"), [({"seed": 1}, "has seed = 0"), ({}, "already has all")])
def test_where_there_is_nothing_to_resume_it_says_why_and_shows_a_new_run(
    settings, why, stopped, service, capsys
):
    said = preview("task.py", settings | {"model": "openai:m", "api_base": service.url}, None, Path("run"))
    assert "would resume" not in said and f"The run in run {why}" in capsys.readouterr().err


@pytest.mark.parametrize(("left", "is_reached"), [(30, False), (5, True)])
def test_a_cap_is_said_to_be_reached_only_if_it_does_not_cover_what_is_left(left, is_reached, stopped):
    """The cap has room for so many children, and 10 of 60 are still to be made."""
    extended = ulmus.evolve("task.py", out="run", budget=50, skip_failing=True, progress=False)
    spent = extended.summary()["spend"]["dollars"]
    settings = {"budget": 60, "max_tokens": 100}
    each = float(re.search(r"out, at \$([\d.]+)", preview("task.py", settings, None, Path("run")))[1])
    said = preview("task.py", settings | {"budget_dollars": spent + left * each}, None, Path("run"))
    assert "cannot spend more" in said and ("would reach" in said) == is_reached
