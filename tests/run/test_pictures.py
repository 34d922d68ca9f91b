"""Pictures in the log, without a run around them."""

import io
import random
import sqlite3
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual, Status
from ulmus.report.drawing import has_picture
from ulmus.run import pictures
from ulmus.run.log import Log
from ulmus.run.pictures import ARCHIVE, PictureWriter, archive_picture, logged_artist


def one(id, status=Status.OK):
    return Individual(id=id, genome=str(id), status=status, fitness=id)


def filling(colour):
    return lambda individual, axes: axes.fill([0, 1, 1, 0], [0, 0, 1, 1], colour)


def middle(image):
    return image.getpixel((image.width // 2, image.height // 2))[:3]


def png(size, format="PNG"):
    Image.new("1", size).save(file := io.BytesIO(), format)
    return file.getvalue()


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path, write=True) as log:
        yield log


def session(log, draw, version, shown, warn=pytest.fail):
    writer = PictureWriter(log, warn, draw, version, lambda: shown)
    writer.start(one(0))
    writer.finish()
    return logged_artist(log)


def test_only_what_is_missing_is_drawn_until_the_function_changes(log):
    drawn = []

    def red(individual, axes):
        drawn.append(individual.id)
        filling("red")(individual, axes)

    assert logged_artist(log) is None
    session(log, red, "a", [one(1), one(1), one(2, Status.ERROR)])
    artist = session(log, red, "a", [one(1), one(3)])
    assert drawn == [0, 1, 0, 3]
    assert middle(artist.image(one(3))) == (255, 0, 0)
    artist = session(log, filling("blue"), "b", [one(1)])
    assert middle(artist.image(one(1))) == (0, 0, 255)
    assert not has_picture(artist, one(3))


def test_a_failure_on_the_seed_is_an_error_and_keeps_the_old_pictures(log):
    artist = session(log, filling("red"), "a", [one(1)])
    with pytest.raises(UlmusError, match=r"Seed 0 .* TypeError on line \d+ of .*test_pictures.py"):
        session(log, lambda individual, axes: individual.data["x"], "b", [])
    assert has_picture(artist, one(1))


def test_a_drawing_that_cannot_be_rendered_blames_no_line_of_matplotlib(log):
    with pytest.raises(UlmusError, match=r"cannot be drawn: Matplotlib cannot render what draw\(\) made"):
        session(log, lambda individual, axes: axes.text(0, 0, r"$\frac$"), "a", [])


def test_a_later_failure_costs_its_picture_and_one_warning(log):
    warnings, shown = [], [one(1), one(2), one(3)]
    artist = session(log, lambda it, axes: 1 / (it.id % 3 == 0), "a", shown, warnings.append)
    assert [has_picture(artist, it) for it in shown] == [False, False, True]
    assert (
        len(warnings) == 1 and "Individual 1 has no picture: draw() raised ZeroDivisionError" in warnings[0]
    )


def test_drawing_with_pyplot_is_refused_and_leaves_no_figure(log):
    from matplotlib import pyplot

    before = pyplot.get_fignums()
    with pytest.raises(UlmusError, match="Draw on the axes"):
        session(log, lambda individual, axes: pyplot.figure(), "a", [])
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize("elites", [5, 5000])
def test_a_live_run_spends_a_bounded_share_of_its_time_on_drawing(log, monkeypatch, elites):
    clock = SimpleNamespace(now=0.0, drawing=0.0, child=0)

    def spend(seconds):
        clock.now, clock.drawing = clock.now + seconds, clock.drawing + seconds

    def shown():
        spend(elites * 5e-5)
        return map(one, range(clock.child, clock.child + elites))

    monkeypatch.setattr(pictures, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(pictures, "_png", lambda draw, small: spend(0.04) or b"")
    monkeypatch.setattr(Log, "__len__", lambda log: clock.child)
    writer = PictureWriter(log, pytest.fail, filling("red"), "a", shown)
    for clock.child in range(9000):
        clock.now += 1 / 150
        writer.keep_up()
    assert 0.03 < clock.drawing / clock.now < 0.06
    assert log.last_picture() > 20


@pytest.mark.parametrize("generator", [random, np.random])
def test_a_function_that_takes_global_random_numbers_waits_for_the_end(log, monkeypatch, generator):
    monkeypatch.setattr(pictures, "_SHORTEST", 0)
    generator.seed(1)
    expected = generator.random()
    generator.seed(1)
    writer = PictureWriter(log, pytest.fail, lambda it, axes: generator.random(), "a", lambda: [one(1)])
    writer.start(one(0))
    writer.keep_up()
    assert generator.random() == expected
    writer.finish()
    assert log.picture_version(1) == "a"


def test_an_archive_is_drawn_anew_and_is_no_individuals_picture(log):
    colours, versions = ["blue", "red"], []
    writer = PictureWriter(log, pytest.fail, draw_archive=lambda axes: axes.set_facecolor(colours.pop()))
    while colours:
        writer.finish()
        versions.append(log.picture_version(ARCHIVE))
    log.forget_pictures()
    assert middle(Image.open(io.BytesIO(archive_picture(log)))) == (0, 0, 255)
    assert versions[0] != versions[1] and logged_artist(log) is None


@pytest.mark.parametrize(
    "stored",
    [b"<svg onload='x()'/>", png((9, 9), "GIF"), png((900, 900))[:60], png((3000, 3000)), "text", 7],
    ids=["svg", "gif", "cut", "huge", "text", "number"],
)
def test_a_damaged_picture_is_a_missing_one(log, stored):
    log.add_picture(0, "a", png((9, 9)))
    with sqlite3.connect(log.folder / "run.sqlite") as db:
        db.executemany("INSERT INTO pictures VALUES (?, 'a', ?)", [(1, stored), ("The archive", stored)])
    db.close()
    artist = logged_artist(log)
    assert has_picture(artist, one(0)) and not has_picture(artist, one(1))
    assert archive_picture(log) is None
