"""The test of generality."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.llm_poet.test_walkers import poet
from tests.stand_ins import cli
from ulmus.llm_poet.benching import open_bench
from ulmus.llm_poet.terrains.stretches import draw
from ulmus.llm_poet.terrains.walking import Walking
from ulmus.llm_poet.unseen import terrains
from ulmus.llm_poet.unseen.play import play_unseen
from ulmus.physics.voxels.world import World
from ulmus.report.meter import Meter
from ulmus.run.settings import Placement


def test_the_set_has_as_many_different_terrains_of_each_generator():
    fixed = terrains.fixed()
    assert Counter(one.source for one in fixed) == {"llm": 16, "cppn": 16, "code": 16}
    assert len({one.shape for one in fixed} - {()}) == 48


def test_what_the_run_has_seen_and_what_is_no_terrain_is_left_out():
    Path("worlds").mkdir()
    for name, grid in {
        "level": [[5] * 60],
        "step": [[0] * 20 + [5] * 20, [5] * 40],
        "robot": [[3, 4]],
    }.items():
        Path(f"worlds/{name}.JSON").write_text(World.of(grid).to_json())
    warnings, (first, second, *_) = [], terrains.fixed()
    given = [first, second, *terrains.worlds([Path("worlds"), Path("worlds/step.JSON")], warnings.append)]
    kept = terrains.not_among(given, [draw([("flat", 1)], 100).text, first.environment], warnings.append)
    assert [one.name for one in kept] == [second.name, "step"] and len(warnings) == 3


@pytest.mark.slow
def test_each_control_trains_for_exactly_the_steps_of_the_whole_run_and_only_once(monkeypatch):
    grounds, train = [], Walking.train
    monkeypatch.setattr(Walking, "train", lambda *given: grounds.append(given[2]) or train(*given))
    result = poet(generator="code", iterations=8, transfer_every=1)
    total, grounds[:] = len(grounds), []
    assert result.summary()["steps"] == 512 * total > 512 * sum(one.data["trained"] for one in result.archive)
    for _ in range(2):
        with open_bench(result.folder, Placement(workers=1), print) as bench:
            test = play_unseen(bench, [], Meter())
        assert len(grounds) == 2 * total and test.steps == 512 * total
    assert Counter(grounds)[draw([("flat", 1)], 24).text] >= total and len(set(grounds)) > total / 3
    own, champions = (
        list(map(bench.state.genome, bench.state.pairs.values())),
        [one.champion for one in bench.state.living],
    )
    with open_bench(result.folder, Placement(workers=1), print) as bench:
        chosen = max(champions, key=lambda agent: sum(bench.trainer.table([agent], own)[0]))
        [scores] = bench.trainer.table([chosen], [one.environment for one in terrains.fixed()])
    assert [one.scores["POET"][0] for one in test.terrains] == scores
    assert not set(grounds) & {one.environment for one in terrains.fixed()}


@pytest.mark.slow
def test_the_command_prints_a_table_and_adds_it_to_the_report_until_the_run_changes():
    result = poet(generator="code", iterations=2)
    Path("<b>.json").write_text(World.of([[0] * 20 + [5] * 20, [5] * 40]).to_json())
    printed = cli("bench", "poet", "run", "--test", "Unseen", "--worlds", "<b>.json", check=True).stdout
    saved = json.loads(Path("run/unseen.json").read_text())
    mean = sum(one["scores"]["POET"][0] for one in saved["terrains"]) / 49
    assert f"On 49 terrains that the run never had, POET's chosen agent scores {mean:.2f}" in printed
    assert "PPO on level ground" in result.report().read_text() and "mean gain" not in printed
    assert "PPO on level ground" not in poet(generator="code", iterations=4).report().read_text()
