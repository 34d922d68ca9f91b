"""A dry run speaks of the run that the same command would make."""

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
