import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ulmus
from benchmarks.evogym_course import HOME, RealCourse, episode, stable_baselines
from ulmus.core.errors import UsageError
from ulmus.llm_poet.policy import Policy
from ulmus.llm_poet.terrains.files import read_robot, read_world
from ulmus.llm_poet.terrains.stretches import read
from ulmus.llm_poet.terrains.walking import ROBOT, Walking, lengths
from ulmus.physics.voxels.course import Course, Episodes
from ulmus.physics.voxels.sleep import recording
from ulmus.physics.voxels.world import World

BODY = World.of(ROBOT).robot()
MIXED = read("soft3 up2 bridge4 flat1 hole1 roof6 float3 down2 flat9", 40)[0]
needs_evogym = pytest.mark.skipif(not HOME.is_dir(), reason="`make slow` installs Evolution Gym")


def wave(step, count):
    return 1.1 + 0.5 * np.sin(0.2 * step + np.arange(count))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start", "known"),
    [
        (
            "Walker-v0",
            (1, 1),
            [(3.502212174, 3.145650246), (3.537338298, 3.186638946), (5.240151211, 3.196657887)],
        ),
        (
            "BridgeWalker-v0",
            (2, 5),
            [(4.497787826, 7.150074593), (4.514897516, 7.096564759), (6.593720321, 7.139391101)],
        ),
    ],
)
def test_it_gives_the_known_good_values(shared, name, start, known):
    course = Course(
        read_world(shared / f"evogym/{name}.json"), read_robot(shared / "evogym/speed_bot.json"), start
    )
    episodes, centres = Episodes(course, 1), []
    for step in range(100):
        episodes.step([wave(step, 10)])
        centres.append(10 * episodes.positions()[course.mesh.robot].mean(0))
    assert np.array(centres)[[0, 9, 99]] == pytest.approx(np.array(known), abs=2e-9)


def test_the_design_tools_files_are_written_as_they_were_read(shared):
    def content(text):
        return {
            name: {
                index: (kind, set(one["neighbors"][str(index)]))
                for index, kind in zip(one["indices"], one["types"], strict=True)
            }
            for name, one in json.loads(text)["objects"].items()
        }

    for path in (shared / "evogym").glob("*.json"):
        assert content(read_world(path).to_json()) == content(path.read_text())


@pytest.mark.slow
def test_an_episode_is_the_same_beside_any_others_and_after_a_reset():
    course, rng = Course(MIXED.world(), BODY, (8, 9)), np.random.default_rng(0)
    actions = rng.uniform(0.4, 1.8, (12, 6, course.actuators)).repeat(10, axis=0)
    together, alone = Episodes(course, 6), Episodes(course, 1)
    seen = np.array([together.step(action).observations for action in actions])
    assert len(np.unique(seen[-1], axis=0)) == 6
    for number in (2, 5):
        alone.reset(np.ones(1, bool))
        assert np.array_equal(
            [alone.step(action[[number]]).observations[0] for action in actions], seen[:, number]
        )


@pytest.mark.slow
def test_ground_that_sleeps_moves_as_if_it_were_simulated():
    grid = read("soft3 flat1 bridge4 flat1 soft5 flat2 bridge6 flat9", 40)[0].world().grid()
    grid[-10, 27] = 1  # it falls on the last bridge
    courses = [Course(World.of(grid), BODY, (4, 7)) for _ in range(2)]
    courses[1].recording = recording(courses[1].mesh, [])
    played, simulated = (Episodes(course, 1) for course in courses)
    awake = set()
    for step in range(60):
        for episodes in (played, simulated):
            episodes._states[0].velocity[courses[0].mesh.robot, 0] = 15  # dragged over them
            episodes.step([wave(step, 11)])
        assert played.positions() == pytest.approx(simulated.positions(), abs=1e-9)
        awake.add(played._states[0].awake[0])
    assert len(awake) >= 3


@pytest.mark.slow
@given(arrays(np.int8, (4, 4), elements=st.integers(0, 5)), st.integers(0, 99))
def test_any_robot_is_refused_or_stays_finite(grid, seed):
    try:
        environment = ulmus.VoxelEnv([[5, 5, 2, 2, 5, 0, 1, 5]], grid)
    except UsageError as error:
        assert "separate bodies" in str(error) or "no actuators" in str(error)
        return
    environment.action_space.seed(seed)
    for _ in range(20):
        seen, reward, *_ = environment.step(3 * environment.action_space.sample() - 2)
        assert np.isfinite(seen).all() and np.isfinite(reward)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [np.nan, np.inf, 1e30, "collapse"])
def test_an_unstable_episode_ends_and_leaves_the_others_and_its_observation_sound(damage):
    course = Course(MIXED.world(), BODY)
    episodes, sound = Episodes(course, 2), Episodes(course, 2)
    before = episodes.reset(np.ones(2, bool))
    if damage == "collapse":
        episodes._states[0].position[course.mesh.robot, ::4] = 0.3 + course.mesh.pose[course.mesh.robot] / 1e3
    else:
        episodes._states[0].velocity[3, 0] = damage
    actions = np.ones((2, course.actuators))
    steps = episodes.step(actions)
    assert list(steps.ended) == [True, False] and steps.rewards[0] == -3
    assert np.array_equal(steps.observations, [before[0], sound.step(actions).observations[1]])
    assert episodes.step(actions).rewards[0] == 0


