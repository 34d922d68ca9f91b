"""POET on a user's Gymnasium environment."""

import json
import random
import re
import runpy
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image, ImageSequence
from pydantic import BaseModel, Field

import ulmus
from tests.llm_poet.doors import Doors, Hall, poet
from tests.stand_ins import ROOT
from ulmus.core.commands import Command
from ulmus.core.errors import UsageError
from ulmus.core.seeding import stream
from ulmus.llm_poet.gym.spaces import Actions
from ulmus.llm_poet.log import PoetLog
from ulmus.run.inbox import Inbox

LEARNERS = ["ppo", pytest.param("sb3", marks=pytest.mark.slow)]


def played(act, environment, seed):
    (seen, _), total, is_over = environment.reset(seed=seed), 0, False
    while not is_over:
        seen, reward, ended, timed_out, _ = environment.step(act(seen))
        total, is_over = total + reward, ended or timed_out
    return total


class Aim(gymnasium.Env):
    """One step, which pays for an action near a target that is far from 0, and that a Dict shows."""

    observation_space = spaces.Dict({"side": spaces.Discrete(2), "idle": spaces.Box(0, 1, (2, 2))})
    action_space = spaces.Box(100, 200, (1, 2))

    def __init__(self, hall):
        self.side = 0

    def reset(self, *, seed=None, options=None):
        self.side = random.randrange(2)  # from the global generator, as many environments do
        return {"side": self.side, "idle": np.zeros((2, 2), np.float32)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = np.abs(action - (130, 170)[self.side]).mean()
        return self.reset()[0], -float(miss), True, False, {}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("environment", "least"), [(Doors, 0.99), (Aim, -10)])
def test_an_agent_learns_and_plays_as_well_once_it_is_exported(learner, environment, least):
    result = poet(environment=environment, learner=learner, iterations=3, updates=5, reproduce_every=9)
    result.export("agents", "agents")
    act = ulmus.load_agent("agents/0.npz", outside := environment(Hall()))
    assert result.best.fitness > least and fmean(played(act, outside, seed) for seed in range(20)) > least
    with pytest.raises(UsageError, match="other observations or actions"):
        ulmus.load_agent("agents/0.npz", gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("space", "outputs", "action"),
    [
        (spaces.Box(0, 10, (2,)), [-0.5, 3], [2.5, 10]),
        (spaces.Box(-np.inf, np.inf, (1,)), [7], [7]),
        (spaces.Discrete(3, start=-1), [0, 0, 1], 1),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), [1, 0, 0, 0, 1], [5, 2]),
        (spaces.MultiBinary(2), [0, 1, 1, 0], [1, 0]),
    ],
    ids=str,
)
def test_outputs_become_actions_of_the_space(space, outputs, action):
    made = Actions(space)(np.array(outputs, np.float32))
    assert np.array_equal(made, action) and space.contains(made)


def test_the_reported_score_is_of_episodes_that_did_not_choose_the_agent():
    result = poet(seeds=[Hall(noise=2)], iterations=12, episodes=2, reproduce_every=99, criterion=(0, 0.6))
    result.export("agents", "agents")
    act = ulmus.load_agent("agents/0.npz", environment := Doors(Hall(noise=2)))
    start = stream(0, 0, "episodes").getrandbits(30)
    returns = [played(act, environment, seed) for seed in range(start, start + 10)]
    chosen_on, fresh = returns[:2], returns[2:]
    assert result.best.fitness == pytest.approx(fmean(fresh)) != fmean(chosen_on)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["ppo", "sb3"])
def test_a_seed_fixes_the_run_on_any_workers_resumed_or_replayed(learner):
    settings = {"learner": learner, "environment": Aim, "criterion": (-99, 99), "ready": -99}
    random.seed(1)
    whole = poet("whole", **settings)
    assert random.random() == random.Random(1).random() and whole.progress.valid == 2
    poet(**settings, iterations=3)
    assert poet(**settings, workers=2).digest == whole.digest
    assert poet("again", **settings, replay="whole").digest == whole.digest
    assert poet("other", **settings, seed=1).digest != whole.digest


def test_agents_are_filmed_for_the_report_and_the_export():
    result = poet()
    result.export("films", "films")
    for one in result.archive:
        frames = [
            frame.convert("L").getpixel((0, 0))
            for frame in ImageSequence.Iterator(Image.open(f"films/{one.id}.webp"))
        ]
        assert frames == pytest.approx(range(0, 40 * json.loads(one.genome)["length"] + 1, 40), abs=3)
    page = result.report().read_text()
    assert page.count("data:image/webp") == 3 and "earlier agent" not in page


