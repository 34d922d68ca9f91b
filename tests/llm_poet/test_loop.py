import json
import math
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import ulmus
from tests.llm_poet.jumps import Jumper, poet
from tests.stand_ins import ROOT, cli, evolve, is_alive, start_python, wait_for
from ulmus.core import fences
from ulmus.core.commands import Steering
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.algorithm import Poet
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.novelty import novelty
from ulmus.llm_poet.pairs import Agent, Outcome, Pair, PoetState, Round
from ulmus.llm_poet.schedule import Schedule
from ulmus.llm_poet.trainer import Trainer


class Scripted:
    """A coach and a generator. An agent is a name, to which training elsewhere than at home adds a +."""

    has_random_episodes = False
    table = Trainer.table

    def __init__(self, scores, children=()):
        self.scores, self.genomes = scores, children

    def train(self, trainings):
        names = [one.agent.key + "+" * (one.agent.key != one.environment.lower()) for one in trainings]
        scores = self.score(
            [(Agent(name, 1), one.environment) for name, one in zip(names, trainings, strict=True)]
        )
        return [
            Outcome((score,), Agent(name, 1), Agent(name, 1))
            for name, score in zip(names, scores, strict=True)
        ]

    def score(self, pairings):
        return [self.scores.get(f"{agent.key} {environment}", 0.0) for agent, environment in pairings]

    def children(self, births):
        pairs = zip(births, self.genomes, strict=True)
        return [
            Individual(id=one.id, genome=genome, status=Status.OK, parents=(one.parent.id,))
            for one, genome in pairs
        ]


def one_iteration(script, retired="", recent=(), **settings):
    """Of the pairs a in A and b in B."""
    names = list(enumerate(retired + "AB"))
    agents = {name: Agent(name.lower(), 1) for _, name in names}
    pairs = [
        Pair(id, 0, agents[name], recent, agents[name], 0, retired=0 if name in retired else None)
        for id, name in names
    ]
    state = PoetState(
        [Round(0, pairs, [Individual(id=id, genome=name, status=Status.OK) for id, name in names])]
    )
    usual = {"iterations": 1, "population": 9, "transfer_every": 9, "reproduce_every": 9, "ready": 5}
    schedule = Schedule(**usual | settings, children=len(script.genomes) or 1, criterion=(1, 8))
    Poet(schedule, script, script, state, Steering()).round([], 1)
    return state


@pytest.mark.parametrize(
    ("direct", "tuned", "settings", "holder"),
    [
        (6, 7, {}, "a+"),
        (6, 4, {}, "b"),
        (4, 7, {}, "b"),
        (6, 7, {"recent": (6.5,)}, "b"),
        (6, 4, {"recent": (6.5,), "enhanced": False}, "a"),
    ],
)
def test_an_outsider_has_to_beat_the_best_recent_score_before_and_after_training(
    direct, tuned, settings, holder
):
    script = Scripted({"a A": 9, "b B": 5, "a B": direct, "a+ B": tuned})
    state = one_iteration(script, transfer_every=1, **settings)
    assert state.pairs[1].agent.key == holder and len(state.transfers) == (holder != "b")


def test_of_the_children_that_meet_the_criterion_the_most_novel_is_admitted_with_the_best_agent():
    scores = {"a A": 6, "b A": 2, "a B": 4, "b B": 3, "a Hard": 0.5, "a Easy": 9, "a Like": 5, "b Like": 2}
    scores |= {"a New": 2, "b New": 7, "a Known": 2, "b Known": 9}
    children = ["Hard", "Easy", "Like", "New", "Known", "B"]
    state = one_iteration(Scripted(scores, children), reproduce_every=1, population=2)
    assert [one.feedback.partition(":")[0] for one in state.environments[2:]] == [
        "too hard", "too easy", "a sibling was admitted instead", "", "too easy", "the same as individual 1",
    ]  # fmt: skip
    assert {one.parents for one in state.environments[2:]} == {(0,)}
    assert [pair.id for pair in state.living] == [1, 5] and state.pairs[5].agent.key == "b"


@pytest.mark.parametrize(("old", "count"), [(3, 1), (9, 0)])
def test_annecs_leaves_out_what_a_retired_agent_could_solve(old, count):
    state = one_iteration(
        Scripted({"a A": 6, "a New": 4, "z New": old}, ["New"]), retired="Z", reproduce_every=1
    )
    assert (state.annecs(solved=3.5), state.annecs(solved=8)) == (count, 0) and 3 in state.pairs


def test_novelty_follows_the_order_of_the_agents_and_not_their_scores():
    known = [[2, 3, 4], [0, 0, 5]]
    assert novelty([[5, 6, 7], [-9, 1, 99], [4, 3, 2]], known, (1, 8)) == pytest.approx(
        [0, 0, math.sqrt(6.5) / 3]
    )


def test_agents_climb_through_ever_harder_environments():
    result = poet(iterations=120)
    summary, heights = result.summary(), [float(one.genome) for one in result.archive]
    alone, jumper = None, Jumper()
    for seed in range(120):
        alone = jumper.train(alone, str(max(heights)), seed)
    assert max(heights) > 20 and alone["reach"] < max(heights) - 5
    assert summary["transfers"] > 5 and 5 < summary["annecs"] <= summary["valid"] == len(heights) - 1
    assert sum(one.data["retired"] is None for one in result.archive) == 3
    assert "the bar broke" in {one.feedback for one in result.individuals()}


def test_the_papers_schedule_starts_with_a_full_population_and_admits_every_child():
    result = poet(preset="paper", population=5, initial=5, children=1, ready="half")
    assert {one.feedback for one in result.individuals()} <= {"", "the bar broke"}
    assert result.progress.evaluated == 4 + 10 and sum(one.data["born"] == 0 for one in result.archive) >= 4


