import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import ulmus
from tests.llm_poet.jumps import poet
from tests.report.test_page import MARKUP, Page
from tests.stand_ins import ROOT, quickly


def shown(thing):
    Path("output.html").write_text(thing._repr_html_())
    return Page(Path("output.html"))


def test_results_archives_and_individuals_show_markup_as_text():
    def score(text):
        return ulmus.Score(1, {MARKUP: 1}, feedback=MARKUP)

    result = ulmus.evolve(score, [f"1.5 {MARKUP}"], language="text", operator="jitter", budget=2)
    for thing in (result, result.archive, result.best, list(result.individuals())[-1]):
        page = shown(thing)
        assert MARKUP in page.text and "script" not in page.tags and "x" not in page.links


def test_a_domains_individuals_and_a_run_of_poet_come_with_pictures():
    plans = ulmus.evolve("floorplans", operator="random", budget=0)
    assert [link[:14] for link in shown(plans.best).links] == ["data:image/svg"]
    assert [link[:14] for link in shown(plans.archive).links] == ["data:image/png"] * 2
    assert [link[:14] for link in shown(poet(iterations=4)).links] == ["data:image/png"]


def test_what_shows_itself_is_plain_in_every_other_way():
    result = quickly(budget=8)
    plain = ulmus.Individual(**vars(result.best))
    assert plain == result.best == replace(result.best) != replace(plain, id=99)
    assert repr(plain) == repr(result.best) and isinstance(result.archive, tuple)
    copy = pickle.loads(pickle.dumps(result.archive))
    assert copy == result.archive and (type(copy), type(copy[0])) == (tuple, ulmus.Individual)


def test_the_data_frame_has_every_individual_and_a_column_for_each_measure():
    result = quickly()
    frame = result.dataframe()
    assert list(frame.index) == list(range(61)) and frame.fitness.idxmax() == result.best.id
    assert frame["measures.x"][result.best.id] == result.best.measures["x"]
    assert list(frame.fitness.isna()) == list(frame.status != "ok")
    assert list(result.dataframe(elites=True).index) == [one.id for one in result.archive]
    with pytest.raises(ulmus.UlmusError):
        ulmus.evolve(lambda text: None, ["a"], language="text", operator="jitter", out="empty")
    assert ulmus.open_run("empty").dataframe().empty


@pytest.mark.slow
def test_the_notebook_runs_and_shows_bars_pictures_and_a_table():
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/getting_started.ipynb", 4)
    nbclient.execute(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.data["text/html"] for output in outputs if "data" in output]
    bars = [page for page in pages if page.startswith("<progress")]
    assert len(bars) == 2 and all('value="1.0000"' in bar for bar in bars)
    assert sum("<img" in page for page in pages) == 4 and any("measures.height" in page for page in pages)
    assert ulmus.open_run("runs/slogans").progress.valid >= 3
