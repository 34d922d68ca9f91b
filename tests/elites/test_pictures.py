"""What a user's `draw` leaves in a run, and where that is shown."""

import base64
import io
import re
from pathlib import Path

import pytest
from PIL import Image

import ulmus
from tests.ui.test_server import client, get
from ulmus.elites.finding import find
from ulmus.run.log import Log
from ulmus.run.pictures import PictureWriter

SETTINGS = {"language": "text", "operator": "jitter", "measures": {"size": (0, 6, 3)}, "budget": 25}
RED, BLUE = (255, 0, 0), (0, 0, 255)
TASK = 'import random\nseeds, language = ["1"], "text"\ndef score(text):\n    return {}\n'
DRAW = "def draw(individual, axes):\n    return 1\n"


def score(text):
    return ulmus.Score(float(text), {"size": float(text)}, data=[float(text)])


def red(individual, axes):
    individual.data.clear()
    axes.fill([0, 1, 1, 0], [0, 0, 1, 1], "red")


def blue(individual, axes):
    axes.fill([0, 1, 1, 0], [0, 0, 1, 1], "blue")


def evolve(out="run", **settings):
    return ulmus.evolve(score, ["1.5", "1.25"], out=out, **SETTINGS | settings)


def colour(picture):
    """At the middle of a PNG, or of the PNG in an SVG."""
    if inner := re.search(rb'href="data:image/png;base64,([^"]+)', picture):
        picture = base64.b64decode(inner[1])
    image = Image.open(io.BytesIO(picture))
    return image.getpixel((image.width // 2, image.height // 2))[:3]


def colours(result):
    result.export(folder := Path(f"pictures{len(list(Path().iterdir()))}"), "svg")
    return {int(path.stem): colour(path.read_bytes()) for path in folder.glob("*.svg")}


def colours_in(html):
    return [colour(base64.b64decode(one)) for one in re.findall(r'src="data:[^,]+,([^"]+)', html)]


def test_what_is_shown_is_drawn_and_a_finished_run_may_get_other_pictures():
    plain, result = evolve("plain"), evolve(draw=red)
    individuals, line = list(result.individuals()), [result.best]
    assert individuals == list(plain.individuals())
    while line[-1].parents:
        line.append(individuals[line[-1].parents[0]])
    shown = {0, 1, *(one.id for one in (*result.archive, *line))}
    assert shown - {0, 1, *(one.id for one in result.archive)}
    assert colours(result).items() >= dict.fromkeys(shown, RED).items()
    assert colours(evolve(draw=blue)) == dict.fromkeys(shown, BLUE)
    assert colours(evolve("plain", draw=blue)) == colours(evolve()) == dict.fromkeys(shown, BLUE)


def test_the_report_a_notebook_and_the_page_show_the_pictures():
    result = evolve(draw=red, budget=6)
    with Log(result.folder, write=True) as log:
        PictureWriter(log, pytest.fail, draw_archive=lambda axes: axes.set_facecolor("blue")).finish()
    found = colours_in(result.report().read_text())
    assert found.count(RED) >= len(result.archive) and BLUE in found
    assert {RED, BLUE} <= set(colours_in(result._repr_html_()))
    assert colours_in(result.archive._repr_html_()) == [RED] * len(result.archive)
    browser, best = client(), result.best.id
    status = get(browser, "status")
    assert status["small"] == "picture" and status["pictures"]["archive"]
    for path, kind, expected in (
        (f"individuals/{best}/small.png", "image/png", RED),
        (f"individuals/{best}/large.svg", "image/svg+xml", RED),
        ("archive.png", "image/png", BLUE),
    ):
        response = browser.get(f"/api/{path}", params={"run": "run"})
        assert (response.headers["content-type"], colour(response.content)) == (kind, expected)
    with Log(result.folder, write=True) as log:
        log.add_picture(best, log.pictures_version(), b"<script>")
    assert browser.get(f"/api/individuals/{best}/small.png", params={"run": "run"}).status_code == 404
    assert not colours_in(result.best._repr_html_())


def test_an_interrupted_run_draws_the_rest_when_it_is_resumed():
    def interrupt(child, progress):
        if progress.evaluated == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evolve(draw=red, budget=6, callbacks=interrupt)
    assert ulmus.open_run("run").progress.evaluated == 6
    assert (result := evolve(draw=red, budget=6)).best.id in colours(result)


def test_a_run_that_a_callback_stops_has_its_pictures():
    result = evolve(draw=red, callbacks=lambda child, progress: progress.evaluated == 6)
    assert {one.id for one in result.archive} <= colours(result).keys()


def test_a_draw_that_fails_on_the_seed_stops_the_run_before_any_child():
    with pytest.raises(ulmus.UlmusError, match=r"Seed 0 cannot be drawn: draw\(\) raised IndexError"):
        evolve(draw=lambda individual, axes: individual.data[1])
    assert ulmus.open_run("run").progress.evaluated == 0


def test_a_search_draws():
    with ulmus.Search(["1.5"], out="run", draw=blue, **SETTINGS | {"budget": 4}) as search:
        while candidates := search.ask():
            for candidate in candidates:
                search.tell(candidate, score(candidate.genome))
        assert {one.id for one in search.result().archive} <= colours(search.result()).keys()


def test_a_subclass_of_a_built_in_domain_may_draw_in_its_own_way():
    class Mine(ulmus.domains.Floorplans):
        pass

    def run():
        return ulmus.evolve(Mine(), operator="random", budget=0, out="run")

    Mine.draw = lambda self, individual, axes: blue(individual, axes)
    assert set(colours(run()).values()) == {BLUE}
    del Mine.draw
    run().export("built-in", "svg")
    assert "<path" in Path("built-in/0.svg").read_text()


def source_and_task(text):
    (path := Path(f"task{len(list(Path().iterdir()))}.py")).write_text(text)
    source, _ = find(path, {})
    source.close()
    return source, source.build(source.chosen(source.given))


@pytest.mark.parametrize("scored", ["1", "random.draw"])
def test_a_task_files_draw_is_not_part_of_its_scorer(scored):
    (_, without), (source, task) = (source_and_task(TASK.format(scored) + more) for more in ("", DRAW))
    assert task.draw and task.fingerprint == without.fingerprint and not source.warnings


@pytest.mark.parametrize(
    ("scored", "helper"),
    [
        ("draw(1)", "def draw(cards):\n    return 1\n"),
        ("draw(1, 2)", DRAW),
        ("draw", "draw = 1\ndraws = 1\n"),
    ],
)
def test_a_draw_with_another_meaning_stays_part_of_the_scorer(scored, helper):
    (source, task), (_, other) = (
        source_and_task(TASK.format(scored) + helper.replace("1\n", n)) for n in ("1\n", "2\n")
    )
    assert not task.draw and not source.warnings and task.fingerprint != other.fingerprint


def test_a_draw_that_nothing_calls_gets_a_warning():
    source, task = source_and_task(TASK.format(1) + DRAW.replace("axes", "ax"))
    assert not task.draw and "write draw(individual, axes)" in source.warnings[0]
