import base64
import io
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import ulmus
from tests.stand_ins import evolve
from ulmus.core.records import Individual, Progress, Status
from ulmus.report.progress import Display

MARKUP = '</pre><script>alert(1)</script><img src="x" onerror="y"> {{ 7 * 7 }} $\\frac{$'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_markup_from_a_model_or_a_user_stays_text():
    def score(text):
        if len(text) % 2:
            raise ulmus.CandidateError(MARKUP)
        return ulmus.Score(float(text.split()[0]), {MARKUP: len(text)}, feedback=MARKUP)

    seed = f"1.5 {MARKUP}"
    result = ulmus.evolve(
        score, [seed + " " * (len(seed) % 2)], language="text", operator="jitter", budget=40
    )
    page = Page(result.report())
    assert "script" not in page.tags
    assert result.best.genome in page.text
    assert all(link.startswith(("data:image/", "#")) for link in page.links)


def test_the_page_explains_failures_and_the_edits_to_the_best():
    result = evolve()
    text = Page(result.report()).text
    assert "ZeroDivisionError" in text and "no closed, fenced block" in text
    assert f"+{result.best.genome.splitlines()[1]}" in text


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("terrain", ["flat", "tunnel"])
def test_the_best_walkers_are_animated(terrain):
    page = Page(ulmus.evolve("sodarace", operator="random", budget=12, terrain=terrain).report())
    films = [base64.b64decode(link.partition(",")[2]) for link in page.links if "svg" in link[:20]]
    assert len(films) == 6
    for animation in ElementTree.fromstring(films[0]).findall(".//{*}animate"):
        assert len(set(animation.get("values").split(";"))) > 50


def test_runs_with_no_children_or_no_seeds_have_a_page():
    assert "No child has beaten" in Page(evolve("empty", budget=0).report()).text
    with pytest.raises(ulmus.UlmusError):
        evolve(scorer=lambda program: None)
    assert "nothing to show yet" in Page(ulmus.open_run("run").report()).text


@pytest.mark.parametrize("measures", [{}, {"x": (0, 9)}, {"x": (0, 9, 5000), "y": (0, 9, 5000)}], ids=len)
def test_the_map_shows_the_best_whatever_its_shape(measures):
    result = evolve(measures=measures, budget=20)
    figure = result.plot()
    figure.savefig(io.BytesIO())
    assert figure.axes[0].collections[0].get_array().max() == result.best.fitness


def test_a_terminal_gets_a_live_display(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with Display(lambda now: (now.evaluated / 10, f"best {now.best}  ") if now else (0, "")) as display:
        display.update(
            Progress(5, 4, 3, 2.5, 1.5),
            [Individual(id=5, genome="", status=Status.ERROR, feedback="\x07 oops")],
        )
    assert "1 error, such as: \\x07 oops" in screen.getvalue()
    assert "\x1b[" in screen.getvalue()
    assert "best 1.5  left 0:00:0" in screen.getvalue()
