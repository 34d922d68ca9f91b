"""The generator that hears back, and what a run says that it has achieved."""

import json
import re
from pathlib import Path

import pytest

from tests.llm_poet import doors, jumps
from tests.llm_poet.test_walkers import poet as walkers
from tests.services import chat
from ulmus import models
from ulmus.core.records import Individual, Status
from ulmus.llm_poet import achievement
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Pair, PoetState, Round
from ulmus.llm_poet.preview import preview
from ulmus.llm_poet.reproduction import OUTDONE
from ulmus.llm_poet.settings import with_preset
from ulmus.llm_poet.terrains.stretches import draw
from ulmus.llm_poet.verdicts import MOST_VERDICTS, verdicts

QUICK = with_preset({})  # which counts a score over 5 as solved


def state_of(*lives):
    """A seed, and then children. Each is the fields of a pair, or the reason for its rejection."""
    state = PoetState([Round(1, [Pair(0, 0, best=9.7)], [Individual(id=0, genome="", status=Status.OK)])])
    for id, life in enumerate(lives, 1):
        state.environments.append(Individual(id=id, genome="", status=Status.OK, parents=(0,)))
        if isinstance(life, str):
            state.reject(id, life)
        else:
            state.pairs[id] = Pair(id, 0, **life)
    return state


LIVES = (
    {"first": 1, "best": 9, "trained": 5},
    {"first": 2, "best": 9, "fresh": 4, "trained": 5, "retired": 1},
    {"first": 3, "best": 3},
    "too hard: its parent's agent scores 0.1",
    "too easy: the best agent scores 7",
    OUTDONE,
    "the reply has no caption",
)


def test_each_environment_gets_the_verdict_that_it_earned():
    heard = verdicts(state_of(*LIVES), QUICK)[1:]
    assert [(one.finding, one.label) for one in heard] == [
        ("solved", "learnable"),
        ("never solved", "too hard"),
        ("being learnt", "learnable"),
        ("too hard", "too hard"),
        ("too easy", "too easy"),
        ("of the right difficulty", "learnable"),
        ("failed", None),
    ]
    assert heard[1].words.endswith("from 2 to 4")
    assert len(verdicts(state_of(*LIVES * 50), QUICK)) == MOST_VERDICTS


def test_a_seed_and_a_lucky_score_do_not_count_as_solved():
    assert achievement.solved(state_of(*LIVES), QUICK) == [1]
    assert achievement.in_words(state_of(*LIVES), QUICK) == (
        "Agents solved 1 of 3 new terrains, where solving means a score over 5 on new episodes. "
        "Where agents trained, their mean score went from 1.5 to 6.5. "
        "Of the 3, 1 came too late for any training."
    )
    assert "Of the solved ones, 1 needed no training" in achievement.in_words(
        state_of({"first": 6, "best": 6}), QUICK
    )


def test_the_report_opens_with_what_was_solved_and_marks_it():
    result = jumps.poet(iterations=28)
    solved = [one.id for one in result.archive if one.parents and one.fitness > 0]
    assert sorted(solved) == result.summary()["solved"] and 0 < len(solved) < result.progress.valid
    assert solved == [one.id for one in result.archive if one.data.get("solved")]
    page = result.report().read_text()
    assert (
        f"solved {len(solved)} of {result.progress.valid} new environments" in page and "<dt>Best" not in page
    )
    assert {int(id) for id in re.findall(r'<h3 id="e(\d+)">.*class="solved"', page)} == set(solved)


def test_a_reproduction_in_batches_ends_with_the_first_that_has_a_viable_child():
    jumps.poet(batch=2, children=8)
    with PoetLog(Path("run")) as log:
        broods = [[child for child in one.births if child.parents] for one in log.rounds()]
    for brood in filter(None, broods):
        viable = [at for at, child in enumerate(brood) if child.ok or child.feedback == OUTDONE]
        assert len(brood) == (viable[0] // 2 * 2 + 2 if viable else 8)
    assert {2, 8} < set(map(len, broods))


@pytest.mark.parametrize("generator", [None, "llm"])
def test_only_the_generator_that_hears_back_learns_of_a_mistake_within_one_reproduction(generator, service):
    def designer(call):
        noise = 0.5 if "less than or equal to 2, and it is 9" in call.text else 9
        return chat(f"Here:\n```json\n{json.dumps({'noise': noise})}\n```")

    service.usual = designer
    settings = {"model": "openai:m", "api_base": service.url, "description": "Pick a door.", "iterations": 2}
    result = doors.poet(generator=generator, seeds=[{"length": 5}], **settings)
    assert all("Pick a door." in call.text and "How blurred" in call.text for call in service.calls)
    assert len(service.calls) == 4 and ("admitted and" in service.calls[0].text) == (generator is None)
    children = [json.loads(one.genome) for one in result.archive if one.parents]
    assert children == [{"noise": 0.5, "length": 5, "paint": "red"}] * (generator is None)


@pytest.mark.slow
def test_a_chat_model_hears_of_the_terrains_and_writes_one_in_one_call(service):
    def designer(call):
        rise = len(re.findall("->", call.text))
        return chat(
            "flat9 hole9\nwas too hard.\n\n**Caption:** a step.\n"
            f"**Terrain:** `flat2 up{rise} hole1 flat2`\nSum: soft3 + up3"
        )

    service.usual = designer
    result = walkers(generator="feedback", model="openai:m", api_base=service.url, iterations=2)
    first = list(result.individuals())[1]
    assert (
        first.genome == draw([("flat", 2), ("up", 1), ("hole", 1), ("flat", 2)], 24).text
        and first.data["caption"] == "a step"
    )
    assert len(service.calls) == result.progress.evaluated == 4
    assert (
        "- number 1 (a child of 0): a step: flat2 up1 hole1 flat9 flat1 -> admitted and being learnt"
        in service.calls[-1].text
    )


def test_a_cap_between_two_batches_pays_for_nothing_twice(service):
    service.usual = lambda call: chat(json.dumps({"noise": 0.5 if "and it is 9" in call.text else 9}))
    settings = {"model": "openai:m", "api_base": service.url, "iterations": 2}
    assert doors.poet(**settings, budget_calls=2).summary()["ended_by"] == "budget_calls"
    assert doors.poet(**settings, budget_calls=9).progress.valid == 1 and len(service.calls) == 4


def test_a_dry_run_shows_the_prompt_and_prices_one_call_a_child(service):
    text = preview({"generator": "feedback", "model": "openai:m", "api_base": service.url}, None)
    assert "learnable and new" in text and text.count("about 80 calls") == 1 and not service.calls


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["feedback", "llm"])
def test_the_real_small_model_writes_valid_parameters(generator):
    result = doors.poet(generator=generator, model=models.DEFAULT)
    assert result.progress.valid == 2 and all(one.genome for one in result.individuals())