@pytest.mark.slow
def test_a_fall_costs_three_and_the_end_of_the_course_costs_nothing():
    falling = ulmus.VoxelEnv(read("hole9 hole9 flat9", 40)[0].world().grid(), start=(15, 8))
    assert episode(falling, lambda seen: np.ones(11)) == pytest.approx(-3, abs=0.05) and falling._steps < 100
    finished = ulmus.VoxelEnv([[5] * 8], start=(6, 1))
    assert finished.step(np.ones(11))[1:3] == (pytest.approx(0, abs=0.01), True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_passes_gymnasiums_checker():
    check_env(environment := ulmus.VoxelEnv(MIXED.world().grid(), render_mode="rgb_array"))
    assert len(np.unique(environment.render().reshape(-1, 3), axis=0)) >= 5
    with pytest.raises(UsageError, match="11 numbers"):
        environment.step([np.nan] * 11)


def saved(width=3, **objects):
    made = {
        name: dict(zip(("indices", "types", "neighbors"), one, strict=True)) for name, one in objects.items()
    }
    return json.dumps({"grid_width": width, "grid_height": 2, "objects": made})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "not a file of"),
        ("[" * 100_000, "not a file of"),
        ('{"grid_width": 3}', "grid_height: Field required"),
        (saved(width=10**9), "grid_width"),
        (saved(a=([0], [7], {})), "a.types.0"),
        (saved(a=([0, 1], [3], {})), "2 indices and 1 types"),
        (saved(a=([6], [3], {})), "outside the grid"),
        (saved(a=([0, 0], [3, 3], {})), "overlaps itself"),
        (saved(a=([2, 3], [3, 3], {2: [3]})), "not two of its voxels that touch"),
        (saved(a=([0, 1], [3, 3], {0: [], 1: []})), "not connected"),
        (saved(a=([0], [3], {}), b=([0], [3], {})), "'a' and 'b' overlap"),
        (saved(a=([0], [3], {}), b=([1], [3], {})), "2 separate bodies"),
        (saved(a=([0], [1], {})), "no actuators"),
    ],
    ids=range(13),
)
def test_a_wrong_robot_is_refused_with_the_reason(text, reason):
    Path("robot.json").write_text(text)
    with pytest.raises(UsageError, match=reason):
        ulmus.VoxelEnv(robot="robot.json")


@pytest.mark.parametrize(("start", "reason"), [((1, 3), "overlaps"), ((1, 0), "under the"), (3, "two whole")])
def test_a_wrong_start_is_refused(start, reason):
    with pytest.raises(UsageError, match=reason):
        ulmus.VoxelEnv(MIXED.text, start=start)


@pytest.mark.slow
@needs_evogym
@pytest.mark.parametrize(
    ("world", "robot", "start", "steps"),
    [
        (MIXED.world().grid(), ROBOT, (11, 9), 60),
        (
            [[0] * 7 + [1], [0] * 7 + [2], [0] * 8],
            [[2, 0, 0], [3, 3, 4], [2, 0, 4]],  # lopsided, or rounding would decide what it sees
            (3, 1),
            25,  # after which the floor's friction has blown up the rounding
        ),  # the floor, and a loose body
    ],
    ids=["terrain", "floor"],
)
def test_observations_and_rewards_are_those_of_evolution_gym(world, robot, start, steps):
    ours = ulmus.VoxelEnv(world, robot, start=start)
    with RealCourse(World.of(world), World.of(robot).robot(), start) as real:
        real.reset()
        for step in range(steps):
            action = wave(step, ours.action_space.shape[0])
            (seen, *rest), (known, *known_rest) = ours.step(action), real.step(action)
            assert seen == pytest.approx(known, abs=1e-5) and rest[:3] == pytest.approx(
                known_rest[:3], abs=1e-7
            )


@pytest.mark.slow
@needs_evogym
def test_a_policy_that_learns_to_walk_here_walks_as_far_on_evolution_gym():
    terrain, walking, agents = read("flat9", 100)[0], Walking(None, updates=4), [None]
    for seed in range(40):
        agents.append(walking.train(agents[-1], terrain.text, seed))
    score, policy = walking.scores(agents[-1:], terrain.text)[0], Policy(agents[-1])
    with RealCourse(terrain.world(), BODY) as real:
        assert score > 3 and episode(real, lambda seen: lengths(policy.act(seen))) == pytest.approx(
            score, rel=0.1
        )


@pytest.mark.slow
def test_stable_baselines_trains_on_it_through_whole_episodes():
    model = stable_baselines(ulmus.VoxelEnv, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(2560).policy.parameters_to_vector()
    assert np.isfinite(after).all() and np.mean(after != before) > 0.5
    assert model.env.get_attr("unwrapped")[0]._steps == 2560 // 4 - 500