def test_a_film_that_a_stop_left_behind_says_so_and_the_next_call_makes_it():
    poet()
    with PoetLog(Path("run"), write=True) as log:
        log.add_picture("film 0", "another agent", log.picture("film 0", 10**6))
    assert "earlier agent" in ulmus.open_run("run").report().read_text()
    assert "earlier agent" not in poet().report().read_text()


def test_a_fault_in_rendering_costs_only_the_films(capsys):
    class Dark(Doors):
        def render(self):
            raise ImportError("pygame is not installed")

    result = poet(environment=Dark)
    assert result.progress.valid == 2 and capsys.readouterr().err.count("pygame is not installed") == 1
    with pytest.raises(UsageError, match="no films"):
        result.export("films", "films")


def picky(hall):
    environment = Doors(hall)
    if hall.paint == "blue":
        raise ValueError("out of blue")
    if hall.length > 3:
        environment.action_space = spaces.Discrete(4, start=1)
    return environment


def test_an_environment_that_breaks_or_has_other_spaces_costs_only_that_child():
    settings = {"environment": picky, "children": 30, "iterations": 2}
    result = poet(**settings)
    reasons = "\n".join(one.feedback for one in result.individuals())
    assert "raised ValueError on line" in reasons and "4 discrete actions, and the agents need" in reasons
    assert result.progress.valid == 1 and poet("again", **settings, replay="run").digest == result.digest


class Coin(Doors):
    def step(self, action):
        return self.sign(), self.np_random.normal(), True, False, {}


def test_luck_is_not_reported_as_learning():
    words = poet(environment=Coin, criterion=(-9, 9), ready=-9, iterations=6).summary()["result"]
    before, after = re.search(r"went from (\S+) to (\S+)\. ", words).groups()
    assert before == after


def test_of_agents_with_the_highest_possible_score_the_latest_is_kept():
    def champion(out, iterations):
        (result := poet(out, iterations=iterations, updates=5, reproduce_every=99)).export(
            f"{out}-agents", "agents"
        )
        assert result.best.fitness == pytest.approx(1)
        return np.load(f"{out}-agents/0.npz")["seen"][0, 0]

    assert champion("short", 3) < champion("long", 6) == pytest.approx(6 * 5 * 512)


class Frail(Doors):
    def reset(self, *, seed=None, options=None):
        seen = super().reset(seed=seed)
        if self.hall != Hall() and self.np_random.random() < 0.002:
            raise ValueError("no room for the goal")
        return seen


def test_a_child_that_fails_only_in_training_is_retired_and_the_run_goes_on(capsys):
    settings = {
        "environment": Frail,
        "iterations": 12,
        "reproduce_every": 4,
        "transfer_every": 4,
        "population": 4,
    }
    result = poet(**settings)
    broken = [one for one in result.archive if "no room for the goal" in one.feedback]
    assert broken and all(one.data["retired"] for one in broken) and result.summary()["iteration"] == 12
    assert "is retired, since training failed" in capsys.readouterr().err
    assert "Training failed in" in result.summary()["result"]
    for iterations in range(1, 13):
        pieces = poet("pieces", **settings | {"iterations": iterations})
    assert pieces.digest == result.digest and [one.data for one in pieces.archive] == [
        one.data for one in result.archive
    ]


def test_a_persons_edit_is_checked_and_its_failure_holds_no_key():
    key = "sk-proj-" + "a1B2" * 12

    def leaky(hall):
        if hall.length == 6:
            raise ValueError(f"401 for ?key={key}")
        return Doors(hall)

    settings = {"environment": leaky, "reproduce_every": 99}
    poet(**settings, iterations=1)
    for length in (6, 5):
        Inbox(Path("run")).post(Command(kind="edit", parents=(0,), genome=json.dumps({"length": length})))
    _, bad, good = (result := poet(**settings, iterations=3)).individuals()
    assert "401" in bad.feedback and good.ok and good.data["caption"] == "length 5"
    assert not any(key.encode() in file.read_bytes() for file in Path("run").glob("*.*"))
    assert poet("again", **settings, iterations=3, replay="run").digest == result.digest


