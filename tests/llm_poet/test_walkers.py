import json
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image

import ulmus
from benchmarks.evogym_course import episode
from tests.services import chat, error
from tests.stand_ins import ROOT, cli
from ulmus import models
from ulmus.core import fences
from ulmus.core.errors import UlmusError, UsageError
from ulmus.llm_poet.benching import open_bench
from ulmus.llm_poet.one_terrain import draw_terrain
from ulmus.llm_poet.policy import Policy
from ulmus.llm_poet.ppo_alone.compare import compare
from ulmus.llm_poet.settings import with_preset
from ulmus.llm_poet.terrains.dataset import write_set
from ulmus.llm_poet.terrains.files import read_terrain
from ulmus.llm_poet.terrains.walking import lengths
from ulmus.physics.voxels.world import World
from ulmus.report.meter import Meter
from ulmus.run.settings import Placement

SMALL = {"iterations": 3, "updates": 1, "width": 24, "transfer_every": 2, "reproduce_every": 1, "children": 2}
SMALL |= {"ready": -9, "criterion": (-9, 9), "robot": [[3, 3, 3], [4, 0, 4]], "workers": 1, "progress": False}
MARKUP = "<script>alert(1)</script> $x^$ {hills}"


def poet(out="run", **settings):
    return ulmus.poet(out=out, **SMALL | settings)


def gains(folder, match, terrains):
    with open_bench(folder, Placement(workers=1), print) as bench:
        return compare(bench, match, terrains, 2, Meter())


def designer(call):
    rng = Random(call.text + str(call.body.get("seed")))
    if "Before:" in call.text:
        return chat(f'After: "{MARKUP}"')
    return chat(f"Sure! flat{rng.randint(1, 9)} up{rng.randint(1, 9)} hole1 soft2")


@pytest.mark.slow
@pytest.mark.parametrize("generator", ["cppn", "code"])
def test_a_generator_without_a_model_makes_terrains_that_evolution_gym_can_read(generator):
    result = poet(generator=generator)
    result.export("worlds", "evogym")
    assert result.progress.valid >= 2 and result.summary()["model_calls"] == 0
    for one in result.archive:
        assert one.genome.split() == read_terrain(Path(f"worlds/{one.id}.json")).text.split()[-20:]


@pytest.mark.slow
def test_a_hosted_model_mutates_captions_and_draws_them_and_no_reply_is_asked_for_twice(service):
    hosted = {"model": "openai:m", "api_base": service.url, "children": 4}
    service.usual = designer
    whole = poet("whole", **hosted)
    asked, service.calls[:] = len(service.calls), []
    service.usual = lambda call: error(401) if len(service.calls) == 10 else designer(call)
    with pytest.raises(UlmusError):
        poet(**hosted)
    assert poet(**hosted).digest == whole.digest and len(service.calls) == asked + 1
    assert ulmus.poet(replay="whole", out="again", workers=1).digest == whole.digest
    children = list(whole.individuals())[1:]
    assert {one.operator for one in children} == {"resample", "recaption"}
    assert whole.summary()["model_calls"] == asked
    assert {one.data["caption"] for one in children} == {MARKUP} and whole.summary()["repairs"]["size"]
    page = whole.report().read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "Played again" not in page
    assert page.count("data:image/svg+xml") == whole.progress.niches


@pytest.mark.slow
def test_someone_elses_run_cannot_send_a_secret_not_even_after_a_replay(service, monkeypatch):
    monkeypatch.setenv("MINE", "made-up-secret")
    service.usual = designer
    poet(model="openai:m", api_base=service.url, api_key_env="MINE", iterations=1)
    poet(iterations=2)
    assert {call.headers["authorization"] for call in service.calls} == {"Bearer made-up-secret"}
    service.calls.clear()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another user").absolute()))
    ulmus.poet(replay="run", out="again", workers=1)
    poet(iterations=3)
    assert {call.headers["authorization"] for call in service.calls} == {"Bearer none"}


@pytest.mark.slow
def test_a_useless_reply_is_a_recorded_failure(service):
    service.usual = lambda call: chat("I would rather not.")
    result = poet(model="openai:m", api_base=service.url, iterations=1)
    assert [one.status for one in result.individuals()] == ["ok", "unparsed", "unparsed"]


