import json
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ulmus
from tests.first_turn import FirstTurn
from ulmus.core.model import Reply
from ulmus.core.operator import Brief
from ulmus.core.records import Individual, Status
from ulmus.domains import Floorplans
from ulmus.domains.floorplans import designs, geometry
from ulmus.domains.floorplans.plan import Plan, Room, read_plan

BOX = "(0,0)(40,0)(40,30)(0,30)"


def line(rooms):
    return f"[prompt] a house [layout] {rooms}"


def test_the_known_values_of_the_papers_two_plans(shared):
    first = json.dumps(json.loads((shared / "architext/seed_designs.json").read_text())[0])
    paper = (shared.parent / "papers/openelm.txt").read_text()
    listing = paper[paper.index("For mutations, given") : paper.index("we randomly keep")]
    for mark in ("- \\hookrightarrow", "- \\rightarrow", "- $_{\\hookrightarrow}$", "- $\\rightarrow", "```"):
        listing = listing.replace(mark, "")
    known = {
        first: (8360, 380, 2.090909, 3.290909, 1.465605),
        listing[listing.index("[prompt]") :]: (23139, 794, 2.068629, 2.974528, 1.909731),
    }
    for text, values in known.items():
        raw, scaled = Floorplans(metre=1, site=300).score(text), Floorplans().score(text)
        found = *raw.data.values(), raw.fitness, scaled.fitness, scaled.measures["entropy"]
        assert found == pytest.approx(values, abs=1e-6)


def test_architexts_files_start_a_run(shared):
    files = {
        "plans": shared / "architext/seed_designs.json",
        "descriptions": shared / "architext/prompts.txt",
    }
    result = ulmus.evolve(Floorplans(**files), operator="random", budget=10)
    assert sum(not one.parents for one in result.individuals()) == 8
    assert len(Floorplans(**files)._descriptions) == 58


def test_two_boxes_by_hand():
    score = Floorplans(metre=10).score(line(f"Bedroom 1: {BOX}, bedroom2: (40,0)(80,0)(80,30)(40,30)"))
    assert score.fitness == pytest.approx((2 * 24 + 22 * 2) / 24)
    assert score.measures == pytest.approx({"bedrooms": 2, "bathrooms": 0, "entropy": 0.693147})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (line(f"hall: {BOX}, kitchen: (39,0)(80,0)(80,30)(39,30)"), "the hall overlaps the kitchen"),
        (line(f"hall: {BOX}, kitchen: (40,30)(80,30)(80,60)(40,60)"), "not one building"),
        (line("hall: (0,0)(40,30)(40,0)(0,30)"), "walls of the hall cross"),
        (line("hall: (0,0)(40,0)(40,1)(0,1)"), "smaller than"),
        (line("hall: (0,0)(900,0)(900,30)(0,30)"), "across"),
        (line(""), "0 rooms"),
        ('{"layout": {"hall": [[0, 0], [1], "x"]}}', "not a list of corners"),
        ('{"layout": {"hall": [[0, 0], [NaN, 1], [1, 1]]}}', "within"),
        ('{"layout": {"a": [[0,0],[40,0],[0,40]], "a": [[0,0],[40,0],[0,40]]}}', "overlaps"),
        ("{" * 100_000, "neither valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_building_is_invalid(text, said):
    with pytest.raises(ulmus.CandidateError, match=said):
        Floorplans().score(text)


@pytest.mark.parametrize("seed", designs.SEEDS)
def test_the_encodings_hold_the_same(seed):
    plan = read_plan(seed)
    assert read_plan(plan.as_json()) == plan
    assert plan.as_line() == seed


corners = st.tuples(*[st.tuples(st.integers(10, 249), st.integers(10, 249))] * 4)


@given(st.lists(corners, min_size=1, max_size=8))
def test_any_corners_are_repaired_into_a_building(rooms):
    repaired = geometry.repaired([], [Room("hall", points) for points in rooms], 14.2)
    assert len(repaired) == len(rooms)
    assert geometry.building(Plan("", repaired), 14.2, site=100).area > 0


def test_a_mutation_keeps_one_to_three_rooms_and_the_next_name():
    parent, kept = Individual(id=0, genome=designs.SEEDS[1], status=Status.OK), set()
    for seed in range(20):
        request = FirstTurn(Floorplans(repair=False).extend, [parent], Brief(), seed).request
        assert parent.genome.startswith(request.text.rstrip("12:"))
        kept.add(request.text.count(":") - 1)
    assert kept == {1, 2, 3}


def test_repair_moves_a_room_only_if_it_is_on():
    parent = Individual(id=0, genome=line(f"hall: {BOX}, kitchen: {BOX}"), status=Status.OK)
    rough, mended = (
        FirstTurn(Floorplans(repair=repair).extend, [parent], Brief()).read(Reply(f" {BOX}"))[0]
        for repair in (False, True)
    )
    assert Floorplans().score(mended).data["area"] == 2400
    with pytest.raises(ulmus.CandidateError, match="overlaps"):
        Floorplans().score(rough)


def test_a_small_model_is_given_the_rooms_that_the_words_ask_for():
    kinds = designs.kinds_for("A house with Three bedrooms and 2 bathrooms", Random(0))
    assert (kinds.count("bedroom"), kinds.count("bathroom")) == (3, 2)
    assert all(len(designs.kinds_for(f"{count} rooms", Random(0))) == count for count in range(4, 10))


def test_an_exported_plan_names_its_rooms():
    ulmus.evolve("floorplans", budget=0, encoding="line").export("plans", "svg", elites=True)
    words = {text.text for text in ElementTree.parse(Path("plans/1.svg")).iterfind(".//{*}text")}
    assert {"bedroom1", "bedroom2", "living room", "kitchen", "corridor"} <= words