REGISTERED = """
import gymnasium, numpy as np, pydantic, ulmus

class Mine(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, PAY * action, True, False, {}

class Size(pydantic.BaseModel):
    size: int = 1

PAY = 1
gymnasium.register("Mine-v0", entry_point="__main__:Mine")
ulmus.poet(
    environment=lambda size: gymnasium.make("Mine-v0"),
    parameters=Size, criterion=(0, 1), iterations=1, updates=1, workers=2, out="run",
)
"""


@pytest.mark.slow
def test_an_environment_that_a_script_registers_reaches_the_workers_and_may_not_change():
    def run(text):
        Path("script.py").write_text(text)
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    assert (done := run(REGISTERED)).returncode == 0, done.stderr
    assert "already has 1 iterations" in run(REGISTERED).stderr
    assert "The environment changed" in run(REGISTERED.replace("PAY = 1", "PAY = -1")).stderr


def test_a_generator_of_ones_own_is_held_to_the_parameters_and_replays():
    def generator(parent, rng):
        return json.dumps({"noise": rng.choice([-1, 0.5, 1])})

    result = poet(generator=generator, children=6)
    assert any(
        "noise: Input should be greater than or equal to 0" in one.feedback for one in result.individuals()
    )
    assert poet("again", generator=generator, children=6, replay="run").digest == result.digest


class Needy(BaseModel):
    size: int


class Words(BaseModel):
    story: str = "once"


class Endless(Doors):
    def step(self, action):
        return np.zeros(3), 0, False, False, {}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"parameters": None}, "Give both"),
        ({"parameters": Hall()}, "subclass of pydantic's BaseModel"),
        ({"parameters": Needy}, "size: Field required. Give every parameter a default"),
        ({"seeds": [{"noize": 1}]}, "no parameter 'noize'"),
        ({"environment": lambda hall: "CartPole-v1"}, "no gymnasium.Env"),
        ({"environment": lambda hall: 1 / 0}, "ZeroDivisionError on line"),
        ({"environment": lambda hall: gymnasium.wrappers.TimeLimit(Doors(None), 9)}, "line .. of doors.py"),
        ({"environment": "CartPole-v1"}, "function of one argument"),
        ({"environment": lambda noise, length: None}, "function of one argument"),
        ({"environment": lambda hall, one=Doors(Hall()): one}, "the same one twice"),  # noqa: B008
        ({"learner": "sb3", "sb3": {"policy_kwargs": {"activation_fn": int}}}, "since the run stores it"),
        ({"criterion": None}, "Give criterion"),
        ({"generator": "cppn"}, "Choose from: feedback, llm, random"),
        ({"generator": "random", "model": "openai:m"}, "uses no model"),
        ({"width": 30}, "`width` is a setting for terrains"),
        ({"learner": "dqn"}, "Choose from: ppo, sb3"),
        ({"sb3": {"gamma": 0.9}}, "Give learner='sb3'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_setup_is_refused_and_leaves_no_folder(settings, reason):
    with pytest.raises(UsageError, match=reason):
        poet(**settings)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"parameters": Words, "environment": lambda words: Doors(Hall())}, "Give a chat model"),
        pytest.param({"environment": Endless}, "TimeLimit", marks=pytest.mark.slow),
        pytest.param({"learner": "sb3", "sb3": {"speed": 1}}, "refuses.*speed", marks=pytest.mark.slow),
    ],
)
def test_a_setup_that_cannot_work_says_why_and_can_be_mended(settings, reason):
    with pytest.raises(ulmus.UlmusError, match=reason):
        poet(**settings)
    assert poet().progress.valid == 2


def test_changed_bounds_or_a_changed_environment_are_refused():
    class Wider(Hall):
        noise: float = Field(0, ge=0, le=3)

    poet(iterations=2)
    for change in ({"parameters": Wider}, {"environment": picky}, {"seeds": [{"noise": 1}]}):
        with pytest.raises(UsageError, match=f"The {next(iter(change))} changed"):
            poet(**change)
    with pytest.raises(UsageError, match="needs its own"):
        ulmus.poet(out="run")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["grid", "walker"])
def test_the_examples_run_and_are_filmed(name):
    settings = runpy.run_path(str(ROOT / f"examples/poet_{name}.py"))["SETTINGS"]
    short = {"iterations": 2, "updates": 1, "episodes": 1, "reproduce_every": 1, "ready": -999, "children": 3}
    result = ulmus.poet(**settings | short | {"criterion": (-999, 999)}, out="run", workers=1)
    result.export("films", "films")
    assert result.progress.valid == 2 and len(list(Path("films").glob("*.webp"))) == 3