@pytest.mark.slow
def test_a_hosted_fine_tune_is_asked_as_it_was_trained_and_a_wrong_name_can_be_mended(service):
    hosted = {"api_base": service.url, "iterations": 2, "reproduce_every": 2, "transfer_every": 1}
    service.usual = lambda call: error(404) if "typo" in call.body["model"] else designer(call)
    with pytest.raises(UlmusError):
        poet(model="openai:typo", **hosted)
    service.calls.clear()
    poet(model="openai:ft:base:us::1", **hosted)
    assert [call.body["model"] for call in service.calls] == ["base"] * 2 + ["ft:base:us::1"] * 2
    write_set(Path("chat.jsonl"), "chat", 1)
    assert service.calls[-1].body["messages"][0] == json.loads(Path("chat.jsonl").read_text())["messages"][0]
    with pytest.raises(UsageError, match="caption_model = None"):
        poet(caption_model="openai:other", **hosted)


def test_a_presets_thresholds_follow_the_width():
    settings = with_preset({"preset": "quarter-hour", "width": 30})
    assert (settings.ready, settings.criterion) == (1.5, (0.3, 2.4))


@pytest.mark.slow
def test_a_generator_of_ones_own_writes_terrains_and_its_failures_replay():
    def generator(parent, rng):
        return rng.choice(["sorry", f"flat{rng.randint(1, 9)} up9"])

    result = poet(generator=generator, children=4)
    assert {"ok", "unparsed"} <= {one.status for one in result.individuals() if one.parents}
    assert poet("again", generator=generator, children=4, replay="run").digest == result.digest


@pytest.mark.slow
def test_an_exported_agent_walks_as_far_in_the_exported_world_by_the_manuals_code():
    (result := poet(generator="code", iterations=1)).export("best", "agents")
    result.export("best", "evogym")
    manual = fences.blocks((ROOT / "docs/voxels.md").read_text())
    exec(next(block.text for block in manual if "def act" in block.text), names := {})
    agent, environment = dict(np.load("best/0.npz")), ulmus.VoxelEnv("best/0.json", SMALL["robot"])
    policy = Policy(agent)

    def act(seen):
        """A walk is chaotic, so it goes on with the run's own rounding."""
        ours = lengths(policy.act(seen)[None])[0]
        assert names["act"](agent, seen) == pytest.approx(ours, abs=1e-6)
        return ours

    assert episode(environment, act) == pytest.approx(next(result.individuals()).fitness, rel=1e-6)


def test_an_embedded_model_is_held_to_the_form_of_a_terrain(babbler, monkeypatch):
    monkeypatch.setattr(models, "load_model", lambda *arguments: babbler)
    for name in ("one.txt", "one.json", "one.png"):
        terrain = draw_terrain("a hill", 30, 0, {"model": "hf:tiny"}, Path(name), Meter())
    assert read_terrain(Path("one.txt")) == terrain and Image.open("one.png").width > 500
    assert World.from_json(Path("one.json").read_text(), "").width == 30


@pytest.mark.slow
def test_controls_get_the_steps_of_the_pair_or_its_lineage_and_are_not_trained_twice(monkeypatch):
    result = poet(generator="cppn")
    trained = {one.id: one.data for one in result.archive if one.data["trained"] and one.parents}
    sample, pair = (gains(result.folder, "pair", count) for count in (1, None))
    assert sample.terrains[0] in pair.terrains and len(set(pair.terrains[0].controls)) == 2
    assert {one.id: one.steps for one in pair.terrains} == {
        id: 512 * one["trained"] for id, one in trained.items()
    }
    longer = gains(result.folder, "lineage", None)
    for short, long in zip(pair.terrains, longer.terrains, strict=True):
        assert short.steps < long.steps == 512 * trained[long.id]["lineage"]
        assert max(long.controls) >= max(short.controls)
    monkeypatch.setattr("ulmus.llm_poet.trainer._train", None)
    assert gains(result.folder, "pair", None) == pair
    assert f"{pair.mean:.2f} ± {pair.margin:.2f}" in result.report().read_text()
    assert Image.open("run/figure6.png") and Image.open("run/figure7-pair.png")
    with pytest.raises(UsageError, match="another robot"):
        poet(robot=[[3, 4]])


@pytest.mark.slow
def test_the_command_line_runs_the_real_model_and_the_evaluation():
    Path("small.yaml").write_text(
        "updates: 1\nwidth: 30\nreproduce-every: 2\nready: -9\ncriterion: [-9, 9]\nchildren: 3"
    )
    flags = "--out", "run", "--config", "small.yaml", "--iterations", 4, "--model", models.DEFAULT
    assert re.search(r"admitted +[12] of 6", cli("poet", *flags, check=True).stdout)
    found = json.loads(cli("bench", "poet", "run", "--json", check=True).stdout)
    assert len(found["terrains"][0]["controls"]) == 5 and len(found["unseen"]["sides"]) == 3