def test_a_seed_fixes_the_run_on_any_workers_and_a_short_run_starts_a_long_one():
    whole = poet("whole")
    poet("parts", iterations=7)
    assert poet("parts", workers=2).digest == whole.digest != poet("other", seed=1).digest
    assert list(ulmus.open_run("parts").individuals()) == list(whole.individuals())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_loses_only_what_was_under_way_and_leaves_no_worker(stop):
    whole = poet("whole")
    (journal := Path("journal")).touch()
    process = start_python("from tests.llm_poet.jumps import poet; poet(workers=2)")
    wait_for(lambda: len(journal.read_text().split()) > 40)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    process.communicate()
    wait_for(lambda: not any(is_alive(one.pid) for one in workers), 10)
    assert workers and ulmus.open_run("run").summary()["iteration"] < 40
    assert poet().digest == whole.digest
    assert sum(count - 1 for count in Counter(journal.read_text().split()).values()) <= 4 * 2  # four jobs


def test_a_changed_setting_or_learner_is_refused_by_name():
    class Lazy(Jumper):
        def score(self, agent, environment):
            return 0

    poet(iterations=4)
    for change, reason in [
        ({"population": 4}, "population = 3, not 4"),
        ({"learner": Lazy()}, "learner changed"),
    ]:
        with pytest.raises(UsageError, match=reason):
            poet(**change)
    with pytest.raises(UsageError, match="needs its own generator"):
        ulmus.poet(out="run")
    with pytest.raises(UsageError, match="a run of `ulmus poet`"):
        evolve("run")
    with pytest.raises(UsageError, match="not of POET"):
        poet(evolve("other", budget=0).folder)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"populaton": 3}, "Did you mean 'population'"),
        ({"width": "wide", "learner": None}, "width"),
        ({"criterion": (3, 1)}, "lowest score and then"),
        ({"criterion": "0.5 to 5"}, "two scores, such as"),
        ({"ready": "halve"}, "a score, or half"),
        ({"learner": Jumper}, "is a class"),
        ({"criterion": None}, "Give criterion"),
        ({"preset": "day"}, "Unknown preset"),
        ({"seeds": "0"}, "list of texts"),
        ({"model": "hf:any"}, "asks no model"),
        ({"generator": lambda height, rng: 3, "ready": "half"}, "return the child's text"),
    ],
)
def test_a_wrong_setting_is_refused(settings, reason):
    with pytest.raises(UsageError, match=reason):
        poet(**settings)


def test_a_broken_learner_stops_the_run_and_can_be_mended():
    class Blind(Jumper):
        def score(self, agent, environment):
            return math.nan

    class Opaque(Jumper):
        def train(self, agent, environment, seed):
            return {"net": object()}

    for learner, reason in ((Blind(), "finite score"), (Opaque(), "NumPy arrays")):
        with pytest.raises(UlmusError, match=reason):
            poet(learner=learner)
    assert poet().progress.valid


def test_a_generator_can_be_mended_until_it_has_made_a_child():
    with pytest.raises(UlmusError, match=r"ZeroDivisionError on line \d+ of .*test_loop.py"):
        poet(generator=lambda height, rng: 1 / 0)
    assert poet().digest == poet("whole").digest
    with pytest.raises(UsageError, match="generator changed"):
        poet(generator=lambda height, rng: height)


def test_an_initial_child_that_cannot_be_scored_is_a_recorded_failure():
    result = poet(generator=lambda height, rng: "nan", initial=2, iterations=2)
    assert [one.status for one in result.individuals()] == ["ok", "invalid"]


@pytest.mark.parametrize(
    ("settings", "hint"), [({"ready": 999}, "Lower `ready`"), ({"criterion": (98, 99)}, "too hard")]
)
def test_a_run_that_admits_nothing_says_why(settings, hint, capsys):
    assert not poet(progress=True, **settings).progress.valid and hint in capsys.readouterr().err


def test_the_manuals_jumper_raises_the_bar():
    blocks, names = fences.blocks((ROOT / "docs/poet.md").read_text()), {}
    plain, with_a_model = (one.text for one in blocks if "Jumper" in one.text)
    for example in (plain, with_a_model):
        exec(example.replace("iterations=120", "iterations=120, workers=1"), names)
        assert max(float(one.genome) for one in names["result"].archive) > 10


def test_show_export_and_report_work_on_it():
    result = poet(seeds=["0", "1"])
    shown = json.loads(cli("show", "run", "--json", check=True).stdout)
    assert {"evaluated", "valid", "niches", "qd_score", "model_calls"} < shown.keys()
    assert (shown["digest"], shown["best"]["fitness"]) == (result.digest, result.best.fitness)
    assert result.best.parents and result.best.fitness == result.progress.best
    result.export("all.jsonl")
    rows = list(map(json.loads, Path("all.jsonl").read_text().splitlines()))
    assert [row["id"] for row in rows] == list(range(2 + shown["evaluated"]))
    assert all((row["status"] == "ok") == (row["fitness"] is not None) for row in rows)
    result.export("agents", "agents")
    assert Jumper().score(np.load(f"agents/{result.best.id}.npz"), result.best.genome) == result.best.fitness
    assert result.report().read_text().count("· score ") == shown["niches"]


def test_a_run_that_was_stored_with_the_presets_former_name_resumes_under_the_new_one():
    poet(preset="quarter-hour", iterations=2)
    with PoetLog(Path("run"), write=True) as log:
        log.add_header(log.header().replace('"quarter-hour"', '"hour"'))
    assert poet(preset="quarter-hour", iterations=3).summary()["iteration"] == 3
