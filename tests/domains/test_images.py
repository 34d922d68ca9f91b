from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ulmus
from tests.first_turn import FirstTurn
from ulmus.core.model import Reply
from ulmus.core.operator import Brief
from ulmus.core.records import Individual, Status
from ulmus.domains import Images

LOOPS = """
def draw():
    out = np.zeros((32, 32, 3))
    for row in range(32):
        for column in range(32):
            if math.dist((row, column), (16, 16)) <= 10:
                out[row, column] = 255, 255, 0
    return out
"""


def scores(*sources, **options):
    return list(ulmus.evolve(Images(**options), list(sources), budget=0).individuals())


def test_the_known_values():
    disc, black = scores(LOOPS, "def draw(): return [[[0] * 3] * 32] * 32")
    assert (Images().target.any(axis=2).sum(), disc.fitness) == (317, 0)
    assert black.fitness == pytest.approx(-6420.736, abs=1e-3)
    assert disc.measures == pytest.approx({"red": 317 * 255 / 1024, "green": 317 * 255 / 1024, "blue": 0})
    assert "should be (255, 255, 0)" in black.feedback


@pytest.mark.parametrize(
    "value",
    [
        "np.zeros((32, 32))",
        "np.full((32, 32, 3), np.nan)",
        "[[1], 2]",
        "None",
        "np.zeros((32, 32, 3), complex)",
    ],
)
def test_what_is_no_picture_is_invalid(value):
    with pytest.raises(ulmus.UlmusError, match=r"failed \(invalid\): (draw\(\) returned|the picture)"):
        scores(f"def draw(): return {value}")


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("a.JPG", Image.new("RGB", (300, 40), (255, 255, 255)), (255, 255, 255)),
        ("a.png", Image.new("RGBA", (5, 5), (200, 100, 0, 128)), (100, 50, 0)),
        ("b.png", Image.new("I;16", (5, 5), 128 * 256), (128, 128, 128)),
        ("a.gif", Image.new("RGB", (8, 8), (0, 0, 255)).convert("P"), (0, 0, 255)),
    ],
)
def test_a_picture_of_ones_own_is_the_target(name, image, colour):
    image.save(name)
    assert Images(picture=name, size=8).target == pytest.approx(np.full((8, 8, 3), colour), abs=1)
    assert "pic[6:8, 6:8] is about" in Images(picture=name, size=8).task().brief.description


@pytest.mark.parametrize("content", [None, b"", b"words", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"])
def test_a_picture_that_cannot_be_read_is_refused_by_name(content):
    if content is not None:
        Path("mine.png").write_bytes(content)
    with pytest.raises(ulmus.UlmusError, match=r"Cannot read the picture .*mine\.png"):
        ulmus.evolve("images", picture="mine.png")


def test_the_templates_keep_any_program_valid_and_find_something_better():
    result = ulmus.evolve("images", [LOOPS.replace("10", "3")], operator="random", budget=80)
    assert {child.status for child in result.individuals()} <= {"ok", "duplicate"}
    assert result.best.id > 0


def test_the_papers_mutation_calls_the_parent_buggy_and_begins_another():
    images, parent = Images(description='A "sun"'), Individual(id=0, genome=LOOPS, status=Status.OK)
    question = FirstTurn(images.complete, [parent], Brief(instruction="mend it"))
    assert f"# TODO: mend it\n{LOOPS.strip()}" in question.request.prompt
    [child] = question.read(Reply("\n    pic[:] = 9\n    pic[", "length"))
    assert scores(child)[0].measures["red"] == 9
