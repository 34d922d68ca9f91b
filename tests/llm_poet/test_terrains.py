import json
from itertools import islice
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.model import Reply
from ulmus.llm_poet.terrains.cppn import Cppn
from ulmus.llm_poet.terrains.dataset import captioned, write_set
from ulmus.llm_poet.terrains.files import read_terrain
from ulmus.llm_poet.terrains.prompts import caption_in
from ulmus.llm_poet.terrains.sketches import Plan, sketches
from ulmus.llm_poet.terrains.stretches import MEANINGS, read, written
from ulmus.llm_poet.terrains.terrain import HEIGHT, START, level
from ulmus.training.pairs import read_pairs


def picture(terrain):
    return [row[START:] for row in terrain.text.split() if row.strip("-")]


def test_stretches_make_walls_overhangs_and_floating_platforms():
    terrain, repairs = read("up1 roof2 flat2 wall3 flat1 drop3 soft1 hole1 float2 bridge1 down1", 20)
    assert not repairs and picture(terrain) == [
        "-HHH------",
        "---H------",
        "---H------",
        "HHHHS-HHS-",
        "HHHHH----H",
        "HHHHH----H",
    ]


def test_measures_count_what_their_names_say():
    terrain = read("hole2 flat2 up2 up2 down2 soft4 up2 hole1 flat3", 30)[0]
    assert terrain.measures() == {"holes": 2, "height": 2, "roughness": 2, "softness": 4 / 27}


@pytest.mark.parametrize(
    ("rows", "repairs"),
    [
        ("-" * 12 + "SS" + "-" * 6 + "\n" + "H" * 20, {}),
        ("Here it is:\r\n```\r\n" + '"' + "h" * 20 + '",\r\n```', {}),
        ("H" * 12 + "X" + "H" * 7, {"symbols": 1}),
        ("." * 18 + "HH\n" + "H" * 20, {"symbols": 18}),
        ("H" * 15, {"size": 5}),
        ("H" * 26, {"size": 6}),
        ("---" + "H" * 17, {"start": 3}),
        ("H" * 11 + "-SSSSS-HH", {"soft": 2}),
    ],
)
def test_rows_are_repaired_and_the_repairs_counted(rows, repairs):
    assert read(rows, 20)[1] == repairs


def test_what_a_model_says_around_its_answer_is_not_read_as_part_of_it():
    chatty = (
        "Here is one with a drop 6 voxels deep and a hole 3 wide:\nflat5 up2\nhole1 flat2\nIt has wall 0."
    )
    assert read(chatty, 20) == read("flat5 up2 hole1 flat2", 20)
    for said in ('Sure:\n"a hill and mud"\n\nI added mud.', "Before: a hill\n**After:** a hill and mud."):
        assert caption_in(Reply(said, "stop")) == "a hill and mud"


WORDS = st.builds("{}{}".format, st.sampled_from(list(MEANINGS)), st.integers(0, 30))
ROWS = st.text("HHS--x", min_size=5, max_size=30)


@given(st.text() | st.lists(WORDS).map(" ".join) | st.lists(ROWS, max_size=30).map("\n".join))
def test_any_text_is_a_legal_terrain_or_a_failure(text):
    try:
        terrain, _ = read(text, 24)
    except CandidateError as error:
        assert error.status == "unparsed"
        return
    cells, top = terrain.cells, level(terrain.cells[0])
    assert cells.shape == (24, HEIGHT) and set(cells.flat) <= set("HS-")
    assert (cells[:START, top - 1] == "H").all() and (cells[:START, top:] == "-").all()
    bodies, count = ndimage.label(cells != "-")
    assert len(set(bodies[cells == "H"])) == count and terrain.measures()


def test_what_a_model_learns_to_write_is_the_terrain_itself():
    for sketch in islice(sketches(Random(5)), 100):
        assert read(written(sketch.stretches), len(sketch.terrain.cells)) == (sketch.terrain, {})


@pytest.mark.parametrize(
    ("feature", "measure"),
    [("many holes", "holes"), ("mountain", "height"), ("bumps", "roughness"), ("soft", "softness")],
)
def test_the_codes_terrains_are_what_their_captions_say(feature, measure):
    measures = Plan(1, (feature,)).draw(100, Random(0)).measures()
    assert measures[measure] > 5 * Plan(1, ("hill",)).draw(100, Random(0)).measures()[measure] / 3


def test_a_cppn_starts_level_and_grows():
    network, rng, terrains = Cppn(), Random(0), []
    for _ in range(40):
        terrains.append(network.draw(100))
        network = network.mutated(rng)
    measures = [terrain.measures() for terrain in terrains]
    assert not any(measures[0].values()) and all(any(one[name] for one in measures) for name in measures[0])
    assert len(network.hidden) > 5 and len(set(terrains)) > 30


def test_a_users_terrains_join_the_set_from_the_design_tool_or_from_rows():
    terrain = read("up5 hole2 bridge4 flat9", 30)[0]
    Path("own").mkdir()
    Path("own/a.json").write_text(terrain.world().to_json())
    Path("own/b.txt").write_text("My cave\r\n\r\n" + f"{'-' * 12}{'H' * 8}\r\n{'-' * 20}\r\n" * 2 + "h" * 20)
    Path("own/list.csv").write_text("File;Caption\na.json;a  gorge\nb.txt;two floors\n")
    warnings = []
    assert write_set(Path("set.jsonl"), count=30, own=captioned(Path("own/list.csv"), warnings.append)) == 32
    first, *others = read_pairs(Path("set.jsonl"))
    assert first.prompt == "a gorge, 30 wide:" and read(first.completion, 30)[0] == terrain
    assert any(pair.held_out for pair in others) and [
        "8 columns of own/b.txt" in one for one in warnings
    ] == [True]
    write_set(Path("chat.jsonl"), "chat", 1)
    assert [one["role"] for one in json.loads(Path("chat.jsonl").read_text())["messages"]] == [
        "system",
        "user",
        "assistant",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("hello", "no terrain"),
        ("HHHHHHHHH\nHHHHHHHH", "Row 2 .* 8 cells, and the first has 9"),
        ("HHHH#HHHH", "Row 1 .* '#'"),
        ("H" * 401, "limit is 400"),
    ],
)
def test_a_users_rows_are_never_repaired_silently(text, reason):
    Path("rows.txt").write_text(text)
    with pytest.raises(UsageError, match=reason):
        read_terrain(Path("rows.txt"))


def test_a_bridge_over_a_floor_is_not_lost_silently():
    Path("a.txt").write_text(f"{'-' * 12}HSSSH---\n{'-' * 12}H---H---\n{'H' * 20}")
    Path("list.csv").write_text("file,caption\na.txt,a bridge\n")
    list(captioned(Path("list.csv"), (warnings := []).append))
    assert len(warnings) == 1 and "3 columns" in warnings[0]
